"""A long-range LIDAR, whose rays are lines of cells.

Every line reaches a cell at the same step, |x| + |y|, and the lines through a cell are neighbours.
So a cell is seen if, among that range of lines, the one that goes furthest gets past that step.
"""

import dataclasses
import functools
import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from mars_jax.core.sensor import Sensor
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import lines
from mars_jax.mapping.poses import Poses, bearings, in_view


@dataclasses.dataclass(frozen=True)
class Scanner(Sensor):
    """Each line of a scan shows its free cells, and up to `depth` cells of the wall it meets.

    Attributes:
        rays: so many lines at even angles, each to the rounded point `reach` cells away. With None,
            there are enough to leave no gap within that distance.
        field_of_view: in degrees. Only the lines within half of it of the heading go out.
    """

    reach: int
    rays: int | None = None
    depth: int = 1
    field_of_view: float = 360

    local: ClassVar[bool] = True

    def scan(
        self, obstacles: jax.Array, poses: Poses, scans: jax.Array, shape: Shape, size: jax.Array
    ) -> jax.Array:
        """The packed cells in sight from any pose that bool[R] `scans`, on a map of this `size`."""

        def from_one(rover: tuple[Poses, jax.Array]) -> jax.Array:
            (position, heading), is_on = rover
            return jnp.where(is_on, self(obstacles, position, shape, heading), bitmap.EMPTY)

        return bitmap.union(lax.map(from_one, (poses, scans))) & ~bitmap.padding(size, shape)

    def __call__(
        self, obstacles: jax.Array, position: jax.Array, shape: Shape, heading: ArrayLike = 0
    ) -> jax.Array:
        tables = _tables(self)
        side = 2 * self.reach + 1
        corner = position - self.reach
        walls = stored(bitmap.crop(obstacles, corner, (side, side)))
        stops = self._stops(walls, tables)
        if self.field_of_view < 360:  # The other lines show only the rover's own cell.
            is_cast = in_view(bearings(_line_ends(self).T), heading, self.field_of_view)
            stops = jnp.where(is_cast, stops, 1)
        stops = stored(stops)

        # Row k has the furthest stop of each 2ᵏ neighbouring lines.
        furthest = [stops]
        for level in range(len(stops).bit_length() - 1):
            furthest.append(stored(jnp.maximum(furthest[-1], jnp.roll(furthest[-1], -(2**level)))))
        table = stored(jnp.concatenate(furthest))
        reached = jnp.maximum(_take(table, tables.first_half), _take(table, tables.second_half))
        seen = stored(bitmap.pack(stored(reached > tables.steps)))
        if self.rays is None:  # Lines that graze a wall would show only some cells of its face.
            in_range = bitmap.pack_on_host(tables.steps < len(tables.addresses))
            seen = stored(seen | bitmap.grow(seen & ~walls) & walls & in_range)
        return bitmap.place(seen, corner, shape)

    def _stops(self, walls: jax.Array, tables: "_Tables") -> jax.Array:
        """How many of its cells each line shows, as int32[lines]."""
        longest, count = tables.addresses.shape
        steps = np.arange(longest, dtype=np.int32)[:, None]
        is_wall = stored(jnp.uint8(bitmap.get_at(walls, tables.addresses)))
        first_wall = stored(jnp.where(is_wall, steps, longest).min(0))
        if self.depth == 1:
            return jnp.minimum(first_wall + 1, tables.lengths)
        deeper = np.arange(self.depth, dtype=np.int32)[:, None]
        places = jnp.minimum(first_wall + deeper, longest - 1) * count + np.arange(count)
        in_wall = _take(is_wall.ravel(), places)
        thickness = jnp.where(in_wall, self.depth, deeper).min(0)
        return jnp.minimum(first_wall + thickness, tables.lengths)


class _Tables(NamedTuple):
    """The tables of a scanner, for a window centred on the rover.

    The lines are in the order of their angles.

    Attributes:
        addresses: int32[steps, lines], of each line's cells in the packed window.
        lengths: int32[lines].
        steps: int32[side, side], the step at which lines reach each cell.
        first_half: int32[side, side]. This entry of the table of furthest stops and that of
            `second_half` together span the lines through the cell.
    """

    addresses: np.ndarray
    lengths: np.ndarray
    steps: np.ndarray
    first_half: np.ndarray
    second_half: np.ndarray


@functools.lru_cache(maxsize=16)
def _tables(scanner: Scanner) -> _Tables:
    reach = scanner.reach
    side = 2 * reach + 1
    dx, dy = _line_ends(scanner)
    count = len(dx)
    steps = np.arange((abs(dx) + abs(dy)).max(), dtype=np.int32)[:, None]
    x, y = lines.offsets(dx, dy, steps)
    on_line = steps < abs(dx) + abs(dy)
    if scanner.rays is None:
        on_line &= x**2 + y**2 <= reach**2
    cells = np.where(on_line, (y + reach) * side + x + reach, reach * side + reach)

    # Counted from any one line through a cell, the others lie a little before or after it.
    visited = cells[on_line]
    line = np.broadcast_to(np.arange(count), cells.shape)[on_line]
    anchor = np.zeros(side * side, int)
    anchor[visited] = line
    turn = (line - anchor[visited] + count // 2) % count - count // 2
    before = np.zeros_like(anchor)
    after = np.zeros_like(anchor)
    np.minimum.at(before, visited, turn)
    np.maximum.at(after, visited, turn)
    level = np.log2(after - before + 1).astype(int)

    arrival = np.full(side * side, len(steps))  # No line gets past this, so a gap is never seen.
    arrival[visited] = np.broadcast_to(steps, cells.shape)[on_line]

    def as_window(values: np.ndarray) -> np.ndarray:
        return values.reshape(side, side).astype(np.int32)

    return _Tables(
        addresses=bitmap.address(cells % side, cells // side, side).astype(np.int32),
        lengths=on_line.sum(0, dtype=np.int32),
        steps=as_window(arrival),
        first_half=as_window(level * count + (anchor + before) % count),
        second_half=as_window(level * count + (anchor + after + 1 - 2**level) % count),
    )


def _line_ends(scanner: Scanner) -> np.ndarray:
    """Find the int32[2, lines] offsets at which the lines end."""
    if scanner.rays is None:
        # Lines to every cell of a diamond pass through every cell inside it.
        radius = math.ceil(math.sqrt(2) * scanner.reach) + 1
        x = np.arange(-radius, radius + 1)
        ends = np.concatenate([[x, radius - abs(x)], [x, abs(x) - radius]], 1)
    else:
        angles = 2 * np.pi * np.arange(scanner.rays) / scanner.rays
        ends = np.rint(scanner.reach * np.array([np.cos(angles), np.sin(angles)]))
    dx, dy = np.unique(ends.astype(np.int32), axis=1)
    return np.stack([dx, dy])[:, np.argsort(np.arctan2(dy, dx))]


def _take(values: jax.Array, places: jax.Array | np.ndarray) -> jax.Array:
    return values.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
