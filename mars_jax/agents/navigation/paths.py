"""Shortest paths over the known free cells."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap, grid_search
from mars_jax.kernels.grid_search import Wave
from mars_jax.mapping.known_map import KnownMap

_FLOODED_WHOLE = 64 * 64


@jax.jit
def step_towards(goals: jax.Array, known: KnownMap) -> jax.Array:
    """The first move of a shortest path over free cells to any of the packed goals.

    With no such path, a move to a free cell; failing that, into the unknown.
    """
    return rank_moves(goals, known).argmax().astype(jnp.int32)


def rank_moves(goals: jax.Array, known: KnownMap, heading: Any = -1) -> jax.Array:
    """Rank the moves as int32[4], higher for a better one towards the packed goals.

    A rover with a `heading` first turns to look at any unknown neighbour, and then would rather
    drive on than turn.
    """
    on_path, _ = descent(known, (goals & known.free)[None])
    free, unknown = map(known.beside_rover, (known.free, known.unexplored))
    plain = (4 * on_path + 2 * free + unknown).astype(jnp.int32)
    if isinstance(heading, int) and heading < 0:
        return plain
    ahead = np.arange(len(free)) == heading
    steering = jnp.where(ahead, 5 * on_path - ~free, 8 * unknown + 4 * on_path)
    return jnp.where(heading < 0, plain, steering).astype(jnp.int32)


def descent(
    known: KnownMap, goals: jax.Array, detours: tuple[int, ...] = ()
) -> tuple[jax.Array, jax.Array]:
    """Find the bool[4] first moves towards the nearest goal, and how far that is.

    Args:
        goals: uint32[layers, H, words], packed free cells.
        detours: for each layer but the first, how much further away its goals count.
    """
    late_seeds = dict(zip(detours, goals[1:], strict=True))
    beside = bitmap.grow(known.rover)
    wave = grid_search.spread_until(goals[0], known.free, beside, late_seeds=late_seeds)
    return known.beside_rover(wave.reached), wave.rounds


def distances(known: KnownMap, beyond: int) -> jax.Array:
    """The moves to each free cell, or 0 for one that is not reached (int32[H, W]).

    The search goes about `beyond` moves past the nearest frontier.
    """
    near = Wave.keeping_distances(known.rover).spread(known.free, goals=known.frontiers)
    return near.spread(known.free, most_moves=near.moves + beyond).distances(known.shape[1])


def most_per_move(gains: jax.Array, known: KnownMap) -> jax.Array:
    """Find the first (x, y) with the most of int32[H, W] gains for each move from the rover."""
    cells = gains.size
    width = known.shape[1]

    def search(carry: tuple) -> tuple:
        wave, _, radius = carry
        wave = wave.spread(known.free, most_moves=radius)
        moves = wave.distances(width).ravel()
        gain, distance, place = _best_ratio(gains.ravel() * (moves > 0), jnp.maximum(moves, 1))
        # Beyond this radius, even the largest gain on the map is worth less.
        enough = jnp.where(gain > 0, gains.max() * distance // jnp.maximum(gain, 1), cells)
        unsure = (wave.moves < enough) & wave.goes_on
        return wave, place, jnp.where(unsure, jnp.minimum(enough, 4 * radius), 0)

    def must_look_further(carry: tuple) -> jax.Array:
        _, _, radius = carry
        return radius > 0

    wave = Wave.keeping_distances(known.rover)
    zero = jnp.int32(0)
    if cells <= _FLOODED_WHOLE:
        _, place, _ = search((wave, zero, cells))
    else:
        _, place, _ = lax.while_loop(must_look_further, search, (wave, zero, zero + 32))
    return jnp.stack([place % width, place // width])


def _best_ratio(gains: jax.Array, moves: jax.Array) -> tuple[jax.Array, ...]:
    """Find the gain, moves and place of the first greatest ratio of two int32[n], exactly."""
    places = np.arange(len(gains), dtype=np.int32)

    def ahead(a: tuple, b: tuple) -> tuple:
        lead = a[0] * b[1] - b[0] * a[1]
        first = (lead > 0) | (lead == 0) & (a[2] < b[2])
        return jax.tree.map(functools.partial(jnp.where, first), a, b)

    def by_products() -> tuple[jax.Array, ...]:
        none = np.int32(0), np.int32(1), np.int32(0)
        return tuple(lax.reduce((gains, moves, places), none, ahead, (0,)))

    def by_quotients() -> tuple[jax.Array, ...]:
        ratios = jnp.float32(gains) / jnp.float32(moves)
        place = jnp.int32(jnp.where(ratios == ratios.max(), np.float32(places), np.inf).min())
        return gains[place], moves[place], place

    # Quotients are quicker, but only a CPU rounds them exactly, and only small ones stay apart.
    if len(gains) > _FLOODED_WHOLE:
        return by_products()
    return lax.platform_dependent(cpu=by_quotients, default=by_products)
