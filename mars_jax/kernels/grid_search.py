"""Breadth-first search over packed maps. Each round grows the cells reached by one move."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.bitmap import Array

Carry = TypeVar("Carry")

_ROUNDS_UNASKED = 8
# Whether a flood has ended is asked so many times as it crosses a map. A GPU waits each time.
_ASKED_A_SIDE = 8


def spread(seeds: jax.Array, within: Array, moves: int) -> jax.Array:
    """The cells up to so many moves from a seed, over cells `within`. Maps may be stacked."""
    allowed = jnp.broadcast_to(within, seeds.shape).ravel()

    def one_more(_: int, words: jax.Array) -> jax.Array:
        return bitmap.grow_flat(words, seeds.shape) & allowed

    return lax.fori_loop(0, moves, one_more, seeds.ravel()).reshape(seeds.shape)


class Wave(NamedTuple):
    """A search, which can be continued.

    Attributes:
        reached: the packed cells.
        rounds: how many it has made. The first only sets the seeds, and each other is a move.
        goes_on: it has reached no goal, and may yet reach more cells.
        planes: None, or each cell's distance as binary digits: uint32[digits, H × words]. In that
            form a round touches only words.
    """

    reached: jax.Array
    rounds: jax.Array
    goes_on: jax.Array
    planes: Any = None

    @classmethod
    def keeping_distances(cls, seeds: jax.Array) -> "Wave":
        """Begin a search from some packed cells, after which `distances` can be read."""
        digits = (seeds.size * bitmap.WORD).bit_length()
        planes = jnp.broadcast_to((seeds ^ seeds).ravel(), (digits, seeds.size))
        return cls(seeds, jnp.int32(1), jnp.bool_(True), planes)

    @property
    def moves(self) -> jax.Array:
        return self.rounds - 1

    def distances(self, width: int) -> jax.Array:
        """Give the int32[H, width] moves to each cell, or 0 for one that was not reached."""
        return bitmap.union(
            bitmap.unpack(plane.reshape(self.reached.shape), width).astype(jnp.int32) << digit
            for digit, plane in enumerate(self.planes)
        )

    def spread(
        self,
        within: jax.Array,
        goals: jax.Array | None = None,
        most_moves: ArrayLike | None = None,
        seeds: Mapping[int, jax.Array] | None = None,
        torus_width: int | None = None,
    ) -> "Wave":
        """Go on over cells `within`, until a goal is reached or nothing more can be.

        Args:
            most_moves: counted from the search's beginning.
            seeds: cells that join in, by the round in which they do.
            torus_width: the map's width, if its opposite edges are joined.
        """
        shape = self.reached.shape
        joining = {at: cells.ravel() for at, cells in (seeds or {}).items()}
        allowed = within.ravel()
        wanted = bitmap.EMPTY if goals is None else goals.ravel()

        def advance(wave: Wave) -> Wave:
            reached, rounds, _, planes = wave
            grown = bitmap.grow_flat(reached, shape)
            if torus_width:
                grown |= bitmap.across_edges(reached.reshape(shape), torus_width).ravel()
            grown &= allowed
            for at, cells in joining.items():
                grown |= jnp.where(rounds == at, cells, bitmap.EMPTY)
            if planes is not None:
                digits = np.arange(len(planes), dtype=np.int32)[:, None]
                planes |= jnp.where(rounds >> digits & 1 != 0, grown & ~reached, bitmap.EMPTY)
            # One sum answers both questions: an arrival outweighs all the words that changed.
            news = jnp.where(grown & wanted != 0, np.float32(-2 * len(grown)), grown != reached)
            goes_on = _total(news) + (rounds < max(joining, default=0)) > 0
            return Wave(grown, rounds + 1, goes_on, planes)

        def is_unfinished(wave: Wave) -> jax.Array:
            return wave.goes_on if most_moves is None else wave.goes_on & (wave.moves < most_moves)

        first = self._replace(reached=self.reached.ravel(), goes_on=jnp.bool_(True))
        last = _while(is_unfinished, advance, batching.vary_with(allowed[0], first))
        return last._replace(reached=last.reached.reshape(shape))


def spread_until(
    seeds: jax.Array,
    within: jax.Array,
    goals: jax.Array | None,
    most_moves: int | None = None,
    late_seeds: Mapping[int, jax.Array] | None = None,
    torus_width: int | None = None,
) -> Wave:
    """Search from the seeds, as `Wave.spread` does. `late_seeds` join in after so many moves."""
    blank = Wave(seeds ^ seeds, jnp.int32(0), jnp.bool_(True))
    return blank.spread(within, goals, most_moves, {0: seeds, **(late_seeds or {})}, torus_width)


def flood(seeds: jax.Array, free: jax.Array) -> jax.Array:
    """The free cells that can be driven to from any seed."""
    moves = max(_ROUNDS_UNASKED, len(free) // _ASKED_A_SIDE)

    def go_on(carry: tuple) -> tuple:
        reached, _ = carry
        further = spread(reached, free, moves)
        return further, bitmap.count(further ^ reached) > 0

    first = batching.vary_with(free[0, 0], (seeds & free, jnp.bool_(True)))
    reached, _ = lax.while_loop(lambda carry: carry[1], go_on, first)
    return reached


def _total(values: jax.Array) -> jax.Array:
    """The sum of a vector. On a CPU, a product is several times as fast as `sum` or `any`."""
    return jnp.dot(values, np.ones(len(values), np.float32), precision="highest")


def _while(
    going: Callable[[Carry], jax.Array], advance: Callable[[Carry], Carry], first: Carry
) -> Carry:
    """Do as `lax.while_loop`, for many short rounds. A GPU asks the host only after every few."""

    def if_going(_: Any, carry: Carry) -> Carry:
        kept = jax.tree.map(functools.partial(jnp.where, going(carry)), advance(carry), carry)
        return lax.optimization_barrier(kept)

    def several(carry: Carry) -> Carry:
        return lax.fori_loop(0, _ROUNDS_UNASKED, if_going, carry, unroll=True)

    return lax.while_loop(
        going, lambda x: lax.platform_dependent(x, cuda=several, default=advance), first
    )
