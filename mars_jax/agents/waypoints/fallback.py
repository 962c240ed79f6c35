"""Keeping a policy from circling: once it makes no progress, `utility` drives until there is some.

`utility` cannot circle, since each of its moves raises the worth of its goal for the distance left.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jax.tree_util import Partial

from mars_jax.agents.waypoint_teams import planners as on_waypoint_teams
from mars_jax.agents.waypoints.nearest import head_for
from mars_jax.core import rules
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import (
    Agent,
    HasFallback,
    PythonPolicy,
    as_policy,
    bind,
    bind_without_game,
)
from mars_jax.host import checks
from mars_jax.kernels import batching
from mars_jax.mapping.graph import Graph, TeamGraph, as_graph
from mars_jax.variants.waypoints import WaypointGame, WaypointState, WaypointTeamState

_REMEMBERED = 32
_NEEDS_A_GRAPH = "the fallback is for the waypoint games, and a policy that reads their graph"
_NEEDS_ONE_ROVER = (
    "a fallback guards one rover's policy; for a team, use each(with_fallback(policy))"
)


class Watch(NamedTuple):
    """A watch notes a rover's progress, which is to know more free blocks than ever before.

    Attributes:
        recent: int32[32], the last nodes that the rover has driven to since then, or -1.
        idle: the moves since then.
        taken_over: `utility` is driving.
    """

    free_blocks: Any
    recent: Any
    idle: Any
    taken_over: Any


FIRST_WATCH = Watch(np.int32(-1), np.full(_REMEMBERED, -1, np.int32), np.int32(0), np.False_)


@struct.dataclass
class Memory(HasFallback):
    """A policy's `own` memory, with what its fallback keeps."""

    own: Any
    watch: Watch
    fallback_moves: Any


def with_fallback(policy: Any) -> Any:
    """Give a policy for a waypoint game a fallback: `utility` drives while it makes no progress.

    That begins when the policy chooses an empty slot, or a node that it has been to since it last
    saw anything new. Results then count `fallback_moves`. A policy that has a fallback keeps it.
    """
    if isinstance(policy, Agent):
        return Agent(
            functools.partial(_build, policy), without_game=functools.partial(_alone, policy)
        )
    policy = as_policy(policy)
    if isinstance(policy, PythonPolicy):
        return PythonPolicy(functools.partial(_Planner.of, policy))
    if isinstance(policy.memory, Memory):
        return policy
    memory = Memory(policy.memory, FIRST_WATCH, np.int32(0))
    return dataclasses.replace(policy, step=Partial(_step, policy.step), memory=memory)


@jax.jit
def guarded(graph: Graph, proposal: jax.Array, watch: Watch) -> tuple[jax.Array, Watch]:
    """The proposed action, unless it leads back to a node or the rover has wandered too long."""
    free_blocks = graph.free_blocks
    is_stalled = free_blocks <= watch.free_blocks
    recent = jnp.where(is_stalled, watch.recent, -1)
    idle = (watch.idle + 1) * is_stalled

    target = graph.moves[jnp.int32(proposal) // graph.actions_a_slot]
    is_lost = (target < 0) | (recent == target).any() | (idle > graph.known.sum())
    is_valid = rules.is_action(proposal, _action_count(graph))  # A fault must not be covered up.
    taken_over = is_valid & (is_stalled & watch.taken_over | is_lost)
    action = jnp.where(taken_over, _utilitys_action(graph.with_map(None), taken_over), proposal)
    recent = jnp.append(graph.moves[jnp.int32(action) // graph.actions_a_slot], recent[:-1])
    return action, Watch(jnp.maximum(free_blocks, watch.free_blocks), recent, idle, taken_over)


@batching.one_at_a_time
def _utilitys_action(graph: Graph, is_needed: jax.Array) -> jax.Array:
    """It is seldom needed, and then its search is spared."""

    def plan() -> jax.Array:
        if isinstance(graph, TeamGraph):
            return on_waypoint_teams.utility(jax.random.key(0), graph)
        return head_for(graph, graph.utility).action

    return lax.cond(batching.anywhere(is_needed), plan, lambda: 0 * graph.current)


def _action_count(graph: Graph) -> Any:
    return len(graph.moves) * graph.actions_a_slot


def _build(agent: Agent, game: BaseGame) -> Any:
    if not isinstance(game, WaypointGame):
        raise ValueError(_NEEDS_A_GRAPH)
    return with_fallback(bind(agent, game))


def _alone(agent: Agent, family: str) -> Any:
    return with_fallback(bind_without_game(agent, family))


def _step(step: Callable, key: jax.Array, seen: Any, memory: Memory) -> tuple[jax.Array, Memory]:
    graph = _graph_in(seen)
    proposal, own = step(key, seen, memory.own)
    action, watch = guarded(graph, proposal, memory.watch)
    return action, Memory(own, watch, memory.fallback_moves + watch.taken_over)


def _graph_in(seen: Any) -> Graph:
    graph = seen.graph if isinstance(seen, WaypointState) else as_graph(seen)
    if not isinstance(graph, Graph) or isinstance(seen, WaypointTeamState):
        raise ValueError(_NEEDS_A_GRAPH)
    if np.ndim(graph.current):
        raise ValueError(_NEEDS_ONE_ROVER)
    return graph


class _Planner(HasFallback):
    """A planner in Python with its fallback, for one episode."""

    def __init__(self, planner: Callable[[Any], Any]) -> None:
        self._planner = planner
        self._watch = FIRST_WATCH
        self.fallback_moves = 0

    @classmethod
    def of(cls, policy: PythonPolicy) -> HasFallback:
        planner = policy.begin()
        return planner if isinstance(planner, HasFallback) else cls(planner)

    def __call__(self, seen: Any) -> int:
        graph = jax.tree.map(jnp.array, _graph_in(seen))  # The planner may write to its copy.
        proposal = checks.integer(
            "the planner's action", self._planner(seen), 0, int(_action_count(graph)) - 1
        )
        action, self._watch = guarded(graph, proposal, self._watch)
        self.fallback_moves += int(self._watch.taken_over)
        return int(action)
