"""The planners. Each takes a team's observation or one rover's, and plans anew at every step.

The numbers here were tuned on MARVEL's training maps.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from mars_jax.agents.waypoint_teams import looking, prospects
from mars_jax.agents.waypoint_teams.looking import Leg
from mars_jax.agents.waypoint_teams.prospects import Rate
from mars_jax.agents.waypoints import nearest
from mars_jax.host import pytree
from mars_jax.kernels import batching
from mars_jax.mapping import distance_fields, routes
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.poses import COMPASS

# Every goal counts as so much further off, which favours large gains over near scraps.
_START_UP_RANGES = 0.2
# A rover's goal leaves the others this share of the rates near it, and all of those far off.
_LEFT_OVER = 0.1
_NEAR_AND_FAR_RANGES = 0.4, 2.2
# The charge for each cell by which a move takes a rover more than a stride past the longest path.
_AHEAD = 0.5
_STRIDE_RANGES = 0.12
# Of two moves on equally short routes, the shorter has its scans closer together.
_FOR_MORE_SCANS = 0.01

_RULED_OUT = 1e5


def random(key: jax.Array, graphs: TeamGraph) -> jax.Array:
    def of_rover(key: jax.Array, graph: TeamGraph) -> jax.Array:
        move_key, heading_key = jax.random.split(key)
        return graph.action(
            nearest.random(move_key, graph), jax.random.choice(heading_key, COMPASS)
        )

    if not np.ndim(graphs.current):
        return of_rover(key, graphs)
    return jax.vmap(of_rover)(jax.random.split(key, len(graphs.current)), graphs)


def frontier(key: jax.Array, graphs: TeamGraph) -> jax.Array:
    return _each_for_itself(graphs, _by_nearness)


def utility(key: jax.Array, graphs: TeamGraph) -> jax.Array:
    return _each_for_itself(graphs, _by_utility)


def coordinated(key: jax.Array, graphs: TeamGraph) -> jax.Array:
    plan = _together if np.ndim(graphs.current) else _alone
    return _compiled(plan, _by_utility_further_off)(graphs)


def _by_nearness(frontiers: jax.Array, ranges: jax.Array) -> jax.Array:
    """More frontiers only settle which way to face."""
    return (jnp.minimum(frontiers, 1) + 1e-4 * frontiers) / ranges


def _by_utility(frontiers: jax.Array, ranges: jax.Array) -> jax.Array:
    return frontiers / ranges


def _by_utility_further_off(frontiers: jax.Array, ranges: jax.Array) -> jax.Array:
    return frontiers / (ranges + _START_UP_RANGES)


def _each_for_itself(graphs: TeamGraph, rate: Rate) -> jax.Array:
    plan = _compiled(_alone, rate)
    return jax.vmap(plan)(graphs) if np.ndim(graphs.current) else plan(graphs)


@functools.cache
def _compiled(plan: Callable, rate: Rate) -> Callable[[TeamGraph], jax.Array]:
    planner = batching.one_at_a_time(functools.partial(plan, rate=rate))
    return jax.jit(lambda graphs: planner(graphs.with_map(None)))


def _alone(graph: TeamGraph, rate: Rate) -> jax.Array:
    return _together(jax.tree.map(lambda leaf: leaf[None], graph), rate)[0]


def _together(graphs: TeamGraph, rate: Rate) -> jax.Array:
    """Move the rover that has the best prospect, then the best of the rest, and so on."""
    count = len(graphs.current)
    offers = lax.map(lambda graph: prospects.of(graph, rate), graphs)
    longest = graphs.path.max() if count > 1 else np.inf

    def assign(carry: tuple, _: None) -> tuple[tuple, None]:
        rates, claimed, actions = carry
        rover, goal = jnp.unravel_index(rates.argmax(), rates.shape)
        graph = pytree.take(graphs, rover)
        to_goal = distance_fields.to_node(graph, goal)
        slot = _slot_towards(graph, to_goal, claimed, longest)

        node = graph.moves[slot]
        length = routes.lengths_from(graph, graph.current)[slot]
        left = jnp.maximum(offers.costs[rover, goal] - length, to_goal[node])
        heading = looking.heading_for(graph, Leg(slot, goal, offers.headings[rover, goal], left))

        rates = (rates * _left_over(to_goal / graph.lidar_range)).at[rover].set(-1)
        claimed = claimed.at[rover].set(graph.nodes[node])
        return (rates, claimed, actions.at[rover].set(graph.action(slot, heading))), None

    first = offers.rates, jnp.full((count, 2), -1, jnp.int32), jnp.zeros(count, jnp.int32)
    (_, _, actions), _ = lax.scan(
        assign, batching.vary_with(graphs.current[0], first), length=count
    )
    return actions


def _slot_towards(
    graph: TeamGraph, to_goal: jax.Array, claimed: jax.Array, longest: ArrayLike
) -> jax.Array:
    """Choose a move that brings the rover nearer, and does not end on one of the `claimed` cells.

    All move at every step, so the `longest` path grows least if the leaders make short moves.
    """
    lengths = routes.lengths_from(graph, graph.current)
    rest = to_goal[graph.moves]
    stride = jnp.maximum(lengths.min(), _STRIDE_RANGES * graph.lidar_range)
    ahead = jnp.maximum(graph.path + lengths - (longest + stride), 0)
    costs = (1 + _FOR_MORE_SCANS) * lengths + jnp.minimum(rest, _RULED_OUT) + _AHEAD * ahead

    is_claimed = (graph.nodes[graph.moves][:, None] == claimed).all(2).any(1)
    is_no_nearer = (rest >= to_goal[graph.current]) & (to_goal[graph.current] > 0)
    costs += _RULED_OUT * (2 * is_claimed + is_no_nearer)
    return jnp.where(graph.moves >= 0, costs, jnp.inf).argmin().astype(jnp.int32)


def _left_over(ranges: jax.Array) -> jax.Array:
    """The share of its rate that a node keeps, so many ranges from another rover's goal."""
    near, far = _NEAR_AND_FAR_RANGES
    apart = jnp.clip((ranges - near) / (far - near), 0, 1)
    return _LEFT_OVER + (1 - _LEFT_OVER) * apart
