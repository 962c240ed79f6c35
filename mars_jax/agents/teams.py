"""Making a team of a single rover's policy."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.tree_util import Partial

from mars_jax.agents import planners
from mars_jax.agents.navigation.driving import Traffic
from mars_jax.agents.navigation.fitting import for_one_rover
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Agent, Policy, bind
from mars_jax.variants.rovers import TeamGame


def each(agent: Any) -> Agent:
    """A team in which every rover runs a single rover's policy, with its own key and memory.

    A rover's observation shows teammates as 5, which the built-in agents take for free ground.
    """
    direct = None
    if callable(agent):
        shared = {"traffic": Traffic(shared=True)} if _in_traffic(agent) else {}
        direct = functools.partial(_step_each, functools.partial(agent, **shared))
    return Agent(functools.partial(_build, agent), direct, drives_team=True)


def _in_traffic(agent: Any) -> Callable | None:
    """How to build one of the planners that make way for teammates."""
    if agent is planners.frontier:
        return planners.frontier_in
    return planners.utility_in if agent is planners.utility else None


def _build(agent: Any, game: BaseGame) -> Policy:
    if not isinstance(game, TeamGame):
        raise ValueError("agents.each is for a team; give num_rovers, or use the policy itself")
    if build := _in_traffic(agent):
        agent = for_one_rover(functools.partial(build, traffic=Traffic.of(game)), None)
    policy, rovers = bind(agent, game.alone), game.num_rovers
    if policy.sees_state or policy.reads_history:
        raise ValueError("each takes a policy that reads a rover's observation alone")
    if policy.in_python:
        step = functools.partial(_ask_each, policy.step)
        return Policy(step, lambda: [policy.memory() for _ in range(rovers)], in_python=True)
    memory = jax.vmap(lambda: policy.memory, axis_size=rovers)()
    return Policy(Partial(_step_each, policy.step), memory)


def _step_each(step: Callable, key: jax.Array, observations: jax.Array, *memory: Any) -> Any:
    keys = jax.random.split(key, len(observations)) if len(observations) > 1 else key[None]
    return jax.vmap(step)(keys, observations, *memory)


def _ask_each(step: Callable, key: None, observations: Any, memories: list) -> tuple:
    answers = (step(key, *inputs) for inputs in zip(observations, memories, strict=True))
    return tuple(zip(*answers, strict=True))
