"""The goals that a team chooses among: a few nodes with frontiers in sight, spread well apart.

They are the same for all rovers that have the same graph, so a team finds them once.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels.fusion import stored
from mars_jax.mapping import distance_fields
from mars_jax.mapping.blocks import Block, packed
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.layouts import Tiles
from mars_jax.mapping.sight import REACH, Sight

GOALS = 16

FURTHEST = 128
"""A route of so many ranges counts as none."""

# A goal's rate is its utility over its distance from the team, plus so many ranges.
_START_UP_RANGES = 1.0
# The nodes within so many ranges of a goal are less likely to be goals too.
_APART_RANGES = 1.2
_PATCH_BLOCKS = 4
_SURROUNDINGS_RANGES = np.array([1, 2.5], np.float32)


class Goals(NamedTuple):
    """A team's G goals. All lengths are in ranges of the sensor.

    Attributes:
        nodes: int32[G].
        exists: bool[G], false where there are fewer goals.
        distances: float32[N, G], from each node; `FURTHEST` if there is no route.
        unexplored: float32[G], the square ranges of unexplored ground that no known wall hides.
        explored: float32[G, 2], the share of the ground that is explored, near and far round each.
    """

    nodes: jax.Array
    exists: jax.Array
    distances: jax.Array
    unexplored: jax.Array
    explored: jax.Array


def goals_of(graph: TeamGraph) -> Goals:
    numbers = np.arange(len(graph.nodes))[:, None]
    from_team = _from_team(graph)
    nearness = (from_team < FURTHEST) / (from_team + _START_UP_RANGES)
    rates = graph.utility * nearness
    # With no frontier in sight from any node, one that is not visited may still show a few cells.
    rates = jnp.where(rates.any(), rates, ~graph.visited * nearness)
    nodes, exists = _spread_apart(graph, rates)

    places = graph.nodes[nodes]
    coarse, _ = packed(graph.blocks, margin=REACH)
    unexplored = Sight.of(coarse.obstacles, places // graph.block).count(coarse.unexplored)
    return Goals(
        nodes=nodes,
        exists=exists,
        distances=_distances(graph, stored((numbers == nodes) & exists)),
        unexplored=unexplored * jnp.square(graph.block / graph.lidar_range),
        explored=_explored_around(graph, places),
    )


def rover_nodes(graph: TeamGraph) -> jax.Array:
    """The int32[R] nodes of the rover and then of its teammates, or the nearest to each."""
    x, y = graph.nodes.T[:, None] - graph.teammates.T[..., None]
    squares = jnp.where(graph.known, x * x + y * y, np.iinfo(np.int32).max)
    return jnp.append(graph.current, jnp.int32(squares.argmin(1)))


def _from_team(graph: TeamGraph) -> jax.Array:
    """Each node's float32[N] distance from the nearest rover, which is found as the way back.

    Only the spare nodes have moves that go one way: off the rover's own, and onto a stepping stone.
    """
    numbers = np.arange(len(graph.nodes))
    has_way_back = (graph.neighbours[graph.moves] == graph.current).any(1)
    starts = jnp.append(rover_nodes(graph), jnp.where(has_way_back, -1, graph.moves))
    to_team = _distances(graph, (numbers[:, None] == starts).any(1, keepdims=True))[:, 0]

    stone = len(numbers) - Tiles.spare_nodes
    leads_to_stone = (graph.neighbours == stone).any(1)
    beside_stone = jnp.where(leads_to_stone, to_team, FURTHEST).min()
    return jnp.where((numbers == stone) & (to_team >= FURTHEST), beside_stone, to_team)


def _distances(graph: TeamGraph, goals: jax.Array) -> jax.Array:
    return FURTHEST * distance_fields.roughly_to_goals(graph, goals, FURTHEST * graph.lidar_range)


def _spread_apart(graph: TeamGraph, rates: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Take the node with the best of float32[N] rates, lower the rates near it, and repeat."""
    x, y = stored(jnp.float32(graph.nodes.T) / (_APART_RANGES * graph.lidar_range))

    def take_best(rates: jax.Array, _: None) -> tuple[jax.Array, tuple]:
        node = jnp.int32(rates.argmax())
        apart = jnp.minimum(jnp.square(x - x[node]) + jnp.square(y - y[node]), 1)
        beside = graph.neighbours[node]
        left = (rates * apart).at[beside].set(0, mode="drop", wrap_negative_indices=False)
        return left, (node, rates[node] > 0)

    _, taken = lax.scan(take_best, rates, length=GOALS)
    return taken


def _explored_around(graph: TeamGraph, places: jax.Array) -> jax.Array:
    """Weigh the explored ground by a bell curve round each place, as float32[G, 2].

    Where the map's array ends makes no difference, since all beyond it is unexplored.
    """
    sample = graph.blocks[::_PATCH_BLOCKS, ::_PATCH_BLOCKS]
    explored = jnp.float32(sample != Block.UNEXPLORED)
    step = _PATCH_BLOCKS * graph.block
    widths = _SURROUNDINGS_RANGES[:, None] * graph.lidar_range / step

    def weights(middles: jax.Array, count: int) -> jax.Array:
        offsets = np.arange(count, dtype=np.float32) - middles[:, None, None] / step
        return jax.scipy.stats.norm.pdf(offsets, scale=widths)

    rows = weights(places[:, 1], explored.shape[0])
    columns = weights(places[:, 0], explored.shape[1])
    return (jnp.dot(rows, explored, precision="highest") * columns).sum(-1)
