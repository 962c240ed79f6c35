"""What each node offers a rover that can turn only as it drives.

A prospect is a node and a heading there. Every move towards one lowers its cost, so a rover that
always takes the best cannot circle.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.mapping import routes
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.poses import COMPASS, faced, turns

# With no frontier in sight from any node, one that is not visited may still show a few cells.
_LAST_RESORT = 1e-6
_FAR = 1e6

ROUNDING = 0.01
"""Lengths that differ by fewer cells are equal."""

Rate = Callable[[jax.Array, jax.Array], jax.Array]
"""It rates a prospect by its frontiers in view, and by its cost in ranges of the sensor."""


class Prospects(NamedTuple):
    """The best prospect at each of N nodes.

    Attributes:
        rates: float32[N], 0 for a node that is out of reach or has nothing to show.
        headings: float32[N].
        costs: float32[N], the cells to drive there and be turned that way.
    """

    rates: jax.Array
    headings: jax.Array
    costs: jax.Array


def of(graph: TeamGraph, rate: Rate) -> Prospects:
    nodes = jnp.arange(len(graph.nodes), dtype=jnp.int32)
    shortest_moves = jnp.minimum(routes.lengths_from(graph, nodes).min(1, keepdims=True), _FAR)
    frontiers = _frontiers(graph, shortest_moves)
    costs = _costs(graph, shortest_moves)
    is_prospect = (frontiers > 0) & (costs < jnp.inf)
    rates = jnp.where(is_prospect, rate(frontiers, costs / graph.lidar_range), 0)
    best = rates.argmax(1)
    return Prospects(rates[nodes, best], jnp.asarray(COMPASS)[best], costs[nodes, best])


def _frontiers(graph: TeamGraph, shortest_moves: jax.Array) -> jax.Array:
    """The float32[N, 36] frontiers in view from each node at each heading.

    If there are any, the others count for the share of a full turn that one move allows.
    """
    window = jnp.float32(faced(COMPASS, graph.field_of_view))
    in_view = jnp.dot(jnp.float32(graph.directions), window, precision="highest")
    share = jnp.minimum(shortest_moves * graph.turn_rate / 360, 0.5)
    counted = in_view + (in_view > 0) * share * (graph.utility[:, None] - in_view)
    return jnp.maximum(counted, _LAST_RESORT * (graph.known & ~graph.visited)[:, None])


def _costs(graph: TeamGraph, shortest_moves: jax.Array) -> jax.Array:
    """The float32[N, 36] cells to drive to each node and face each way.

    If the route is too short for the turn, the rover must go on to the nearest node and back.
    """
    distances = routes.distances_from_rover(graph)[:, None]
    to_turn = abs(turns(graph.heading, COMPASS)) / graph.turn_rate * (graph.field_of_view < 360)
    detours = jnp.ceil((to_turn - distances - ROUNDING) / (2 * shortest_moves))
    is_here = np.arange(len(graph.nodes))[:, None] == graph.current
    return distances + jnp.maximum(detours, is_here) * 2 * shortest_moves
