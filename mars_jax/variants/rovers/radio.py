"""Which rovers of a team can talk, and the maps that they then share."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax.kernels import bitmap


def links(positions: Any, radio_range: float) -> Any:
    """Find the bool[N, N] pairs of int32[N, 2] positions that are in range, through walls too."""
    dx, dy = (positions[:, None, axis] - positions[:, axis] for axis in (0, 1))
    return dx * dx + dy * dy <= math.floor(radio_range**2)


def groups(positions: jax.Array, radio_range: float) -> jax.Array:
    """The pairs that are linked, directly or through others (bool[N, N])."""
    linked = links(positions, radio_range)
    for _ in range(max(0, len(positions) - 2).bit_length()):  # Each round doubles the hops.
        linked = jnp.dot(jnp.float32(linked), jnp.float32(linked), precision="highest") > 0
    return linked


def joined(maps: jax.Array, grouped: jax.Array) -> jax.Array:
    """Give each rover the cells that any of its group has, from uint32[N, H, words]."""
    return bitmap.union(
        jnp.where(grouped[:, i, None, None], maps[i], bitmap.EMPTY) for i in range(len(maps))
    )
