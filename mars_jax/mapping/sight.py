"""Which blocks are in sight from a place."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels.fusion import stored, take
from mars_jax.mapping import lines, quadrants
from mars_jax.mapping.poses import HEADINGS

REACH = 17
"""Blocks are in sight up to half a block further than this, unless a shorter reach is given."""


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
    def of(cls, blocking: jax.Array, places: jax.Array, reach: int = REACH) -> "Sight":
        """A block is in sight if none of the packed `blocking` ones lies on the line to it."""
        tables = _tables(reach)
        around = quadrants.cut(blocking, places, reach)
        halves = zip(around, tables.lines, tables.targets, strict=True)
        seen = [
            jnp.dot(
                np.float32(targets), jnp.float32(~quadrants.touch(rows, masks)), precision="highest"
            )
            for rows, masks, targets in halves
        ]
        # The place's own row counts as below.
        return cls(places, jnp.uint32(jnp.stack(seen)).at[:, 0, : len(places)].set(0))

    @property
    def reach(self) -> int:
        return self.seen.shape[1] - 1

    def count(self, wanted: jax.Array) -> jax.Array:
        """How many of the packed blocks are in sight, as int32[n]."""
        hits = lax.population_count(self.seen & quadrants.cut(wanted, self.places, self.reach))
        return hits.reshape(-1, len(self.places)).sum(0, dtype=jnp.int32)

    def count_by_bearing(self, wanted: jax.Array) -> jax.Array:
        """Count as `count` does, for the nearest of the 36 headings to each (uint8[n, 36])."""
        tables = _tables(self.reach)
        found = stored(self.seen & quadrants.cut(wanted, self.places, self.reach))
        counts = sum(
            lax.population_count(found[:, row, None] & tables.sectors[:, row, :, None])
            for row in range(self.reach + 1)
        )
        by_quadrant = stored(jnp.uint8(counts)).reshape(-1, len(self.places))
        return jnp.zeros_like(by_quadrant[:HEADINGS]).at[tables.headings].add(by_quadrant).T

    def shows(self, targets: jax.Array) -> jax.Array:
        """Whether each of int32[m, 2] blocks is in sight from each place, as bool[n, m]."""
        count = len(self.places)
        dx, dy = stored(targets.T)[:, None] - stored(self.places.T)[..., None]
        row = (dx >= 0) * (self.reach + 1) + jnp.minimum(abs(dy), self.reach)
        column = np.arange(count, dtype=np.int32)[:, None] + count * (dy >= 0)
        words = stored(take(stored(self.seen).ravel(), stored(row * 2 * count + column)))
        bit = jnp.uint32(jnp.where(dx >= 0, dx, self.reach + dx))
        return stored((abs(dy) <= self.reach) & (words >> bit & 1 != 0))


class _Tables(NamedTuple):
    """The tables for sight, whose targets are the blocks of a quadrant that lie within reach.

    Attributes:
        lines: uint32[2, side, targets]. For each half and each row, the blocks on the way.
        targets: the same for the targets themselves. The place's own column counts as right.
        sectors: uint32[2, side, 10], the blocks that are nearest to each of a quadrant's headings.
        headings: int32[2 × 10 × 2], the heading of each half, sector, and way up or down.
    """

    lines: np.ndarray
    targets: np.ndarray
    sectors: np.ndarray
    headings: np.ndarray


@functools.cache
def _tables(reach: int) -> _Tables:
    side = reach + 1
    cells = np.indices((side, side))
    offsets = np.argwhere(np.hypot(*cells) < reach + 0.5)
    on_line, is_target = np.zeros((2, len(offsets), side, side), bool)
    for number, (y, x) in enumerate(offsets):
        columns, rows = lines.offsets(np.array(x), np.array(y), np.arange(1, x + y))
        on_line[number, rows, columns] = True
        is_target[number, y, x] = True

    sectors = np.arange(HEADINGS // 4 + 1)
    in_sector = np.rint(np.arctan2(*cells) / (2 * np.pi) * HEADINGS) == sectors[:, None, None]
    left = HEADINGS // 2 + np.outer(sectors, [1, -1])
    right = np.outer(sectors, [-1, 1])

    off_axis = np.arange(side) > 0
    return _Tables(
        lines=quadrants.masks(on_line, on_line),
        targets=quadrants.masks(is_target & off_axis, is_target),
        sectors=quadrants.masks(in_sector, in_sector),
        headings=np.ravel([left, right]).astype(np.int32) % HEADINGS,
    )
