"""Choosing a cell for each tile's node, so that no doorway is lost between the nodes.

A lane is a straight way through a narrow place, drawn out into the tiles on both sides. Nodes go on
lanes where there are any, and so see each other through the doorway.
"""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape, morphology
from mars_jax.kernels.bitmap.flat import Flat
from mars_jax.kernels.fusion import stored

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

    @property
    def preferred(self) -> np.ndarray:
        """The int32[n, 2] cells of a tile, from the least wanted to that nearest its middle."""
        y, x = np.indices((self.spacing, self.spacing), np.int32).reshape(2, -1)
        off_middle = np.hypot(2 * x - self.spacing + 1, 2 * y - self.spacing + 1)
        return np.stack([x, y], 1)[np.argsort(-off_middle, kind="stable")]

    def corners(self, tiles: Shape) -> np.ndarray:
        """The int32[n, 2] top left cells of some rows and columns of tiles."""
        return self.spacing * np.indices(tiles, np.int32)[::-1].reshape(2, -1).T

    def choose(
        self, passable: jax.Array, corner: jax.Array, tiles: Shape
    ) -> tuple[jax.Array, jax.Array]:
        """Choose int32[n, 2] cells for some rows and columns of tiles, and say which have one.

        Args:
            corner: int32[2], the top left cell of the first tile.
        """
        side = self.spacing
        margin = self.influence
        height, width = (side * count for count in tiles)
        window = stored(
            bitmap.crop(passable, corner - margin, (height + 2 * margin, width + 2 * margin))
        )

        # With the columns first, a CPU unpacks whole rows of vectors.
        wanted = stored(jnp.stack(self._preferences(window)).swapaxes(1, 2)[..., margin:-margin])
        shifts = np.arange(bitmap.WORD, dtype=np.uint32)[:, None]
        rank = jnp.uint8(0)
        for number, cells in enumerate(wanted, 1):
            rank = jnp.where(cells[:, None] >> shifts & 1 != 0, np.uint8(number), rank)
        rank = stored(rank).reshape(-1, height)[margin : margin + width]

        # Within a rank, the cell nearest to the tile's middle wins.
        centrality = np.empty((side, side), np.int32)
        centrality[*self.preferred.T] = np.arange(side**2)
        scores = jnp.int32(rank).reshape(-1, side, height) * side**2 + np.tile(centrality, tiles[0])
        of_rows = stored(functools.reduce(jnp.maximum, [scores[:, x] for x in range(side)]))
        best = stored(of_rows.reshape(tiles[1], tiles[0], side).max(2).T.ravel())
        within = jnp.asarray(self.preferred)[best % side**2]
        return corner + self.corners(tiles) + within, best >= side**2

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
        flat = Flat(passable.shape)
        cells = passable.ravel()
        open_for = _open_for(flat, cells, {self._through, self._narrow, _TIGHT})
        necks = _necks(cells, open_for[self._narrow], open_for[self._through])
        tight = _necks(cells, open_for[_TIGHT], open_for[self._through])
        lanes = _drawn_out(flat, necks * 2, cells, self.spacing)
        straight, slanting = (
            bitmap.union(lanes[axis] | lanes[axis + len(_AXES)] for axis in axes)
            for axes in ((0, 1), (2, 3))
        )
        roomy = morphology.erode_by_disc(passable, max(1, self.spacing // 4)).ravel()
        inner = morphology.erode_by_disc(passable, 1).ravel()
        ranked = [
            cells,
            roomy,
            slanting,
            straight,
            bitmap.union(necks),
            bitmap.union(necks) & inner,
            bitmap.union(tight),
            bitmap.union(tight) & inner,
        ]
        return [stored(each).reshape(passable.shape) for each in ranked]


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


def _open_for(flat: Flat, passable: jax.Array, lengths: set[int]) -> dict[int, list[jax.Array]]:
    """Find for each length and way the cells from which so many more are passable in a line."""

    def one_more(_: int, each: list[jax.Array]) -> list[jax.Array]:
        return [passable & flat.shifted(x, *way) for x, way in zip(each, _WAYS, strict=True)]

    found = {0: [passable] * len(_WAYS)}
    for shorter, length in itertools.pairwise([0, *sorted(lengths)]):
        found[length] = lax.fori_loop(shorter, length, one_more, found[shorter])
    return found


def _drawn_out(
    flat: Flat, seeds: list[jax.Array], passable: jax.Array, cells: int
) -> list[jax.Array]:
    """Extend each way's seeds over up to so many passable cells straight on from them."""

    def further(x: jax.Array, way: tuple[int, int]) -> jax.Array:
        return x | passable & flat.shifted(x, *way)

    return lax.fori_loop(0, cells, lambda _, each: list(map(further, each, _WAYS)), seeds)
