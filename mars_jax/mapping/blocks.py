"""The known map in square blocks."""

import enum

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels import bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.known_map import KnownMap


class Block(enum.IntEnum):
    """The kinds of block, of which the first three are as in `Cell`.

    Sight passes through `FREE` and `FRONTIER`.
    """

    UNEXPLORED = 0
    FREE = 1
    WALL = 2
    FRONTIER = 3


def kinds_of(walls: jax.Array, unexplored: jax.Array, frontiers: jax.Array) -> jax.Array:
    """Combine three bool[h, w] layers into uint8[h, w] kinds of block.

    A frontier outranks a wall, and a wall the unexplored.
    """
    kinds = jnp.where(unexplored, np.uint8(Block.UNEXPLORED), np.uint8(Block.FREE))
    kinds = jnp.where(walls, np.uint8(Block.WALL), kinds)
    return jnp.where(frontiers, np.uint8(Block.FRONTIER), kinds)


def opaque(blocks: jax.Array) -> jax.Array:
    """Pack those of uint8[h, w] blocks that sight does not pass."""
    return bitmap.pack((blocks == Block.WALL) | (blocks == Block.UNEXPLORED))


def packed(blocks: jax.Array, margin: int) -> tuple[KnownMap, jax.Array]:
    """Turn uint8[h, w] blocks into a known map with a cell for each, and its packed frontiers.

    The map has so many more unexplored blocks on the right and below. Its frontiers are free.
    """
    shape = blocks.shape[0] + margin, blocks.shape[1] + margin
    # Two packings do for all four kinds, whose values have two bits.
    low, high = (stored(bitmap.pack(blocks & bit != 0)) for bit in (1, 2))
    low, high = (stored(jnp.asarray(bitmap.resized(x, shape))) for x in (low, high))
    unexplored = bitmap.complement(low | high, shape[1])
    return KnownMap(free=low, unexplored=unexplored, rover=None, shape=shape), low & high


def count_removed(before: jax.Array, after: jax.Array) -> jax.Array:
    """How many of some uint8[h, w] blocks were frontiers, and are no longer."""
    return count_of((before == Block.FRONTIER) & (after != Block.FRONTIER))


def count_of(chosen: jax.Array) -> jax.Array:
    """Count bool[h, w] blocks. On a CPU, a product is several times as fast as `sum`."""
    return chosen.ravel().astype(np.int32) @ np.ones(chosen.size, np.int32)
