"""Shrinking packed regions by many cells."""

import math

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.kernels.bitmap.flat import Flat


def erode_by_disc(cells: jax.Array, radius: float) -> jax.Array:
    """The cells that have every cell within `radius` set. Off the map, none is."""
    if radius < 1:
        return cells

    # The walk follows the disc's rim from its side to its top: up while it can, else inwards.
    goes_up = []
    x = int(radius)
    y = 0
    while x > 0 or y < int(radius):
        goes_up.append(math.hypot(x, y + 1) <= radius)
        y += goes_up[-1]
        x -= not goes_up[-1]

    shifted = Flat(cells.shape).shifted

    def walk(carry: tuple, up: jax.Array) -> tuple[tuple, None]:
        column, disc = carry
        column = jnp.where(up, column & shifted(column, 0, 1) & shifted(column, 0, -1), column)
        disc = jnp.where(up, disc, disc & shifted(disc, 1, 0) & shifted(disc, -1, 0))
        return (column, disc & column), None

    (_, disc), _ = lax.scan(walk, (cells.ravel(),) * 2, jnp.array(goes_up))
    return disc.reshape(cells.shape)
