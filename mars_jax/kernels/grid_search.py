"""Breadth-first search over packed maps. Each round grows the cells reached by one move.

`Distances` also keeps the round in which each cell was reached. It has a loop of its own, since
that makes a round several times as costly: see `python -m benchmarks.waypoints searches`.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Array, Shape

Carry = TypeVar("Carry")

_ROUNDS_UNASKED = 8


def spread(seeds: jax.Array, within: Array, moves: int) -> jax.Array:
    """The cells up to so many moves from a seed, over cells `within`. Maps may be stacked."""
    allowed = jnp.broadcast_to(within, seeds.shape).ravel()

    def one_more(_: int, words: jax.Array) -> jax.Array:
        return bitmap.grow_flat(words, seeds.shape) & allowed

    return lax.fori_loop(0, moves, one_more, seeds.ravel()).reshape(seeds.shape)


class Wave(NamedTuple):
    """The packed cells that a search `reached`, and its `rounds`. The first only sets the seeds."""

    reached: jax.Array
    rounds: jax.Array


def spread_until(
    seeds: jax.Array,
    within: jax.Array,
    goals: jax.Array,
    most_moves: int | None = None,
    late_seeds: Mapping[int, jax.Array] | None = None,
    torus_width: int | None = None,
) -> Wave:
    """Spread from the seeds over cells `within`, until a goal is reached or nothing more can be.

    Args:
        late_seeds: more seeds, by the number of moves after which they join in.
        torus_width: the map's width, if its opposite edges are joined.
    """
    shape = seeds.shape
    starts = {0: seeds, **(late_seeds or {})}
    allowed = within.ravel()
    wanted = goals.ravel()

    def advance(carry: tuple[Wave, jax.Array]) -> tuple[Wave, jax.Array]:
        (reached, rounds), _ = carry
        grown = bitmap.grow_flat(reached, shape)
        if torus_width:
            grown |= bitmap.across_edges(reached.reshape(shape), torus_width).ravel()
        grown &= allowed
        for delay, cells in starts.items():
            grown |= jnp.where(rounds == delay, cells.ravel(), bitmap.EMPTY)
        # One sum answers both questions: an arrival outweighs all the words that changed.
        news = _total(
            jnp.where(grown & wanted != 0, np.float32(-2 * len(wanted)), grown != reached)
        )
        goes_on = news + (rounds < max(starts)) > 0
        if most_moves is not None:
            goes_on &= rounds < most_moves
        return Wave(grown, rounds + 1), goes_on

    first = Wave((seeds ^ seeds).ravel(), jnp.int32(0)), jnp.bool_(True)
    last, _ = _while(lambda carry: carry[1], advance, first)
    return last._replace(reached=last.reached.reshape(shape))


class Distances(NamedTuple):
    """A search that can be continued, and that knows how far each cell is. Its maps are raveled.

    Attributes:
        edge: the cells that were reached last.
        unreached: those that still may be.
        planes: the distances' binary digits, a packed map for each, so a round touches only words.
        moves: the distance of the edge.
    """

    edge: jax.Array
    unreached: jax.Array
    planes: jax.Array
    moves: jax.Array

    @classmethod
    def start(cls, seeds: jax.Array, within: jax.Array, shape: Shape) -> "Distances":
        allowed = within.ravel()
        digits = (shape[0] * shape[1]).bit_length()
        planes = jnp.broadcast_to(allowed ^ allowed, (digits, len(allowed)))
        return cls(seeds.ravel(), allowed, planes, jnp.int32(0))

    def spread_while(self, going: Callable[["Distances"], jax.Array], shape: Shape) -> "Distances":
        digits = np.arange(len(self.planes), dtype=np.int32)[:, None]

        def advance(search: Distances) -> Distances:
            edge = bitmap.grow_flat(search.edge, _packed(shape)) & search.unreached
            moves = search.moves + 1
            planes = search.planes | jnp.where(moves >> digits & 1 != 0, edge, bitmap.EMPTY)
            return Distances(edge, search.unreached & ~edge, planes, moves)

        return _while(lambda search: going(search) & search.can_go_on, advance, self)

    @property
    def can_go_on(self) -> jax.Array:
        return _total(self.edge != 0) > 0

    def has_reached(self, cells: jax.Array) -> jax.Array:
        """Whether it has come to any of some packed cells, which lie `within`."""
        return _total(cells.ravel() & ~self.unreached != 0) > 0

    def of_cells(self, shape: Shape) -> jax.Array:
        """int32[H, W]: the moves to each cell, or 0 for one that was not reached."""
        return bitmap.union(
            bitmap.unpack(plane.reshape(_packed(shape)), shape[1]).astype(jnp.int32) << digit
            for digit, plane in enumerate(self.planes)
        )


def flood(seeds: jax.Array, free: jax.Array) -> jax.Array:
    """The free cells that can be driven to from any seed."""
    return spread_until(seeds & free, free, goals=free ^ free).reached


def _packed(shape: Shape) -> Shape:
    return shape[0], bitmap.words(shape[1])


def _total(values: jax.Array) -> jax.Array:
    """The sum of a vector. On a CPU, a product is several times as fast as `sum` or `any`."""
    return jnp.float32(values) @ np.ones(len(values), np.float32)


def _while(
    going: Callable[[Carry], jax.Array], advance: Callable[[Carry], Carry], first: Carry
) -> Carry:
    """`lax.while_loop` for many short rounds. A GPU asks the host only after every few."""

    def if_going(_: Any, carry: Carry) -> Carry:
        kept = jax.tree.map(functools.partial(jnp.where, going(carry)), advance(carry), carry)
        return lax.optimization_barrier(kept)

    def several(carry: Carry) -> Carry:
        return lax.fori_loop(0, _ROUNDS_UNASKED, if_going, carry, unroll=True)

    return lax.while_loop(
        going, lambda x: lax.platform_dependent(x, cuda=several, default=advance), first
    )
