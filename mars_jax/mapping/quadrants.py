"""The four quadrants round some places on a packed map, in which a row is one word.

A line to a cell is then a mask for each row, and the same masks serve above and below.
"""

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels import bitmap
from mars_jax.kernels.fusion import stored


def cut(packed: jax.Array, places: jax.Array, reach: int) -> jax.Array:
    """Cut out the left and the right half's rows, up and then down, as uint32[2, reach + 1, 2n]."""
    x, y = jnp.tile(places.T, 2)
    lefts = x - np.array([reach, 0], np.int32)[:, None, None]
    ways = np.repeat([-1, 1], len(places))
    return stored(
        bitmap.runs_at(packed, lefts, y, np.outer(range(reach + 1), ways).astype(np.int32))
    )


def masks(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Pack bool[m, side, side] cells for each half, counted outwards, as uint32[2, side, m]."""
    return bitmap.pack_on_host(np.stack([left[..., ::-1], right]))[..., 0].transpose(0, 2, 1)


def touch(rows: jax.Array, masks: np.ndarray) -> jax.Array:
    """Whether a half's uint32[side, 2n] rows and [side, m] masks share a cell, as bool[m, 2n]."""
    return bitmap.union(rows[row] & masks[row, :, None] for row in range(len(masks))) != 0
