"""Making a team of a single rover's policy."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.tree_util import Partial

from mars_jax.agents import planners
from mars_jax.agents.dispatch import Shipped
from mars_jax.agents.navigation.driving import Traffic
from mars_jax.agents.navigation.fitting import for_one_rover
from mars_jax.agents.table import PLANNERS
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import (
    Agent,
    HasFallback,
    Policy,
    PythonPolicy,
    Reads,
    bind,
    fallback_moves_of,
)
from mars_jax.host import pytree
from mars_jax.mapping.graph import Graph
from mars_jax.variants.rovers import TeamGame
from mars_jax.variants.waypoints import WaypointGame


def each(agent: Any) -> Agent:
    """A team in which every rover runs a single rover's policy, with its own key and memory.

    On a grid, a rover's observation shows teammates as 5, which our agents take for free ground.
    """
    direct = functools.partial(_call, agent) if callable(agent) else None
    return Agent(functools.partial(_build, agent), direct, drives_team=True)


def drives_team(agent: Any, game: BaseGame) -> bool:
    """Whether an agent gives all the actions of a game by itself, and so needs no `each`."""
    if isinstance(agent, Shipped) and game.family in PLANNERS[agent.name]:
        return True
    return not game.action_shape or (isinstance(agent, Agent | Policy) and agent.drives_team)


def _call(agent: Callable, key: jax.Array, observations: Any) -> jax.Array:
    if _in_traffic(agent) and not isinstance(observations, Graph):
        agent = functools.partial(agent, traffic=Traffic(shared=True))
    return _step_each(agent, key, observations)


def _in_traffic(agent: Any) -> Callable | None:
    """How to build one of the planners that make way for teammates."""
    builders = {"frontier": planners.frontier_in, "utility": planners.utility_in}
    return builders.get(agent.name) if isinstance(agent, Shipped) else None


def _build(agent: Any, game: BaseGame) -> Policy | PythonPolicy:
    if not isinstance(game, TeamGame | WaypointGame) or not game.action_shape:
        raise ValueError("agents.each is for a team; give num_rovers, or use the policy itself")
    if build := _in_traffic(agent):
        if isinstance(game, WaypointGame):  # There, each rover runs these for itself anyway.
            return bind(agent, game)
        agent = for_one_rover(functools.partial(build, traffic=Traffic.of(game)), None)
    policy = bind(agent, game.alone)
    rovers = game.num_rovers
    if policy.reads is not Reads.OBSERVATION:
        raise ValueError("each takes a policy that reads a rover's observation alone")
    if isinstance(policy, PythonPolicy):
        return PythonPolicy(functools.partial(_Planners, policy, rovers))
    memory = jax.vmap(lambda: policy.memory, axis_size=rovers)()
    return Policy(Partial(_step_each, policy.step), memory)


def _step_each(step: Callable, key: jax.Array, observations: Any, *memory: Any) -> Any:
    rovers = len(jax.tree.leaves(observations)[0])
    keys = jax.random.split(key, rovers) if rovers > 1 else key[None]
    return jax.vmap(step)(keys, observations, *memory)


class _Planners(HasFallback):
    """A planner for each rover of a team, for one episode."""

    def __init__(self, policy: PythonPolicy, rovers: int) -> None:
        self._planners = [policy.begin() for _ in range(rovers)]

    def __call__(self, observations: Any) -> list:
        return [plan(pytree.take(observations, i)) for i, plan in enumerate(self._planners)]

    @property
    def fallback_moves(self) -> int | None:
        return fallback_moves_of(self._planners)
