"""`Explorer`: a map and a position -> where to drive next."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax.core.policy import PythonPolicy, Reads, bind_without_game
from mars_jax.host import checks
from mars_jax.host.files import StrPath
from mars_jax.mapping import routes
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.mapping.metres import BOUNDS, USUAL, Lengths
from mars_jax.robots import sheet as sheets
from mars_jax.robots.occupancy import OccupancyGrid, numbers
from mars_jax.robots.past import Past, Point
from mars_jax.robots.sheet import Sheet

_reaches_any = jax.jit(routes.reaches_any)


class Plan(NamedTuple):
    """In metres, in the map's frame.

    Attributes:
        goal: the next waypoint, as (x, y). Once finished, it is where the robot stands.
        path: float[n, 2], straight stretches from the robot to the goal.
        finished: nothing that the robot can reach is left to see.
    """

    goal: Point
    path: np.ndarray
    finished: bool


class Explorer:
    """Plans for a robot as its planner does in `MarsWaypoints-v0`, whose keywords these are.

    Args:
        planner: any agent of the waypoint games, a trained policy, or your own.
        radius_m: the clearance to keep. Add a margin to the robot's own radius.
        seed: for a planner that leaves anything to chance.
    """

    def __init__(
        self,
        planner: Any,
        lidar_range_m: float = USUAL.lidar_range_m,
        radius_m: float = USUAL.radius_m,
        spacing_m: float = USUAL.spacing_m,
        seed: int = 0,
    ) -> None:
        self._planner = planner
        given = Lengths(lidar_range_m, radius_m, spacing_m)._asdict()
        self._lengths = Lengths(
            *(checks.number(name, given[name], *BOUNDS[name]) for name in given)
        )
        self._seed = checks.integer("seed", seed, 0, 2**32 - 1)
        self._past = Past()
        self._driver: _Driver | None = None

    def plan(self, grid: OccupancyGrid, position: Any) -> Plan:
        """Call it as often as you like. The goal stays until the robot is near it, or cannot be.

        Args:
            position: the robot's (x, y).

        Raises:
            ValueError: for a position off the map, or a map past the limits. Nothing then changes.
        """
        position = _checked_position(grid, position)
        past = self._past.at(position, grid.frame)
        sheet = Sheet.of(
            grid, position, self._lengths.tiles(grid.values.shape, grid.resolution), past
        )
        graph = sheet.graph(position)
        if not _reaches_any(graph, graph.utility > 0):
            self._past = dataclasses.replace(past, goal=None)
            return Plan(position, np.array([position]), finished=True)

        stops = _to_same_goal(sheet, graph, position, past.goal)
        if stops is None:
            stops = self._to_new_goal(sheet, graph, position, past)
            past = dataclasses.replace(past, decisions=past.decisions + 1)
        self._past = dataclasses.replace(past, goal=stops[-1])
        return Plan(stops[-1], np.array([position, *stops]), finished=False)

    def give_up(self, goal: Any) -> None:
        """Rule out a goal that the robot could not reach, with all within half a spacing of it."""
        given_up = (*self._past.given_up, numbers("the goal", goal, "x, y"))
        self._past = dataclasses.replace(self._past, given_up=given_up, goal=None)

    def save(self, path: StrPath) -> None:
        """Write what was visited and given up, and the goal, to a JSON file."""
        self._past.save(path)

    def restore(self, path: StrPath) -> None:
        """Go on from a saved state. A planner with a memory of its own starts that afresh."""
        self._past = Past.load(path)
        self._driver = None

    def _to_new_goal(self, sheet: Sheet, graph: Graph, position: Point, past: Past) -> list[Point]:
        if self._driver is None or not self._driver.fits(sheet):
            self._driver = _Driver(self._planner, sheet)
        key = jax.random.fold_in(jax.random.key(self._seed), past.decisions)
        stop = sheet.point(self._driver.next_node(key, graph))
        if _has_stopped_short(sheet, position, past.goal, stop):
            # The robot has come as near to that as it will, so it needs the stop after it too.
            graph = sheet.graph(stop)
            if (graph.moves >= 0).any():
                return [stop, sheet.point(self._driver.next_node(key, graph))]
        return [stop]


class _Driver:
    """A planner with its memory, which holds for as long as the nodes keep their numbers."""

    def __init__(self, planner: Any, sheet: Sheet) -> None:
        self._sheet = sheet
        self._policy = bind_without_game(planner, "waypoints")
        if self._policy.reads is not Reads.OBSERVATION:
            raise ValueError("on a robot, a planner can read only the graph")
        policy = self._policy
        self._memory = policy.begin() if isinstance(policy, PythonPolicy) else policy.memory

    def fits(self, sheet: Sheet) -> bool:
        has_moved = math.dist(sheet.frame[:2], self._sheet.frame[:2]) > sheet.frame.resolution
        return sheet.layout == self._sheet.layout and not has_moved

    def next_node(self, key: jax.Array, graph: Graph) -> np.ndarray:
        """int32[2], the cell that the planner's move leads to."""
        if isinstance(self._policy, PythonPolicy):
            action = self._memory(jax.tree.map(np.array, graph))
        else:
            action, self._memory = self._policy.step(key, jax.device_put(graph), self._memory)
        target = graph.moves[checks.integer("the planner's action", action, 0, SLOTS - 1)]
        if target < 0:
            raise ValueError(f"the planner chose slot {action}, which holds no move")
        return np.asarray(graph.nodes[target])


def _to_same_goal(
    sheet: Sheet, graph: Graph, position: Point, goal: Point | None
) -> list[Point] | None:
    """The stops on the way to the goal, or None if the robot is there or no short way is left."""
    if goal is None or _is_near(sheet, position, goal):
        return None
    longest = 2 * sheet.layout.longest_move * sheet.frame.resolution
    if math.dist(position, goal) > longest:
        return None
    if sheet.is_clear(position, goal):
        return [goal]

    nearest = np.where(graph.known, np.hypot(*(graph.nodes - sheet.cell(goal)).T), np.inf).argmin()
    nodes = sheets.route(graph, int(nearest))
    if not nodes:
        return None
    stops = [sheet.point(graph.nodes[node]) for node in nodes]
    length = sum(map(math.dist, [position, *stops], stops))
    if length > longest or not _is_near(sheet, stops[-1], goal):
        return None
    return stops


def _has_stopped_short(sheet: Sheet, position: Point, goal: Point | None, stop: Point) -> bool:
    """Whether the robot is near its last goal but not on it, and the next stop is near both."""
    if goal is None or (sheet.cell(position) == sheet.cell(goal)).all():
        return False
    return _is_near(sheet, position, stop) and _is_near(sheet, stop, goal)


def _is_near(sheet: Sheet, first: Point, second: Point) -> bool:
    """Within a quarter of the nodes' spacing."""
    return math.dist(first, second) <= sheet.layout.spacing * sheet.frame.resolution / 4


def _checked_position(grid: OccupancyGrid, position: Any) -> Point:
    if not isinstance(grid, OccupancyGrid):
        raise ValueError(
            f"the map must be a mars_jax.OccupancyGrid, not {checks.brief(grid)}; "
            "OccupancyGrid.from_message makes one from a ROS message"
        )
    x, y = numbers("the position", position, "x, y")
    cell = grid.frame.to_cells((x, y))
    if (cell < 0).any() or (cell >= grid.values.shape[::-1]).any():
        raise ValueError(
            f"the position ({x:g}, {y:g}) is off the map; is it in the map's frame, and in metres?"
        )
    if not grid.free.any():
        raise ValueError("the map has no free cell yet; wait for the first scan")
    return x, y
