"""Connected regions of packed free cells."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.grid_search import flood


def largest(free: jax.Array, shape: Shape) -> jax.Array:
    """The largest region. Flooding stops once what is left could not beat it."""

    def try_another(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        best, left = carry
        seed = bitmap.nth_cell(left, bitmap.count(left) // 2)
        region = flood(bitmap.single(seed, shape), left)
        return jnp.where(bitmap.count(region) > bitmap.count(best), region, best), left & ~region

    def could_beat(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        best, left = carry
        return bitmap.count(left) > bitmap.count(best)

    best, _ = lax.while_loop(could_beat, try_another, (free ^ free, free))
    return best


def start_region(free: jax.Array, size: jax.Array, shape: Shape) -> jax.Array:
    """The largest region, or the largest inside a building, on a map of int32[2] `size`.

    A map shows a building if its whole border is free, and walls shut off a region with at least a
    quarter as many cells as the one outside.
    """
    outside = _outside(free, size, shape)
    inside = largest(free & ~outside, shape)
    return jnp.where(_is_building(bitmap.count(inside), bitmap.count(outside)), inside, outside)


def indoors(free: jax.Array, size: jax.Array, shape: Shape) -> jax.Array:
    """The free cells, less any that lie outside a building."""
    outside = _outside(free, size, shape)
    inside = largest(free & ~outside, shape)
    is_building = _is_building(bitmap.count(inside), bitmap.count(outside))
    return jnp.where(is_building, free & ~outside, free)


def _outside(free: jax.Array, size: jax.Array, shape: Shape) -> jax.Array:
    """The region that holds the map's whole border, or no cell if there is none."""
    y, x = np.indices(shape, np.int32, sparse=True)
    on_edge = (y == 0) | (x == 0) | (y == size[0] - 1) | (x == size[1] - 1)
    border = bitmap.pack(on_edge & (y < size[0]) & (x < size[1]))
    return flood(border * (bitmap.count(border & ~free) == 0), free)


def start_label(labels: np.ndarray) -> int:
    """Find `start_region` on the host, among int[H, W] numbered regions, where 0 is wall."""
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    border_is_free = labels[[0, -1]].all() and labels[:, [0, -1]].all()
    if not border_is_free:
        return int(sizes.argmax())
    outside = int(labels[0, 0])
    inner_sizes = np.where(np.arange(len(sizes)) == outside, 0, sizes)
    return int(inner_sizes.argmax()) if _is_building(inner_sizes.max(), sizes[outside]) else outside


def _is_building(cells_inside: Any, cells_outside: Any) -> Any:
    return 4 * cells_inside >= cells_outside


def any_cell(key: jax.Array, cells: jax.Array) -> jax.Array:
    """A uniform choice among packed cells, or off the map if there are none (int32[2])."""
    total = jnp.maximum(bitmap.count(cells), 1).astype(jnp.uint32)
    return bitmap.nth_cell(cells, (jax.random.bits(key, (), jnp.uint32) % total).astype(jnp.int32))
