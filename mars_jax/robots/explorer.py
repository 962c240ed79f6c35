"""`Explorer` says where to drive next, given a map and a pose."""

from time import monotonic
from typing import Any, Literal, NamedTuple

import numpy as np

from mars_jax.host import checks
from mars_jax.host.files import StrPath
from mars_jax.robots import cells, inputs, state_file
from mars_jax.robots.goals import GoalChooser
from mars_jax.robots.ground import Ground
from mars_jax.robots.occupancy import OccupancyGrid, Point, Pose, numbers
from mars_jax.robots.settings import DEFAULTS, Settings
from mars_jax.robots.situation import Situation
from mars_jax.robots.state import MAP_DELAY_S, ExplorerState, Goal

Status = Literal["driving", "waiting", "blocked", "finished"]

_FIRST_MAP_S = 20
# The robot waits for a late map before it decides about a frontier that is this near.
_WAITS_WITHIN_M = 1.2
_MOST_GOALS_A_PLAN = 16


class Plan(NamedTuple):
    """A plan says what to do next, in metres and radians in the map's frame.

    Attributes:
        goal: the next waypoint, as (x, y). Unless the robot is driving, it is where that stands.
        path: float[n, 2], straight stretches from the robot to the goal.
        status: `"driving"`, `"waiting"`, `"blocked"` or `"finished"`.
        heading: the yaw to face at the goal.
    """

    goal: Point
    path: np.ndarray
    status: Status
    heading: float

    @property
    def finished(self) -> bool:
        """All that the robot could reach has been seen, or looked at closely in vain."""
        return self.status == "finished"


