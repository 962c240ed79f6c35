"""Choosing the next goal: the planner's move, or the explorer's own look at a frontier."""

import math
from typing import Any

import jax
import numpy as np

from mars_jax.mapping.poses import in_view
from mars_jax.robots import cells, paths
from mars_jax.robots.driver import Driver
from mars_jax.robots.frontiers import Frontiers
from mars_jax.robots.graphs import Window
from mars_jax.robots.ground import Ground
from mars_jax.robots.occupancy import Point
from mars_jax.robots.settings import Settings
from mars_jax.robots.situation import Situation
from mars_jax.robots.state import SCAN_EVERY_M, SHORTFALL_M, ExplorerState, Goal, Purpose

# A frontier that is this near, and not much further to drive to, gets a close look at once.
_NEAR_M = 0.9
_NEAR_ROUTE_M = 1.2
# A close look is best from so far past the mapped floor.
_DEEP_M = 0.45
# A route may begin in a tight place, for so many cells.
_CELLS_TO_FIND_ROOM = 3
# A frontier that no node shows is seen to on the way, if the route there is no longer than this.
_OVERLOOKED_ROUTE_M = 4.0
# The longest that the route to a far frontier may be. A longer one is driven in stretches.
_LAST_STRETCH_M = 2.0
_STRETCH_M = 1.5
# The share of the field of view in which a close look's goal must lie, or the robot turns first.
_WELL_IN_VIEW = 0.7


class GoalChooser:
    """Chooses goals with a planner, and keeps that planner's memory between them."""

    def __init__(self, planner: Any, settings: Settings, seed: int) -> None:
        self._planner = planner
        self._settings = settings
        self._seed = seed
        self._driver: Driver | None = None

    def forget(self) -> None:
        self._driver = None

    def with_goal(self, situation: Situation, yaw: float, state: ExplorerState) -> ExplorerState:
        """Give the state a new goal, unless no frontier can be reached.

        First comes a frontier close by, then one nearby that no node shows, and then the planner.
        """
        if not situation.frontiers:
            return state
        start = self._start(situation, state)
        if (cell := self._close_look(situation, start)) is not None:
            look = self._goal(situation, cell, "look")
            bearing = _bearing(situation, look.point)
            if state.has_just("turn") or self._is_well_in_view(bearing, yaw):
                return state.heading_for(look)
            return state.heading_for(Goal(situation.ground.frame.point_of(start), bearing, "turn"))

        driver = self._driver_for(situation.ground)
        graph, overlooked = driver.window.graph(situation, start)
        has_choice = len(overlooked) < len(situation.frontiers)
        most_m = _OVERLOOKED_ROUTE_M if has_choice else math.inf
        if (stretch := _towards_nearest(situation, start, overlooked, most_m)) is not None:
            return state.heading_for(self._goal(situation, *stretch))
        if not has_choice:
            return state

        key = jax.random.fold_in(jax.random.key(self._seed), state.decisions)
        cell = driver.move(key, graph) - driver.window.corner_of(situation.ground)
        state = state.replace(decisions=state.decisions + 1)
        return state.heading_for(self._goal(situation, cell, "move"))

    def _start(self, situation: Situation, state: ExplorerState) -> np.ndarray:
        """Choose from the goal just reached, or a robot that stops short might get it again."""
        within = self._settings.goal_tolerance_m + SHORTFALL_M
        if state.reached is None or math.dist(state.reached.point, situation.position) > within:
            return situation.start
        cell = situation.ground.frame.cell_of(state.reached.point)
        return cell if situation.costs.is_open(cell) else situation.start

    def _close_look(self, situation: Situation, start: np.ndarray) -> np.ndarray | None:
        """Choose the int[2] cell for a look at a frontier near the start, if there is one.

        Some SLAMs scan only after a drive, and map only the ground between the robot and a wall.
        So the best cell is well away from the robot, and well into the unknown.
        """
        ground = situation.ground
        if not len(situation.frontiers.in_sight_of(start, ground.in_cells(_NEAR_M))):
            return None
        viewpoints = situation.viewpoints(situation.frontiers)
        nearest = _route(situation, start, viewpoints, _NEAR_ROUTE_M)
        if nearest is None:
            return None
        drive_m = SCAN_EVERY_M + self._settings.goal_tolerance_m
        away = viewpoints & ~ground.around(situation.start[None], ground.in_cells(drive_m))
        deep = away & ~cells.dilated(ground.mapped, ground.in_cells(_DEEP_M))
        for goals in deep, away:
            if (route := _route(situation, start, goals, _NEAR_ROUTE_M + drive_m)) is not None:
                return route[-1]
        return nearest[-1]

    def _is_well_in_view(self, bearing: float, yaw: float) -> bool:
        width = _WELL_IN_VIEW * self._settings.field_of_view
        is_in_view = in_view(math.degrees(bearing), math.degrees(yaw), width)
        return self._settings.sees_all_round or is_in_view

    def _driver_for(self, ground: Ground) -> Driver:
        if self._driver is None or not self._driver.window.holds(ground):
            self._driver = Driver(self._planner, Window.around(ground))
        return self._driver

    def _goal(self, situation: Situation, cell: np.ndarray, purpose: Purpose) -> Goal:
        """Face the most frontiers there, or else the way that the robot has come."""
        point = situation.ground.frame.point_of(cell)
        heading = None
        if not self._settings.sees_all_round:
            heading = situation.frontiers.best_heading(cell, self._settings.field_of_view)
        return Goal(point, _bearing(situation, point) if heading is None else heading, purpose)


def _towards_nearest(
    situation: Situation, start: np.ndarray, frontiers: Frontiers, most_m: float
) -> tuple[np.ndarray, Purpose] | None:
    """Choose an int[2] cell on the way to the nearest of some frontiers, and what it is for."""
    if not frontiers:
        return None
    route = _route(situation, start, situation.viewpoints(frontiers), most_m)
    if route is None:
        return None
    lengths_m = paths.lengths_along(route) * situation.ground.frame.resolution
    if lengths_m[-1] <= _LAST_STRETCH_M:
        return route[-1], "look"
    return route[np.searchsorted(lengths_m, _STRETCH_M)], "move"


def _route(
    situation: Situation, start: np.ndarray, goals: np.ndarray, most_m: float
) -> np.ndarray | None:
    """Find the int[n, 2] route to the nearest of the bool[H, W] goals, if it is short enough.

    Only a route with no limit, which is the last resort, may lead on into a tight place.
    """
    most = situation.ground.in_cells(most_m)
    route = situation.costs.to_nearest(start, goals, min(most, max(goals.shape)))
    if route is None or most == math.inf:
        return route
    is_roomy = cells.at(situation.ground.roomy, route[_CELLS_TO_FIND_ROOM:]).all()
    return route if is_roomy and paths.lengths_along(route)[-1] <= most else None


def _bearing(situation: Situation, point: Point) -> float:
    x, y = np.subtract(point, situation.position)
    return math.atan2(y, x)
