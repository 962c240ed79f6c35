"""Keeping a policy from circling: once it makes no progress, `utility` drives until there is some.

`utility` cannot circle, since each of its moves raises the worth of its goal for the distance left.
For a whole team `coordinated` drives, so that the rovers do not all make for one goal.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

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
from mars_jax.host import checks, pytree
from mars_jax.kernels import batching
from mars_jax.mapping.graph import Graph, TeamGraph, as_graph
from mars_jax.variants.waypoints import WaypointGame, WaypointState, WaypointTeamState

_REMEMBERED = 32
_NEEDS_A_GRAPH = "the fallback is for the waypoint games, and a policy that reads their graph"
_NEEDS_ALL_ACTIONS = (
    "the policy must return an action for each rover; "
    "for a single rover's policy, use each(with_fallback(policy))"
)


class Watch(NamedTuple):
    """A watch notes a rover's or a team's progress: to know more free blocks than ever before.

    Attributes:
        recent: int32[32], the last targets that any rover has driven to since then, or -1.
        idle: the moves since then.
        taken_over: the fallback is driving.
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
    saw anything new; for a camera, with the same heading. A team's policy must do so for all its
    rovers at once, and then `coordinated` drives them. Results count `fallback_moves`. A policy
    that has a fallback keeps it.
    """
    if isinstance(policy, Agent):
        return Agent(
            build=functools.partial(_build, policy),
            without_game=functools.partial(_alone, policy),
            drives_team=policy.drives_team,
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
    """The proposed action, unless it leads every rover back or they have wandered too long."""
    if jnp.shape(proposal) != jnp.shape(graph.current) and _is_team(graph):
        raise ValueError(_NEEDS_ALL_ACTIONS)
    first = _of_first_rover(graph)
    free_blocks = first.free_blocks
    is_stalled = free_blocks <= watch.free_blocks
    recent = jnp.where(is_stalled, watch.recent, -1)
    idle = (watch.idle + 1) * is_stalled

    targets = _targets(graph, proposal)
    goes_back = (targets < 0) | (recent == targets[:, None]).any(1)
    is_lost = goes_back.all() | (idle > first.known.sum())
    is_valid = rules.is_action(proposal, _action_count(first)).all()  # No fault is covered up.
    taken_over = is_valid & (is_stalled & watch.taken_over | is_lost)
    action = jnp.where(taken_over, _planners_action(graph.with_map(None), taken_over), proposal)
    recent = jnp.append(_targets(graph, action), recent)[:_REMEMBERED]
    return action, Watch(jnp.maximum(free_blocks, watch.free_blocks), recent, idle, taken_over)


@batching.one_at_a_time
def _planners_action(graph: Graph, is_needed: jax.Array) -> jax.Array:
    """It is seldom needed, and then its search is spared."""

    def plan() -> jax.Array:
        if _is_team(graph):
            return on_waypoint_teams.coordinated(jax.random.key(0), cast(TeamGraph, graph))
        if isinstance(graph, TeamGraph):
            return on_waypoint_teams.utility(jax.random.key(0), graph)
        return head_for(graph, graph.utility).action

    return lax.cond(batching.anywhere(is_needed), plan, lambda: 0 * graph.current)


def _targets(graph: Graph, action: jax.Array) -> jax.Array:
    """Number the int32[rovers] targets of an action. That of an empty slot is negative.

    A camera must drive to turn, so a target is a node with a heading there.
    """
    if _is_team(graph):
        return jax.vmap(_targets)(graph, action)[:, 0]
    slot, heading = jnp.divmod(jnp.int32(action), graph.actions_a_slot)
    return (graph.moves[slot] * graph.actions_a_slot + heading).reshape(-1)


def _is_team(graph: Graph) -> bool:
    return np.ndim(graph.current) > 0


def _of_first_rover(graph: Graph) -> Graph:
    return pytree.take(graph, 0) if _is_team(graph) else graph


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
    return action, Memory(own, watch, memory.fallback_moves + watch.taken_over * action.size)


def _graph_in(seen: Any) -> Graph:
    graph = seen.graph if isinstance(seen, WaypointState) else as_graph(seen)
    if not isinstance(graph, Graph) or isinstance(seen, WaypointTeamState):
        raise ValueError(_NEEDS_A_GRAPH)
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

    def __call__(self, seen: Any) -> int | list[int]:
        graph = jax.tree.map(jnp.array, _graph_in(seen))  # The planner may write to its copy.
        last = int(_action_count(_of_first_rover(graph))) - 1
        check = functools.partial(checks.integer, "the planner's action", low=0, high=last)
        plan = self._planner(seen)
        is_for_team = _is_team(graph) and np.ndim(plan)
        proposal = np.array([check(each) for each in plan]) if is_for_team else check(plan)
        action, self._watch = guarded(graph, proposal, self._watch)
        self.fallback_moves += int(self._watch.taken_over) * action.size
        return action.tolist()
