"""Growing and shrinking packed regions by many cells."""

import math

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import shifted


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

    def walk(carry: tuple, up: jax.Array) -> tuple[tuple, None]:
        column, disc = carry
        column = jnp.where(up, column & shifted(column, 0, 1) & shifted(column, 0, -1), column)
        disc = jnp.where(up, disc, disc & shifted(disc, 1, 0) & shifted(disc, -1, 0))
        return (column, disc & column), None

    (_, disc), _ = lax.scan(walk, (cells, cells), jnp.array(goes_up))
    return disc


def spread(seeds: jax.Array, within: jax.Array, moves: int) -> jax.Array:
    """The cells up to so many moves from a seed, over cells `within`."""
    return lax.fori_loop(0, moves, lambda _, cells: bitmap.grow(cells) & within, seeds)


def spread_until(seeds: jax.Array, within: jax.Array, goals: jax.Array, moves: int) -> jax.Array:
    """The same, but it stops as soon as it holds a goal or can grow no more."""

    def unfinished(carry: tuple) -> jax.Array:
        made, cells, grew = carry
        return (made < moves) & grew & (bitmap.count(cells & goals) == 0)

    def one_more(carry: tuple) -> tuple:
        made, cells, _ = carry
        grown = bitmap.grow(cells) & within
        return made + 1, grown, bitmap.count(grown ^ cells) > 0

    _, cells, _ = lax.while_loop(
        unfinished, one_more, (jnp.int32(0), seeds, bitmap.count(seeds) > 0)
    )
    return cells
