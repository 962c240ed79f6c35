"""A live map as the explorer reads it: what is floor, and where the robot has room."""

import dataclasses
import functools
import zlib
from typing import Self

import numpy as np

from mars_jax.mapping.layouts import Tiles
from mars_jax.robots import cells
from mars_jax.robots.occupancy import UNKNOWN, Frame, OccupancyGrid, Point
from mars_jax.robots.settings import Settings

MAX_SIDE = 4096

GAP_M = 0.3
"""Unknown ground that is narrower counts as floor. That closes the streaks between beams."""

VENTURE_M = 0.6
"""How far past the floor the robot may go into unknown ground."""

# A robot that has less room than this cannot move.
_LEAST_ROOM_M2 = 0.1
# However large the cells are, a frontier lies so many into the unknown.
_LEAST_VENTURE = 2
# The margin has so many cells more than the robot can venture, so that no search leaves it.
_SPARE_CELLS = 3


@dataclasses.dataclass(frozen=True)
class Ground:
    """The known part of a map with a margin, in layers of bool[H, W]. Fine cells are merged.

    Attributes:
        tiles: the graph's layout, which has the robot's lengths in cells.
        mapped, walls: the cells that the map shows as free and as occupied.
        trail: int[n, 2], the cells that the robot has been on.
        digest: a number that changes with the map.
    """

    frame: Frame
    tiles: Tiles
    mapped: np.ndarray
    walls: np.ndarray
    trail: np.ndarray
    digest: int

    @classmethod
    def of(
        cls, grid: OccupancyGrid, settings: Settings, position: Point, visited: np.ndarray
    ) -> Self:
        """Read a grid, for a robot that has been at float[n, 2] points."""
        tiles = settings.tiles(grid.resolution)
        known_low, known_high = _bounds(grid.values != UNKNOWN)
        values = grid.values[known_low[1] : known_high[1], known_low[0] : known_high[0]]
        corners = [grid.frame.cell_of(position), *([known_low, known_high] if values.size else [])]

        merging = settings.merging(grid.resolution)
        margin = int((VENTURE_M + settings.radius_m) / grid.resolution) + _SPARE_CELLS * merging
        low = np.min(corners, 0) - margin
        low -= (low + grid.frame.offset) % merging
        size = (np.max(corners, 0) + margin - low) // merging + 1
        _check_size(size, merging * grid.resolution)

        def merged(layer: np.ndarray) -> np.ndarray:
            return _merged(layer, known_low - low, merging, size)

        walls = merged(values >= round(100 * settings.occupied_thresh, 4))
        free = merged((values >= 0) & (values <= round(100 * settings.free_thresh, 4)))
        frame = grid.frame.moved(low)._replace(resolution=merging * grid.resolution)
        trail = frame.cell_of(np.vstack([visited, position]))
        return cls(
            frame=frame,
            tiles=tiles,
            mapped=free & ~walls,
            walls=walls,
            trail=trail[cells.are_within(trail, walls.shape)],
            digest=zlib.crc32(np.ascontiguousarray(values).data),
        )

    def in_cells(self, metres: float) -> float:
        return round(metres / self.frame.resolution, 4)

    def around(self, places: np.ndarray, radius: float) -> np.ndarray:
        """The bool[H, W] cells within so many cells of any of int[n, 2] places."""
        return cells.dilated(cells.marked(places, self.walls.shape), radius)

    def area_m2(self, layer: np.ndarray) -> float:
        return int(np.count_nonzero(layer)) * self.frame.resolution**2

    @property
    def least_clearance(self) -> float:
        """The cells that a path keeps from the middle of any wall's cell."""
        return self.tiles.radius - 0.5

    @functools.cached_property
    def stood_on(self) -> np.ndarray:
        """The cells that have been under the robot."""
        return self.around(self.trail, self.least_clearance)

    @functools.cached_property
    def floor(self) -> np.ndarray:
        """The cells that are mapped or were stood on, and the gaps between them."""
        half_gap = self.in_cells(GAP_M / 2)
        far_off = ~cells.dilated(self.mapped | self.stood_on, half_gap)
        return ~(cells.dilated(far_off, half_gap) | self.walls)

    @functools.cached_property
    def safe(self) -> np.ndarray:
        """The cells on which the whole robot is on the floor."""
        return ~cells.dilated(~self.floor, self.tiles.radius)

    @functools.cached_property
    def drivable(self) -> np.ndarray:
        """The cells that a path may cross."""
        too_near = cells.dilated(self.walls, max(0, self.least_clearance - 1e-3))
        return cells.spread(self.floor, ~too_near, max(self.in_cells(VENTURE_M), _LEAST_VENTURE))

    @functools.cached_property
    def roomy(self) -> np.ndarray:
        """The cells with half a cell more room than a path needs.

        The robot explores only these. So it can still leave by a way that noise has narrowed.
        """
        return ~cells.dilated(self.walls, self.tiles.radius)

    @functools.cached_property
    def regions(self) -> np.ndarray:
        """Number the regions that are roomy and drivable, as int32[H, W] with 0 elsewhere."""
        return cells.regions(self.drivable & self.roomy, _LEAST_ROOM_M2 / self.frame.resolution**2)

    def explorable(self, start: np.ndarray) -> np.ndarray:
        """The cells of the regions that the robot has entered, or else of those beside it.

        Args:
            start: int[2], a drivable cell.
        """
        entered = cells.at(self.regions, self.trail)
        if not entered.any():
            place = cells.marked(start[None], self.walls.shape)
            entered = self.regions[cells.spread(place, self.drivable, self.in_cells(VENTURE_M))]
        is_entered = np.bincount(entered, minlength=self.regions.max() + 1) > 0
        is_entered[0] = False
        return is_entered.take(self.regions)

    def are_in_sight(self, eyes: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Whether no wall is known between int[n, 2] eyes and their places, as bool[n]."""
        return cells.are_in_sight(self._opaque, eyes, places)

    @functools.cached_property
    def _opaque(self) -> np.ndarray:
        """The walls, thickened so that sight does not slip between their cells."""
        return cells.dilated(self.walls, 1)


def _bounds(layer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the int[2] corners of the box round the set cells. The second lies just outside it."""
    columns = np.flatnonzero(layer.any(0))
    rows = np.flatnonzero(layer.any(1))
    if not len(rows):
        return np.zeros(2, int), np.zeros(2, int)
    return np.array([columns[0], rows[0]]), np.array([columns[-1], rows[-1]]) + 1


def _merged(layer: np.ndarray, corner: np.ndarray, merging: int, size: np.ndarray) -> np.ndarray:
    """Put a layer's corner at an int[2] cell, and set each square of cells in which any is set."""
    whole = np.zeros(merging * size[::-1], bool)
    left, top = corner
    whole[top : top + layer.shape[0], left : left + layer.shape[1]] = layer
    parts = (whole[y::merging, x::merging] for y, x in np.ndindex(merging, merging))
    return functools.reduce(np.logical_or, parts)


def _check_size(size: np.ndarray, cell_m: float) -> None:
    if size.max() > MAX_SIDE:
        raise ValueError(
            f"the robot and the known part of the map span {size.max() * cell_m:.0f} m, "
            f"and the most is {MAX_SIDE:,} cells of {cell_m:g} m; give a map with larger cells"
        )
