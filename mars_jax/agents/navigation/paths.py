"""Shortest paths over the known free cells."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.navigation.known_map import KnownMap
from mars_jax.kernels import bitmap

State = TypeVar("State")

_FLOODED_WHOLE = 64 * 64
_ROUNDS_UNASKED = 8


def step_towards(goals: jax.Array, known: KnownMap) -> jax.Array:
    """The first move of a shortest path over free cells to any of the packed goals.

    With no such path, a move to a free cell; failing that, into the unknown.
    """
    return _first_move(goals, *known)


@jax.jit(static_argnums=4)
def _first_move(goals: jax.Array, *known: Any) -> jax.Array:
    return rank_moves(goals, KnownMap(*known)).argmax().astype(jnp.int32)


def rank_moves(goals: jax.Array, known: KnownMap, heading: Any = -1) -> jax.Array:
    """int32[4]: higher for a better move towards the packed goals, as `step_towards` has it.

    A rover with a `heading` first turns to look at any unknown neighbour, and then would rather
    drive on than turn.
    """
    on_path, _ = descent(known, (goals & known.free)[None], (0,))
    free, unknown = map(known.beside_rover, (known.free, known.unexplored))
    plain = (4 * on_path + 2 * free + unknown).astype(jnp.int32)
    if isinstance(heading, int) and heading < 0:
        return plain
    ahead = np.arange(len(free)) == heading
    steering = jnp.where(ahead, 5 * on_path - ~free, 8 * unknown + 4 * on_path)
    return jnp.where(heading < 0, plain, steering).astype(jnp.int32)


class _Descent(NamedTuple):
    reached: jax.Array
    moves: jax.Array
    going: jax.Array


def descent(
    known: KnownMap, goals: jax.Array, detours: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    """The bool[4] first moves towards the nearest goal, and how far that is.

    Each layer of the packed free `goals` counts as further away by its detour.
    """
    arrival = bitmap.grow(known.rover).ravel()
    free = known.free.ravel()
    goals = goals.reshape(len(goals), -1)

    def flood(carry: _Descent) -> _Descent:
        grown = bitmap.grow_flat(carry.reached, known.free.shape) & free
        for layer, detour in zip(goals, detours, strict=True):
            grown |= jnp.where(carry.moves == detour, layer, bitmap.EMPTY)
        # One sum answers both questions: an arrival outweighs all the words that changed.
        news = _total(jnp.where(grown & arrival != 0, -2 * len(free), grown != carry.reached))
        return _Descent(grown, carry.moves + 1, news + (carry.moves < detours[-1]) > 0)

    first = _Descent(goals[0] ^ goals[0], jnp.int32(0), jnp.bool_(True))
    last = _while(lambda carry: carry.going, flood, first)
    return known.beside_rover(last.reached.reshape(known.free.shape)), last.moves


def _any(words: jax.Array) -> jax.Array:
    return _total(words != 0) > 0


def _total(values: jax.Array) -> jax.Array:
    """On a CPU, a product is several times as fast as `sum` or `any`."""
    return values.astype(jnp.int32) @ np.ones(len(values), np.int32)


def distances(known: KnownMap, beyond: int) -> jax.Array:
    """int32[H, W]: the moves to each free cell, or 0 for one that is not reached.

    The search goes about `beyond` moves past the nearest frontier.
    """
    frontiers = known.frontiers.ravel()
    near = _Flood.start(known).spread_while(lambda x: ~_any(frontiers & ~x.dry), known)
    return near.spread_while(lambda x: x.moves < near.moves + beyond, known).distances(known)


def most_per_move(gains: jax.Array, known: KnownMap) -> jax.Array:
    """int32[H, W] gains -> the (x, y) with the most per move from the rover, first of equals."""
    cells = gains.size
    width = known.shape[1]

    def search(carry: tuple) -> tuple:
        flood, _, radius = carry
        flood = flood.spread_while(lambda x: x.moves < radius, known)
        moves = flood.distances(known).ravel()
        gain, distance, place = _best_ratio(gains.ravel() * (moves > 0), jnp.maximum(moves, 1))
        # Beyond this radius, even the largest gain on the map is worth less.
        enough = jnp.where(gain > 0, gains.max() * distance // jnp.maximum(gain, 1), cells)
        unsure = (flood.moves < enough) & _any(flood.edge)
        return flood, place, jnp.where(unsure, jnp.minimum(enough, 4 * radius), 0)

    def must_look_further(carry: tuple) -> jax.Array:
        _, _, radius = carry
        return radius > 0

    flood = _Flood.start(known)
    zero = jnp.int32(0)
    if cells <= _FLOODED_WHOLE:
        _, place, _ = search((flood, zero, cells))
    else:
        _, place, _ = lax.while_loop(must_look_further, search, (flood, zero, zero + 32))
    return jnp.stack([place % width, place // width])


def _best_ratio(gains: jax.Array, moves: jax.Array) -> tuple[jax.Array, ...]:
    """int32[n] each -> the gain, the moves and the place of the first greatest ratio, exactly."""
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


class _Flood(NamedTuple):
    """A search outwards from the rover, on raveled packed maps.

    Distances are kept as `planes` of binary digits, so a round touches only words.
    """

    edge: jax.Array
    dry: jax.Array
    planes: jax.Array
    moves: jax.Array

    @classmethod
    def start(cls, known: KnownMap) -> "_Flood":
        free = known.free.ravel()
        digits = (known.shape[0] * known.shape[1]).bit_length()
        planes = jnp.broadcast_to(free ^ free, (digits, len(free)))
        return cls(known.rover.ravel(), free, planes, jnp.int32(0))

    def spread_while(self, going: Callable[["_Flood"], jax.Array], known: KnownMap) -> "_Flood":
        digits = np.arange(len(self.planes), dtype=np.int32)[:, None]

        def spread(flood: _Flood) -> _Flood:
            edge = bitmap.grow_flat(flood.edge, known.free.shape) & flood.dry
            moves = flood.moves + 1
            planes = flood.planes | jnp.where(moves >> digits & 1 != 0, edge, bitmap.EMPTY)
            return _Flood(edge, flood.dry & ~edge, planes, moves)

        return _while(lambda flood: going(flood) & _any(flood.edge), spread, self)

    def distances(self, known: KnownMap) -> jax.Array:
        return bitmap.union(
            bitmap.unpack(plane.reshape(known.free.shape), known.shape[1]).astype(jnp.int32) << i
            for i, plane in enumerate(self.planes)
        )


def _while(
    going: Callable[[State], jax.Array], advance: Callable[[State], State], first: State
) -> State:
    """`lax.while_loop` for many short rounds. A GPU asks the host only after every few."""

    def if_going(_: Any, carry: State) -> State:
        kept = jax.tree.map(functools.partial(jnp.where, going(carry)), advance(carry), carry)
        return lax.optimization_barrier(kept)

    def several(carry: State) -> State:
        return lax.fori_loop(0, _ROUNDS_UNASKED, if_going, carry, unroll=True)

    return lax.while_loop(
        going, lambda x: lax.platform_dependent(x, cuda=several, default=advance), first
    )
