"""The two rules by which a known map's blocks are frontiers. Each gives uint8[h, w] of `Block`.

Past the map's int32[2] `size` lies padding. It is never explored, and so must make no frontier.
"""

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import morphology
from mars_jax.kernels.bitmap.block_counts import any_in_blocks
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.blocks import Block, kinds_of
from mars_jax.mapping.known_map import KnownMap

_LEAST_UNEXPLORED = 2
_MOST_UNEXPLORED = 7


def by_neighbours(known: KnownMap, size: jax.Array, block: int) -> jax.Array:
    """By ARiADNE's rule, a frontier is a free block with 2 to 7 unexplored ones round it."""
    walls = stored(any_in_blocks(known.obstacles, block, known.shape[1]))
    unexplored = stored(any_in_blocks(_unexplored(known, size), block, known.shape[1]) & ~walls)
    height, width = walls.shape
    padded = stored(jnp.pad(jnp.uint8(unexplored), 1))
    around = sum(padded[y : y + height, x : x + width] for y, x in np.ndindex(3, 3))
    frontiers = ~walls & ~unexplored & (around >= _LEAST_UNEXPLORED) & (around <= _MOST_UNEXPLORED)
    return _on_map(kinds_of(walls, unexplored, frontiers), size, block)


def by_room(known: KnownMap, size: jax.Array, block: int, radius: float) -> jax.Array:
    """By our rule, a frontier borders on unexplored ground that may have room for the rover."""
    unexplored = _unexplored(known, size)
    may_be_reached = unexplored & morphology.erode_by_disc(unexplored | known.free, radius)
    frontiers = bitmap.grow(may_be_reached) & known.free
    layers = known.obstacles, unexplored, frontiers
    kinds = kinds_of(*(any_in_blocks(cells, block, known.shape[1]) for cells in layers))
    return _on_map(kinds, size, block)


def _unexplored(known: KnownMap, size: jax.Array) -> jax.Array:
    return known.unexplored & ~bitmap.padding(size, known.shape)


def _on_map(kinds: jax.Array, size: jax.Array, block: int) -> jax.Array:
    """Show the padding's blocks as unexplored, as all is that lies off a map."""
    top, left = (block * x for x in np.indices(kinds.shape, np.int32, sparse=True))
    height, width = size
    return jnp.where((top < height) & (left < width), kinds, np.uint8(Block.UNEXPLORED))
