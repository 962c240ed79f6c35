"""What is left to see on a live map, and from where it is worth looking."""

import dataclasses
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from mars_jax.mapping import sight
from mars_jax.mapping.poses import in_view
from mars_jax.robots import cells
from mars_jax.robots.ground import Ground

# Unknown ground that is narrower than the wide gap counts as seen. But if that leaves no frontier
# and too much of the ground unmapped, the narrow gap takes its place.
_WIDE_GAP_M = 0.45
_NARROW_GAP_M = 0.15
_LEAST_GAP_CELLS = 2
_MOST_IN_GAPS = 0.01
# A SLAM that has left so much unknown after close looks will not fill the gaps either.
_MOST_IN_VAIN_M2 = 15
# Unknown ground is a speck if what lies past the gap is less than this share of the gap's square.
_SPECK = 0.3

# A close look is from up to so far past a frontier, and retires those within its reach.
_LOOK_DEPTH_M = 0.35
_LOOK_REACH_M = 0.6
# A node is worth a visit if its distance to a frontier is at most this share of the trail's.
_NEARER = 0.5
_TRAIL_POINTS_TRIED = 4


@dataclasses.dataclass(frozen=True)
class Frontiers:
    """Frontiers are cells a little way into the unknown, where the robot has room.

    Attributes:
        places: int[n, 2], one cell for each of the graph's blocks that has any.
        depth: how many cells they lie from the mapped floor.
        unknown: bool[H, W], the ground that lies as deep or deeper, without its specks.
    """

    ground: Ground
    places: np.ndarray
    depth: float
    unknown: np.ndarray

    @classmethod
    def of(cls, ground: Ground, explorable: np.ndarray, close_looks: np.ndarray) -> Self:
        """Find those on bool[H, W] ground that none of int[n, 2] close looks has retired."""
        looked_from = cells.marked(close_looks, explorable.shape)
        counted = explorable & ~cells.spread(looked_from, ground.drivable, _look_reach(ground))
        frontiers = cls._past_gaps(ground, counted, _WIDE_GAP_M)
        if frontiers:
            return frontiers
        in_vain = cells.dilated(frontiers.unknown, frontiers.depth + 1) & ~ground.mapped
        gaps = explorable & ~ground.mapped & ~in_vain
        is_well_mapped = gaps.sum() <= _MOST_IN_GAPS * explorable.sum()
        if is_well_mapped or ground.area_m2(explorable & in_vain) > _MOST_IN_VAIN_M2:
            return frontiers
        return cls._past_gaps(ground, counted & ~in_vain, _NARROW_GAP_M)

    @classmethod
    def _past_gaps(cls, ground: Ground, counted: np.ndarray, gap_m: float) -> Self:
        gap = max(ground.in_cells(gap_m), _LEAST_GAP_CELLS)
        shallow = cells.dilated(ground.mapped, gap / 2)
        unknown = cells.regions(~shallow & ground.roomy, _SPECK * gap**2) > 0
        places = cells.listed(cells.dilated(shallow, 1.5) & unknown & counted)
        places = cells.thinned(places, ground.tiles.block, ground.frame.offset)
        return cls(ground, places, gap / 2, unknown)

    def __len__(self) -> int:
        return len(self.places)

    def near(self, cell: np.ndarray, reach: float) -> np.ndarray:
        """List those within so many cells of an int[2] cell, as int[n, 2]."""
        return self.places[np.hypot(*(self.places - cell).T) <= reach]

    def in_sight_of(self, cell: np.ndarray, reach: float) -> np.ndarray:
        """List those of the near ones that are in sight, as int[n, 2]."""
        near = self.near(cell, reach)
        return near[self.ground.are_in_sight(np.broadcast_to(cell, near.shape), near)]

    def need_a_look_from(self, cell: np.ndarray) -> bool:
        return len(self.near(cell, _look_reach(self.ground))) > 0

    def viewpoints(self) -> np.ndarray:
        """The bool[H, W] cells, on or just past a frontier, from which to have a close look."""
        seeds = cells.marked(self.places, self.unknown.shape)
        within = self.unknown & self.ground.drivable
        return cells.spread(seeds, within, self.ground.in_cells(_LOOK_DEPTH_M))

    def on_the_floor(self) -> np.ndarray:
        """Find the mapped cell that is nearest to each, as int[n, 2]."""
        reach = int(self.depth) + 2
        offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
        around = self.places[:, None] + offsets[np.argsort(np.hypot(*offsets.T), kind="stable")]
        around = around.clip(0, np.subtract(self.unknown.shape[::-1], 1))
        return around[np.arange(len(around)), cells.at(self.ground.mapped, around).argmax(1)]

    def without(self, numbers: np.ndarray) -> Self:
        return dataclasses.replace(self, places=np.delete(self.places, numbers, 0))

    def sightings(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair int[n, 2] nodes with the frontiers that they show from much nearer than the trail.

        Returns:
            The int[m] numbers of the nodes, and those of the frontiers.
        """
        pairs = KDTree(nodes).sparse_distance_matrix(
            KDTree(self.places), self._sight_reach, output_type="ndarray"
        )
        pairs = pairs[pairs["v"] <= _NEARER * self._distances_seen_from()[pairs["j"]]]
        pairs = pairs[self.ground.are_in_sight(nodes[pairs["i"]], self.places[pairs["j"]])]
        return pairs["i"], pairs["j"]

    def best_heading(self, cell: np.ndarray, field_of_view: float) -> float | None:
        """The yaw with the most in view from a cell, where near ones count more; or None."""
        offsets = self.in_sight_of(cell, self._sight_reach) - cell
        x, y = offsets[offsets.any(1)].T
        if not len(x):
            return None
        bearings = np.arctan2(y, x) + self.ground.frame.yaw
        degrees = np.degrees(bearings)
        views = in_view(degrees, degrees[:, None], field_of_view)
        shown = bearings[views[(views @ (1 / np.hypot(x, y))).argmax()]]
        return float(np.arctan2(np.sin(shown).sum(), np.cos(shown).sum()))

    def _distances_seen_from(self) -> np.ndarray:
        """How near the trail has come to each while it was in sight, as float[n] cells."""
        ground = self.ground
        eyes = cells.thinned(ground.trail, ground.tiles.spacing // 2, ground.frame.offset)
        distances, eye = KDTree(eyes).query(
            self.places, _TRAIL_POINTS_TRIED, distance_upper_bound=self._sight_reach / _NEARER
        )
        place, rank = np.nonzero(distances < np.inf)
        is_hidden = ~ground.are_in_sight(eyes[eye[place, rank]], self.places[place])
        distances[place[is_hidden], rank[is_hidden]] = np.inf
        return distances.min(1)

    @property
    def _sight_reach(self) -> float:
        """As in the game, where sight ends a little short of the sensor's range."""
        tiles = self.ground.tiles
        return min(sight.REACH * tiles.block, tiles.reach)


def _look_reach(ground: Ground) -> float:
    """The cells within which a close look retires frontiers. They include the one it was for."""
    return max(ground.in_cells(_LOOK_REACH_M), ground.in_cells(_LOOK_DEPTH_M) + 2)
