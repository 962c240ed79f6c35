"""Where a rover with a radius starts.

It can leave a corner, but not a crack, so from a crack it is put on the nearest open ground.
A start that nobody gave must also lead to the ground on which a random one would fall.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.core.contract import off_map
from mars_jax.core.level import Level
from mars_jax.kernels import bitmap, grid_search, regions
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.layouts import Layout


class Choices(NamedTuple):
    """The starts to try on a level.

    Attributes:
        first: int32[2], the level's own start unless that is known not to do.
        second: int32[2], the nearest cell of `ground`.
        ground: packed, the `open_ground`. It is empty for a given start that has room.
    """

    first: jax.Array
    second: jax.Array
    ground: jax.Array


def is_invalid(level: Level) -> jax.Array:
    """Whether its start is off the map or on an obstacle."""
    return off_map(level.start, jnp.asarray(level.size)) | bitmap.get(level.bits, level.start)


def open_ground(layout: Layout, free: jax.Array) -> jax.Array:
    """The largest region of some packed free cells through which the rover can drive."""
    return regions.largest(layout.passable(free), layout.shape)


def choose(layout: Layout, level: Level) -> Choices:
    free = bitmap.complement(level.bits, layout.shape[1])
    passable = layout.passable(free)
    cell = bitmap.single(level.start, layout.shape)
    ways_out = grid_search.spread_until(cell, free, passable, layout.leeway).reached & passable
    is_default = level.start_is_default

    def search() -> Choices:
        # An accelerator takes both branches, so for a given start it is spared these floods.
        indoors = regions.indoors(free * is_default, jnp.asarray(level.size), layout.shape)
        ground = open_ground(layout, jnp.where(is_default, indoors, free))
        nearest = grid_search.spread_until(cell, free, ground).reached & ground
        wanted = jnp.where(is_default & _is_empty(nearest), ground, nearest)
        second = jnp.where(_is_empty(wanted), level.start, bitmap.nth_cell(wanted, jnp.int32(0)))
        first = jnp.where(_is_empty(ways_out & ground), second, level.start)
        return Choices(first, second, ground)

    def keep() -> Choices:
        return Choices(level.start, level.start, free ^ free)

    may_move = ~is_invalid(level) & (is_default | _is_empty(ways_out))
    return lax.cond(may_move, search, keep)


def sets_off(graph: Graph, ground: jax.Array) -> jax.Array:
    """Whether the rover has a move, and all its moves end on this packed ground."""
    is_offered = graph.moves >= 0
    ends_on_ground = bitmap.get(ground, graph.nodes[graph.moves])
    return is_offered.any() & (ends_on_ground | ~is_offered).all()


def _is_empty(cells: jax.Array) -> jax.Array:
    return bitmap.count(cells) == 0
