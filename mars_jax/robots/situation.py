"""Where the robot stands on a live map, and what is left for it to see."""

import dataclasses
import functools
import math
from typing import Self

import numpy as np

from mars_jax.robots import paths
from mars_jax.robots.frontiers import Frontiers
from mars_jax.robots.ground import Ground
from mars_jax.robots.occupancy import Point
from mars_jax.robots.state import ExplorerState

# How far a path to a goal may stray from the box round its ends.
_DETOUR_M = 1.0
# No goal is chosen so much further off than the longest move, so the robot was taken elsewhere.
_TOO_FAR_M = 4.0
_NEARLY_EMPTY_M2 = 2.0


@dataclasses.dataclass(frozen=True)
class Situation:
    """The robot at a position on its ground.

    Attributes:
        way_out: int[n, 2], the cells from the robot's own to a drivable one.
        given_up: int[n, 2], the cells of the goals that were given up.
        explorable: bool[H, W], the ground whose frontiers count.
    """

    ground: Ground
    position: Point
    way_out: np.ndarray
    given_up: np.ndarray
    explorable: np.ndarray
    frontiers: Frontiers

    @classmethod
    def of(cls, ground: Ground, position: Point, state: ExplorerState) -> Self | None:
        """Take stock. It gives None if the map has no floor on which the robot could drive."""
        way_out = paths.way_out(ground, position)
        if way_out is None:
            return None
        explorable = ground.explorable(way_out[-1])
        if not (explorable & ground.mapped).any():
            return None
        given_up = ground.frame.cell_of(state.given_up)
        frontiers = Frontiers.of(ground, explorable, ground.frame.cell_of(state.close_looks))
        return cls(ground, position, way_out, given_up, explorable, frontiers)

    @property
    def start(self) -> np.ndarray:
        """The int[2] cell from which routes begin."""
        return self.way_out[-1]

    @property
    def is_nearly_empty(self) -> bool:
        """Whether the map is a scrap of floor in the unknown, and no small room."""
        mapped = self.explorable & self.ground.mapped
        is_small = self.ground.area_m2(mapped) < _NEARLY_EMPTY_M2
        return is_small and 2 * mapped.sum() < self.explorable.sum()

    def viewpoints(self, frontiers: Frontiers) -> np.ndarray:
        """The bool[H, W] cells for a close look, but for those round a goal that was given up."""
        ruled_out = self.ground.around(self.given_up, self.ground.tiles.spacing / 2)
        return frontiers.viewpoints() & ~ruled_out

    @functools.cached_property
    def costs(self) -> paths.CostMap:
        """The costs of driving, which bar the ground round each goal that was given up."""
        radius = self.ground.tiles.spacing / 2
        distances = np.hypot(*(self.given_up - self.start).T)
        barred = self.ground.around(self.given_up[distances > radius], radius)
        # A robot that already stands on such ground may leave it.
        barred |= self.ground.around(self.given_up, distances.min(initial=radius) - 1)
        return paths.CostMap.of(self.ground, barred)

    def path_to(self, goal: Point) -> np.ndarray | None:
        """Find float[n, 2] points in metres from the robot to a goal, if a short way is there."""
        frame = self.ground.frame
        longest_move_m = self.ground.tiles.longest_move * frame.resolution
        if math.dist(self.position, goal) > longest_move_m + _TOO_FAR_M:
            return None
        detour = self.ground.in_cells(_DETOUR_M) + self.ground.tiles.radius
        route = self.costs.to_cell(self.start, frame.cell_of(goal), detour)
        if route is None:
            return None
        here = frame.to_cells(self.position) - 0.5
        if len(self.way_out) > 1:
            corners = np.vstack([here, self.way_out[1:-1], self.costs.straightened(route)])
        else:
            corners = self.costs.straightened(np.vstack([here, route[1:-1], route[-1]]))
        return np.vstack([self.position, frame.middle_of(corners[1:-1]), goal])
