"""Choosing a cell for each tile's node, so that no doorway is lost between the nodes.

A lane is a straight way through a narrow place, drawn out into the tiles on both sides. Nodes go on
lanes where there are any, and so see each other through the doorway.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape, morphology

_TIGHT = 3
_AXES = (1, 0), (0, 1), (1, 1), (1, -1)
_ACROSS = 1, 0, 3, 2  # For each of those, the one at right angles.
_WAYS = (*_AXES, *((-dx, -dy) for dx, dy in _AXES))


@dataclasses.dataclass(frozen=True)
class Placer:
    """A placer chooses the cell of each tile's node.

    `spacing` is a tile's side, and `radius` the rover's, in cells.
    """

    spacing: int
    radius: int

    @property
    def influence(self) -> int:
        """How far outside a tile a passable cell can matter to its node."""
        return max(self._narrow, self._through) + self.spacing

    def choose(
        self, passable: jax.Array, first: jax.Array, tiles: Shape
    ) -> tuple[jax.Array, jax.Array]:
        """Choose int32[rows, columns, 2] cells, and bool[rows, columns] tiles that have one.

        Args:
            first: int32[2], the column and the row of the top left tile.
        """
        side = self.spacing
        margin = self.influence
        height, width = (side * count for count in tiles)
        window = bitmap.crop(
            passable, side * first - margin, (height + 2 * margin, width + 2 * margin)
        )
        rank = jnp.zeros((height, width), jnp.int32)
        for number, cells in enumerate(self._preferences(window), 1):
            inner = bitmap.unpack(cells, width + margin)[margin:-margin, margin:]
            rank = jnp.where(inner, number, rank)

        # Within a rank, the cell nearest to the tile's middle wins.
        y, x = np.indices((side, side))
        order = np.argsort(-np.hypot(2 * x - side + 1, 2 * y - side + 1).ravel(), kind="stable")
        centrality = np.argsort(order).reshape(side, side).astype(np.int32)
        scores = rank * side**2 + np.tile(centrality, (1, tiles[1]))[np.arange(height) % side]
        best = scores.reshape(tiles[0], side, width).max(1).reshape(*tiles, side).max(2)

        within = np.stack([order % side, order // side], 1).astype(np.int32)
        corners = side * (first + np.indices(tiles, np.int32)[::-1].transpose(1, 2, 0))
        return corners + jnp.asarray(within)[best % side**2], best >= side**2

    @property
    def _narrow(self) -> int:
        """A place is narrow if the way is barred within so many cells on both sides."""
        return max(_TIGHT, self.spacing // 2)

    @property
    def _through(self) -> int:
        """A lane is open for at least so many cells before and after its narrow place."""
        return self.radius + 2

    def _preferences(self, passable: jax.Array) -> list[jax.Array]:
        """List sets of packed cells, from the least wanted to the most."""
        open_ahead = _open_for(passable, self._through)
        necks = _necks(passable, _open_for(passable, self._narrow), open_ahead)
        tight = _necks(passable, _open_for(passable, _TIGHT), open_ahead)
        lanes = _drawn_out(necks * 2, passable, self.spacing)
        straight, slanting = (
            bitmap.union(lanes[axis] | lanes[axis + len(_AXES)] for axis in axes)
            for axes in ((0, 1), (2, 3))
        )
        roomy = morphology.erode_by_disc(passable, max(1, self.spacing // 4))
        inner = morphology.erode_by_disc(passable, 1)
        return [
            passable,
            roomy,
            slanting,
            straight,
            bitmap.union(necks),
            bitmap.union(necks) & inner,
            bitmap.union(tight),
            bitmap.union(tight) & inner,
        ]


def _necks(
    passable: jax.Array, open_sideways: list[jax.Array], open_ahead: list[jax.Array]
) -> list[jax.Array]:
    """Find for each axis the cells that are open both ways along it, and barred both across it."""
    back = len(_AXES)
    return [
        passable
        & open_ahead[axis]
        & open_ahead[axis + back]
        & ~(open_sideways[across] | open_sideways[across + back])
        for axis, across in enumerate(_ACROSS)
    ]


def _open_for(passable: jax.Array, cells: int) -> list[jax.Array]:
    """Find for each way the cells from which so many more are passable in a straight line."""

    def one_more(_: int, each: list[jax.Array]) -> list[jax.Array]:
        return [passable & bitmap.shifted(x, *way) for x, way in zip(each, _WAYS, strict=True)]

    return lax.fori_loop(0, cells, one_more, [passable] * len(_WAYS))


def _drawn_out(seeds: list[jax.Array], passable: jax.Array, cells: int) -> list[jax.Array]:
    """Extend each way's seeds over up to so many passable cells straight on from them."""

    def further(x: jax.Array, way: tuple[int, int]) -> jax.Array:
        return x | passable & bitmap.shifted(x, *way)

    return lax.fori_loop(0, cells, lambda _, each: list(map(further, each, _WAYS)), seeds)
