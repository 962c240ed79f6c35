"""Which blocks are in sight from a place."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels.fusion import stored
from mars_jax.mapping import lines, quadrants

REACH = 17
"""Blocks are in sight up to half a block further than this."""

_SIDE = REACH + 1


@dataclasses.dataclass(frozen=True)
class Sight:
    """What is in sight from each of n blocks.

    Attributes:
        places: int32[n, 2].
        seen: uint32[2, side, 2n], the blocks in sight, laid out as by `quadrants.cut`.
    """

    places: jax.Array
    seen: jax.Array

    @classmethod
    def of(cls, blocking: jax.Array, places: jax.Array) -> "Sight":
        """A block is in sight if none of the packed `blocking` ones lies on the line to it."""
        tables = _tables()
        halves = zip(
            quadrants.cut(blocking, places, REACH), tables.lines, tables.targets, strict=True
        )
        seen = [
            jnp.dot(
                np.float32(targets), jnp.float32(~quadrants.touch(rows, masks)), precision="highest"
            )
            for rows, masks, targets in halves
        ]
        # The place's own row counts as below.
        return cls(places, jnp.uint32(jnp.stack(seen)).at[:, 0, : len(places)].set(0))

    def count(self, wanted: jax.Array) -> jax.Array:
        """How many of the packed blocks are in sight, as int32[n]."""
        hits = lax.population_count(self.seen & quadrants.cut(wanted, self.places, REACH))
        return hits.reshape(-1, len(self.places)).sum(0, dtype=jnp.int32)

    def shows(self, targets: jax.Array) -> jax.Array:
        """Whether each of int32[m, 2] blocks is in sight from each place, as bool[m, n]."""
        count = len(self.places)
        dx, dy = (targets[:, None] - self.places).transpose(2, 0, 1)
        column = np.arange(count, dtype=np.int32) + count * (dy >= 0)
        rows = stored(self.seen).at[jnp.int32(dx >= 0), abs(dy), column].get(mode="clip")
        bit = jnp.uint32(jnp.where(dx >= 0, dx, REACH + dx))
        return (abs(dy) <= REACH) & (rows >> bit & 1 != 0)


class _Tables(NamedTuple):
    """The tables for sight, whose targets are the blocks of a quadrant that lie within reach.

    Attributes:
        lines: uint32[2, side, targets]. For each half and each row, the blocks on the way.
        targets: the same for the targets themselves. The place's own column counts as right.
    """

    lines: np.ndarray
    targets: np.ndarray


@functools.cache
def _tables() -> _Tables:
    offsets = np.argwhere(np.hypot(*np.indices((_SIDE, _SIDE))) < REACH + 0.5)
    on_line, is_target = np.zeros((2, len(offsets), _SIDE, _SIDE), bool)
    for number, (y, x) in enumerate(offsets):
        columns, rows = lines.offsets(np.array(x), np.array(y), np.arange(1, x + y))
        on_line[number, rows, columns] = True
        is_target[number, y, x] = True

    off_axis = np.arange(_SIDE) > 0
    return _Tables(
        quadrants.masks(on_line, on_line), quadrants.masks(is_target & off_axis, is_target)
    )
