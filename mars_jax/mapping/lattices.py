"""MARVEL's layout, which has a node every few cells from where the exploration began."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.contract import off_map
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Array, Shape
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import frontiers, lines, quadrants
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout, Nodes
from mars_jax.mapping.sight import REACH

# Frontiers count within this share of the sensor's range, so that a scan shows what is behind them.
_IN_SIGHT = 0.9


@dataclasses.dataclass(frozen=True)
class StartLattice(Layout):
    """A move goes up to two nodes along each axis, if the line there or the line back is clear."""

    spacing: ClassVar[int] = 10
    span: ClassVar[int] = 2
    slots: ClassVar[int] = (2 * span + 1) ** 2 - 1

    @property
    def points(self) -> Shape:
        return math.ceil(self.shape[0] / self.spacing), math.ceil(self.shape[1] / self.spacing)

    @property
    def count(self) -> int:
        return math.prod(self.points)

    @property
    def block(self) -> int:
        return max(2, math.ceil(_IN_SIGHT * self.reach / (REACH + 1)))

    @property
    def sight(self) -> int:
        return min(REACH, int(_IN_SIGHT * self.reach / self.block))

    @property
    def overhang(self) -> int:
        return self.spacing

    @property
    def longest_move(self) -> float:
        return math.sqrt(2) * self.span * self.spacing

    def admits(self, places: Array, origin: Array) -> Array:
        return ((places - origin) % self.spacing == 0).all(-1)

    def first_places(self, origin: jax.Array) -> jax.Array:
        points = np.indices(self.points, np.int32)[::-1].reshape(2, -1).T
        return origin % self.spacing + self.spacing * points

    def moves_from(
        self, nodes: Nodes, passable: jax.Array, places: jax.Array, corner: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        table = _slots(self.spacing, self.span)
        impassable = bitmap.complement(passable, self.shape[1])
        around = quadrants.cut(impassable, places - corner, self.span * self.spacing)
        barred = jnp.stack(list(map(quadrants.touch, around, table.lines)))
        there, back = stored(jnp.uint8(barred)).reshape(2, 2, -1, len(places)).swapaxes(0, 1)
        is_barred = (there & back).reshape(-1, len(places))[table.places].T != 0

        ends = places[:, None] // self.spacing + table.steps
        numbers = ends[..., 1] * self.points[1] + ends[..., 0]
        is_move = ~is_barred & ~off_map(ends, self.points) & nodes.known[numbers]
        spans = jnp.full(len(places), self.longest_move, jnp.float32)
        return jnp.where(is_move, numbers, -1), spans

    def blocks(self, known: KnownMap, size: jax.Array) -> jax.Array:
        return frontiers.by_neighbours(known, size, self.block)


class _Slots(NamedTuple):
    """The moves of a lattice, nearest first and then in reading order.

    Attributes:
        steps: int32[slots, 2], in nodes.
        lines: `quadrants.masks` of the line to each node of a quadrant, and then of those back.
        places: int32[slots], each move's place among the halves, those nodes, and up or down.
    """

    steps: np.ndarray
    lines: np.ndarray
    places: np.ndarray


@functools.cache
def _slots(spacing: int, span: int) -> _Slots:
    side = span * spacing + 1
    on_line = np.zeros((2, span + 1, span + 1, side, side), bool)
    for row, column in np.ndindex(span + 1, span + 1):
        dx, dy = np.array(spacing * column), np.array(spacing * row)
        x, y = lines.offsets(dx, dy, np.arange(dx + dy))
        on_line[0, row, column, y, x] = True
        on_line[1, row, column, dy - y, dx - x] = True
    listed = on_line.reshape(-1, side, side)

    steps = np.indices((2 * span + 1,) * 2, np.int32)[::-1].reshape(2, -1).T - span
    steps = steps[np.square(steps).sum(1).argsort(kind="stable")[1:]]
    right, down = steps.T
    index = right >= 0, abs(down), abs(right), down >= 0
    places = np.ravel_multi_index(index, (2, span + 1, span + 1, 2)).astype(np.int32)
    return _Slots(steps, quadrants.masks(listed, listed), places)
