"""What an explorer remembers, and how time and the robot's moves change that."""

import dataclasses
import math
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from mars_jax.robots.occupancy import Point, Pose
from mars_jax.robots.settings import Settings

SCAN_EVERY_M = 0.5
"""A SLAM may take no scan until the robot has driven so far."""

MAP_DELAY_S = 6.0
"""A SLAM may take so long to publish a scan."""

SHORTFALL_M = 0.5
"""Nav2 may stop so far short of a goal, beyond its tolerance, and call that a success."""

_LEAST_MOVE_M = 0.1
_YAW_TOLERANCE = 0.3
# A robot that stands still for the first of these has arrived, if it is within the shortfall.
# After the second it is stuck.
_ARRIVED_AFTER_S = 8
_STUCK_AFTER_S = 15
# A longer time between two plans, as when one compiles, says nothing of whether the robot is stuck.
_LONGEST_TICK_S = 2.0
_RETRY_AFTER_S = 30, 120, 480
# Once the map has grown by so much, the retries begin afresh.
_PROGRESS_M2 = 5.0


Purpose = Literal["move", "turn", "look"]


class Goal(NamedTuple):
    """Where the robot is going, and the yaw to face there.

    Attributes:
        purpose: to get somewhere, to turn on the spot, or to have a close look at a frontier.
    """

    point: Point
    heading: float
    purpose: Purpose


def _no_points() -> np.ndarray:
    return np.zeros((0, 2))


@dataclasses.dataclass(frozen=True)
class ExplorerState:
    """An explorer's memory, in the map's frame. It holds ages, and no reading of a clock.

    Attributes:
        visited: float[n, 2], where the robot has been, and the nodes that it has arrived at.
        close_looks: float[n, 2], the goals from which it has had a close look at a frontier.
        given_up: float[n, 2], the goals that are ruled out until the next retry.
        retries: how often those have been tried again since the map last grew.
        mapped_m2: the floor that was mapped at the last retry.
        goal: where the robot is going.
        reached: the goal that it has arrived at, until it has another.
        decisions: how many moves the planner has chosen.
        digest: that of the newest map.
        shown_at: where the robot was when the map last caught up with it.
        still_at, still_s: where it has stood, and for how long, on its way to the goal.
        has_set_off: it has moved since it got the goal.
        idle_s: how long it has had no goal.
    """

    visited: np.ndarray = dataclasses.field(default_factory=_no_points)
    close_looks: np.ndarray = dataclasses.field(default_factory=_no_points)
    given_up: np.ndarray = dataclasses.field(default_factory=_no_points)
    retries: int = 0
    mapped_m2: float = 0.0
    goal: Goal | None = None
    reached: Goal | None = None
    decisions: int = 0
    digest: int = 0
    shown_at: Point | None = None
    still_at: Point | None = None
    still_s: float = 0.0
    has_set_off: bool = False
    idle_s: float = 0.0

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def at(self, position: Point, seconds: float) -> Self:
        """Note where the robot is, so many seconds after the last plan."""
        state = self.visiting(position)
        if self.goal is None:
            state = state.replace(idle_s=self.idle_s + seconds)
        if not self._stands_at(position):
            return state.replace(still_at=position, still_s=0.0, has_set_off=True)
        return state.replace(still_s=self.still_s + min(seconds, _LONGEST_TICK_S))

    def visiting(self, point: Point) -> Self:
        if (np.hypot(*(self.visited - point).T) < _LEAST_MOVE_M).any():
            return self
        return self.replace(visited=np.vstack([self.visited, point]))

    def with_map(self, digest: int, position: Point) -> Self:
        """Take a map to show the scans so far if it is new, or if the robot has waited for it."""
        if digest != self.digest or self.idle_s >= MAP_DELAY_S:
            return self.replace(digest=digest, shown_at=position)
        return self

    def has_late_map(self, position: Point) -> bool:
        return self.shown_at is not None and math.dist(position, self.shown_at) >= SCAN_EVERY_M

    def has_just(self, purpose: Purpose) -> bool:
        return self.reached is not None and self.reached.purpose == purpose

    def heading_for(self, goal: Goal) -> Self:
        return self.replace(goal=goal, reached=None, still_s=0.0, has_set_off=False, idle_s=0.0)

    def has_arrived(self, pose: Pose, settings: Settings) -> bool:
        assert self.goal is not None
        shortfall = math.dist(pose.position, self.goal.point) - settings.goal_tolerance_m
        has_stopped = self.still_s >= _ARRIVED_AFTER_S
        if shortfall > 0:
            # A look must not count for a robot that has never moved.
            has_tried = self.has_set_off or self.goal.purpose != "look"
            return has_stopped and has_tried and shortfall < SHORTFALL_M
        turn = math.remainder(pose.yaw - self.goal.heading, math.tau)
        return has_stopped or settings.sees_all_round or abs(turn) <= _YAW_TOLERANCE

    @property
    def is_stuck(self) -> bool:
        return self.still_s >= _STUCK_AFTER_S

    def is_idle_at(self, point: Point) -> bool:
        return self.goal is None and self._stands_at(point)

    def arrived(self, is_on_floor: bool) -> Self:
        """End the goal as reached. If it is on the floor, it counts as visited."""
        assert self.goal is not None
        point = self.goal.point
        state = self.replace(goal=None, reached=self.goal)
        if self.goal.purpose == "look":
            return state.replace(close_looks=np.vstack([self.close_looks, point]))
        return state.visiting(point) if is_on_floor else state

    def giving_up(self, point: Point) -> Self:
        return self.replace(goal=None, reached=None, given_up=np.vstack([self.given_up, point]))

    def is_due_for_retry(self, mapped_m2: float) -> bool:
        retries = self._retries_on(mapped_m2)
        has_more = len(self.given_up) > 0 and retries < len(_RETRY_AFTER_S)
        return has_more and self.idle_s >= _RETRY_AFTER_S[retries]

    def retrying(self, mapped_m2: float) -> Self:
        """Forget what was given up."""
        return self.replace(
            given_up=_no_points(),
            retries=self._retries_on(mapped_m2) + 1,
            mapped_m2=max(mapped_m2, self.mapped_m2),
        )

    def _retries_on(self, mapped_m2: float) -> int:
        """The retries that count against a map with so much floor."""
        return 0 if mapped_m2 >= self.mapped_m2 + _PROGRESS_M2 else self.retries

    def _stands_at(self, point: Point) -> bool:
        return self.still_at is not None and math.dist(point, self.still_at) < _LEAST_MOVE_M
