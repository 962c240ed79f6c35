"""Connected regions of packed free cells."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape


def flood(seeds: jax.Array, free: jax.Array) -> jax.Array:
    """The free cells that can be driven to from any seed."""

    def spread(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        grown = bitmap.grow(carry[0]) & free
        grown |= (grown + free ^ free) & free  # The carry of a sum runs along a free stretch.
        return grown, bitmap.count(grown ^ carry[0]) > 0

    seeds &= free
    return lax.while_loop(lambda carry: carry[1], spread, (seeds, bitmap.count(seeds) > 0))[0]


def largest(free: jax.Array, shape: Shape) -> jax.Array:
    """The largest region. Flooding stops once what is left could not beat it."""

    def try_another(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        best, left = carry
        seed = bitmap.nth_cell(left, bitmap.count(left) // 2)
        region = flood(bitmap.single(seed, shape), left)
        return jnp.where(bitmap.count(region) > bitmap.count(best), region, best), left & ~region

    def could_beat(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        return bitmap.count(carry[1]) > bitmap.count(carry[0])

    return lax.while_loop(could_beat, try_another, (free ^ free, free))[0]


def start_region(free: jax.Array, size: jax.Array, shape: Shape) -> jax.Array:
    """The largest region, or the largest inside a building, on a map of int32[2] `size`.

    A map shows a building if its whole border is free, and walls shut off a region with at least a
    quarter as many cells as the one outside.
    """
    y, x = np.indices(shape, np.int32, sparse=True)
    on_edge = (y == 0) | (x == 0) | (y == size[0] - 1) | (x == size[1] - 1)
    border = bitmap.pack(on_edge & (y < size[0]) & (x < size[1]))
    outside = flood(border * (bitmap.count(border & ~free) == 0), free)
    inside = largest(free & ~outside, shape)
    return jnp.where(4 * bitmap.count(inside) >= bitmap.count(outside), inside, outside)


def any_cell(key: jax.Array, cells: jax.Array) -> jax.Array:
    """int32[2]: a uniform choice among packed cells, or off the map if there are none."""
    total = jnp.maximum(bitmap.count(cells), 1).astype(jnp.uint32)
    return bitmap.nth_cell(cells, (jax.random.bits(key, (), jnp.uint32) % total).astype(jnp.int32))
