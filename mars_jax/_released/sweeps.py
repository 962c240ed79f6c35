"""The scalar sweep, which the rings have replaced."""

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.core import bitmap
from mars_jax.core.lidar import Lidar, ray_cells, ray_masks


def sweep_by_cell(lidar: Lidar, window: jax.Array) -> jax.Array:
    """Sweep with scalar operations alone. The rays and a window row must each fit one word."""
    (masks,) = ray_masks(lidar)
    rows = list(window[:, 0])
    seen = [jnp.uint32(0)] * len(rows)
    alive = ~jnp.uint32(0)
    for _, y, x in ray_cells(lidar):  # Two cells of one ring share no ray, so their order is free.
        _, column = bitmap.locate(x)
        seen[y] |= lax.select(alive & masks[y, x] != 0, column, bitmap.EMPTY)
        alive &= ~lax.select(rows[y] & column != 0, masks[y, x], bitmap.EMPTY)
    return jnp.stack(seen)[:, None]


def count_in_sight(lidar: Lidar, obstacles: jax.Array, wanted: jax.Array) -> jax.Array:
    """int32[H, W]: how many of the bool[H, W] `wanted` cells a scan from each cell would see."""
    from mars_jax.agents import _gains

    shape = obstacles.shape[0], obstacles.shape[1]
    return _gains.count_in_sight(lidar, bitmap.pack(obstacles), bitmap.pack(wanted), shape)
