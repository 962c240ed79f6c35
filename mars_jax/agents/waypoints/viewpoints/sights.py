"""What a scan from each viewpoint may show, if the unexplored ground holds no wall."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels import bitmap, grid_search
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import blocks
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.sight import REACH, Sight

Named = dict[str, jax.Array]

# With so many unexplored blocks all round the map, no sight reaches an edge of the array.
_MARGIN = 2 * (REACH + 1)
_JUST_BEHIND = 3
_LITTLE_UNEXPLORED = 33
_FEW_SQUARES = 10


def in_sight(graph: Graph, nodes: jax.Array) -> tuple[Named, Named]:
    """Count kinds of ground from int32[K] nodes, near by and twice as far.

    Returns:
        The float32[K] logarithms of the counts; and, from 0 to 1, how open the floor round the
        rover is, and how cluttered the building.
    """
    kinds = stored(jnp.pad(graph.blocks, _MARGIN))
    places = graph.nodes[jnp.append(nodes, graph.current)] // graph.block + _MARGIN
    counts = _near(kinds, places)

    # Further off, a lone block of wall hides nothing.
    walls = _in_squares(kinds, Block.WALL)
    far = Sight.of(_packed(walls >= 2), places // 2)
    counts["far_unexplored"] = far.count(_packed(_in_squares(kinds, Block.UNEXPLORED) == 4))
    far_floor = far.count(_packed(_in_squares(kinds, Block.FREE) >= 2))

    logs = {name: jnp.log1p(jnp.float32(count[:-1])) for name, count in counts.items()}
    logs["little_unexplored"] = jnp.minimum(logs["unexplored"] - math.log(_LITTLE_UNEXPLORED), 0)
    # A straight wall fills two blocks of a square or all four, and a corner one or three.
    corners, with_wall = (
        jnp.float32(bitmap.count(_packed(x))) for x in (walls % 2 == 1, walls > 0)
    )
    situations = {
        "openness": jnp.float32(far_floor[-1]) / (math.pi * REACH**2),
        "clutter": corners / (with_wall + _FEW_SQUARES),
    }
    return logs, situations


def _near(kinds: jax.Array, places: jax.Array) -> Named:
    """A thin shadow has long frontiers, but no unexplored ground that lies deep."""
    coarse, frontiers = blocks.packed(kinds, 0)
    layers = {
        "unexplored": coarse.unexplored,
        "just_behind_frontiers": grid_search.spread(frontiers, coarse.unexplored, _JUST_BEHIND),
        "deep": ~bitmap.grow(~coarse.unexplored),
        "frontiers": frontiers,
        "walls": coarse.obstacles,
        "floor": coarse.free & ~frontiers,
    }
    sight = Sight.of(coarse.obstacles, places)
    return {name: sight.count(stored(layer)) for name, layer in layers.items()}


def _in_squares(kinds: jax.Array, kind: Block) -> jax.Array:
    """Count the blocks of one kind in each square of 2×2, as uint8[h / 2, w / 2]."""
    rows, columns = (side - side % 2 for side in kinds.shape)
    corners = (kinds[y:rows:2, x:columns:2] for y, x in np.ndindex(2, 2))
    return stored(functools.reduce(jnp.add, (jnp.uint8(corner == kind) for corner in corners)))


def _packed(squares: jax.Array) -> jax.Array:
    return stored(bitmap.pack(squares))
