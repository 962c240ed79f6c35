"""A single rover's policy -> a team in which every rover runs it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from mars_jax.agents import planners
from mars_jax.agents._driving import Traffic
from mars_jax.agents._teams import coordinated, minpos
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import PythonPolicy, Recurrent, Tailored, as_pytree, as_recurrent
from mars_jax.evaluation.suites import Suite
from mars_jax.variants.rovers import TeamGame

_HEED_TRAFFIC = planners.frontier, planners.utility


def each(policy: Any) -> Any:
    """A team in which every rover runs a single rover's policy, with its own key and memory.

    A rover's observation shows teammates as 5, which the shipped agents take for free ground.
    """
    if isinstance(policy, PythonPolicy):
        return _each_planner(policy)
    direct = None
    if callable(policy):
        shared = {"traffic": Traffic(shared=True)} if _heeds_traffic(policy) else {}
        direct = functools.partial(_act_each, functools.partial(policy, **shared))
    return Tailored(functools.partial(_built, policy), direct)


def for_team(policy: Any, suite: Suite) -> Any:
    """The policy itself if it gives an action for every rover, or else `each` of it."""
    game = suite.stage.game
    if not isinstance(game, TeamGame) or any(policy is team for team in (coordinated, minpos)):
        return policy
    try:
        if isinstance(policy, PythonPolicy):
            first = jax.tree.map(lambda leaf: leaf[0], suite.only(0).first_states())
            action = np.asarray(policy.begin()(np.array(game.observe(first))))
        else:
            player = as_recurrent(policy, game)
            observation = jax.ShapeDtypeStruct(*game.observation_space()[1:])
            action, _ = jax.eval_shape(player.step, jax.random.key(0), observation, player.memory)
    except Exception:  # One for a single rover can fail in any way. A real fault will recur.
        return each(policy)
    return policy if np.shape(action) == game.action_shape else each(policy)


def _each_planner(policy: PythonPolicy) -> PythonPolicy:
    class Team:
        def __init__(self) -> None:
            self.planners: list[Callable] = []

        def __call__(self, observations: np.ndarray) -> list[Any]:
            self.planners = self.planners or [policy.begin() for _ in observations]
            return [plan(seen) for plan, seen in zip(self.planners, observations, strict=True)]

    return PythonPolicy(Team)


def _heeds_traffic(policy: Any) -> bool:
    return any(policy is planner for planner in _HEED_TRAFFIC)


def _built(policy: Any, game: BaseGame) -> Any:
    if not isinstance(game, TeamGame):
        raise ValueError("agents.each is for a team; give num_rovers, or use the policy itself")
    built = policy.build(game.alone) if isinstance(policy, Tailored) else policy
    if _heeds_traffic(policy):
        built = _in_traffic(built, Traffic.of(game))
    if not isinstance(built, Recurrent):
        return jax.tree_util.Partial(_act_each, as_pytree(built))
    if built.sees_state:
        raise ValueError("each takes a policy that reads a rover's observation, not the state")
    memory = jax.vmap(lambda: built.memory, axis_size=game.num_rovers)()
    return Recurrent(jax.tree_util.Partial(_act_each, as_pytree(built.step)), memory)


@functools.lru_cache(maxsize=64)
def _in_traffic(planner: Callable, traffic: Traffic) -> Callable:
    return functools.partial(planner, traffic=traffic)


def _act_each(policy: Callable, key: jax.Array, observations: jax.Array, *memory: Any) -> Any:
    keys = jax.random.split(key, len(observations)) if len(observations) > 1 else key[None]
    return jax.vmap(policy)(keys, observations, *memory)
