"""Up to 32 packed maps as layers: each cell has a word, with a bit for each map.

In that form, one operation on a cell serves all the maps.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels.bitmap import WORD, Shape, union, words
from mars_jax.kernels.fusion import stored


def of_maps(maps: jax.Array) -> jax.Array:
    """Turn uint32[n, H, words] maps into a uint32 vector of cells, in the order of `place`."""
    rows = maps.reshape(len(maps), -1)
    return _transposed(jnp.pad(rows, ((0, WORD - len(rows)), (0, 0)))).ravel()


def to_maps(cells: jax.Array, count: int, height: int) -> jax.Array:
    """Turn a vector of cells back into the first `count` maps."""
    return _transposed(cells.reshape(WORD, -1))[:count].reshape(count, height, -1)


def of_flags(flags: jax.Array) -> jax.Array:
    """Turn bool[n, m] into uint32[m], with a bit for each row."""
    return union(jnp.uint32(row) << layer for layer, row in enumerate(flags))


def place(x: Any, y: Any, shape: Shape) -> Any:
    """Find where cells lie in the vector."""
    return (x % WORD * shape[0] + y) * words(shape[1]) + x // WORD


def _transposed(rows: jax.Array) -> jax.Array:
    """Swap the rows and the bits in each column of uint32[32, m], by halves, quarters and so on."""
    for step in 16, 8, 4, 2, 1:
        low_bits = np.uint32((2**WORD - 1) // (2**step + 1))
        pairs = stored(rows).reshape(-1, 2, step, rows.shape[1])
        upper, lower = pairs[:, :1], pairs[:, 1:]
        swapped = (upper >> step ^ lower) & low_bits
        is_lower = np.array([False, True])[:, None, None]
        rows = (pairs ^ jnp.where(is_lower, swapped, swapped << step)).reshape(rows.shape)
    return stored(rows)