class Explorer:
    """Explores with a robot, on the map that its SLAM is making.

    Args:
        planner: any agent of the waypoint games, a trained policy, or your own.
        lidar_range_m: the sensor's range.
        radius_m: the clearance to keep. Add a margin to the robot's own radius.
        spacing_m: between the nodes of the planner's graph.
        seed: for a planner that leaves anything to chance.
        field_of_view: the sensor's, in degrees. It is centred on the robot's yaw.
        goal_tolerance_m: the robot has arrived once it is so near to a goal.
        free_thresh: a cell is free up to this chance of being occupied, from 0 to 1.
        occupied_thresh: a cell is a wall from this chance. Those in between are unknown.
    """

    def __init__(
        self,
        planner: Any,
        lidar_range_m: float = DEFAULTS.lidar_range_m,
        radius_m: float = DEFAULTS.radius_m,
        spacing_m: float = DEFAULTS.spacing_m,
        seed: int = 0,
        *,
        field_of_view: float = DEFAULTS.field_of_view,
        goal_tolerance_m: float = DEFAULTS.goal_tolerance_m,
        free_thresh: float = DEFAULTS.free_thresh,
        occupied_thresh: float = DEFAULTS.occupied_thresh,
    ) -> None:
        self._settings = Settings.checked(
            lidar_range_m=lidar_range_m,
            radius_m=radius_m,
            spacing_m=spacing_m,
            field_of_view=field_of_view,
            goal_tolerance_m=goal_tolerance_m,
            free_thresh=free_thresh,
            occupied_thresh=occupied_thresh,
        )
        seed = checks.integer("seed", seed, 0, 2**32 - 1)
        self._chooser = GoalChooser(planner, self._settings, seed)
        self._state = ExplorerState()
        self._time: float | None = None

    def plan(self, grid: OccupancyGrid, position: Any, time: float | None = None) -> Plan:
        """Say what to do next. Call it once a second or more often, also while the robot stands.

        Args:
            position: the robot's (x, y, yaw). A sensor that sees all round needs no yaw.
            time: in seconds, on any clock. By default it is the monotonic clock's.

        Raises:
            ValueError: for a position off the map, or a map past the limits. Nothing then changes.
        """
        inputs.check_map(grid)
        pose = inputs.pose_of(position, self._settings)
        inputs.check_on_map(grid, pose.position, self._state.visited)
        now = monotonic() if time is None else checks.number("time", time)
        seconds = 0.0 if self._time is None else max(0.0, now - self._time)

        state = self._state.at(pose.position, seconds)
        ground = Ground.of(grid, self._settings, pose.position, state.visited)
        state = state.with_map(ground.digest, pose.position)
        self._state, plan = self._decide(ground, pose, state)
        self._time = now
        return plan

    def give_up(self, goal: Any) -> None:
        """Rule out a goal that the robot could not reach, with all within half a spacing of it.

        It is tried again when nothing else is left. The place of a robot that is not driving is no
        goal, and stays open.
        """
        point = numbers("the goal", goal, "x, y")
        if not self._state.is_idle_at(point):
            self._state = self._state.giving_up(point)

    def save(self, path: StrPath) -> None:
        """Write what was visited, looked at and given up, and the goal, to a JSON file."""
        state_file.save(self._state, path)

    def restore(self, path: StrPath) -> None:
        """Go on from a saved state. A planner with a memory of its own starts that afresh."""
        self._state = state_file.load(path)
        self._chooser.forget()
        self._time = None

    def _decide(
        self, ground: Ground, pose: Pose, state: ExplorerState
    ) -> tuple[ExplorerState, Plan]:
        """Keep the goal, or end it and choose others until one is worth driving to."""
        for _ in range(_MOST_GOALS_A_PLAN):
            state = self._after_driving(ground, pose, state)
            situation = Situation.of(ground, pose.position, state)
            if situation is None:
                state = state.replace(goal=None)
                return state, _standing(pose, _status_without_floor(state))
            if state.goal is not None and (plan := _driving(situation, state.goal)):
                return state, plan

            state = state.replace(goal=None)
            if _should_wait(situation, state):
                return state, _standing(pose, "waiting")
            state = self._chooser.with_goal(situation, pose.yaw, state)
            if state.goal is None:
                mapped_m2 = ground.area_m2(ground.mapped)
                if not (situation.frontiers and state.is_due_for_retry(mapped_m2)):
                    return state, _standing(pose, _status_without_goal(situation, state))
                state = state.retrying(mapped_m2)
            elif not state.has_arrived(pose, self._settings):
                if plan := _driving(situation, state.goal):
                    return state, plan
                state = state.giving_up(state.goal.point)
        return state, _standing(pose, "waiting")

    def _after_driving(self, ground: Ground, pose: Pose, state: ExplorerState) -> ExplorerState:
        """End the goal if the robot has arrived there, or is stuck."""
        if state.goal is None:
            return state
        if state.has_arrived(pose, self._settings):
            return state.arrived(cells.holds(ground.floor, ground.frame.cell_of(state.goal.point)))
        return state.giving_up(state.goal.point) if state.is_stuck else state


def _driving(situation: Situation, goal: Goal) -> Plan | None:
    """Make the plan for a goal, unless there is no way there or no reason left to go."""
    frontiers = situation.frontiers
    cell = situation.ground.frame.cell_of(goal.point)
    is_needed = frontiers.need_a_look_from(cell) if goal.purpose == "look" else len(frontiers) > 0
    path = situation.path_to(goal.point) if is_needed else None
    return None if path is None else Plan(goal.point, path, "driving", goal.heading)


def _standing(pose: Pose, status: Status) -> Plan:
    return Plan(pose.position, np.array([pose.position]), status, pose.yaw)


def _should_wait(situation: Situation, state: ExplorerState) -> bool:
    """Whether the robot is at a frontier, and the map may not show its last scans yet."""
    reach = situation.ground.in_cells(_WAITS_WITHIN_M)
    is_at_frontier = len(situation.frontiers.near(situation.start, reach)) > 0
    return (is_at_frontier or state.has_just("look")) and state.has_late_map(situation.position)


def _status_without_floor(state: ExplorerState) -> Status:
    return "waiting" if state.idle_s < _FIRST_MAP_S else "blocked"


def _status_without_goal(situation: Situation, state: ExplorerState) -> Status:
    """Say why no frontier can be reached, once the map has had time to show a new one."""
    if situation.is_nearly_empty:
        return _status_without_floor(state)
    if state.idle_s < MAP_DELAY_S:
        return "waiting"
    return "blocked" if situation.frontiers else "finished"
