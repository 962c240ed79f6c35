"""`Explorer` says where to drive next, given a map and a position."""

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
from mars_jax.robots.occupancy import OccupancyGrid, numbers
from mars_jax.robots.padded_map import PaddedMap, route
from mars_jax.robots.state import ExplorerState, Point

_reaches_any = jax.jit(routes.reaches_any)


class Plan(NamedTuple):
    """A plan says where to drive next, in metres in the map's frame.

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
        self._state = ExplorerState()
        self._driver: _Driver | None = None

    def plan(self, grid: OccupancyGrid, position: Any) -> Plan:
        """Say where to drive next.

        Call it as often as you like. The goal stays until the robot is near it, or cannot be.

        Args:
            position: the robot's (x, y).

        Raises:
            ValueError: for a position off the map, or a map past the limits. Nothing then changes.
        """
        position = _checked_position(grid, position)
        state = self._state.at(position, grid.frame)
        tiles = self._lengths.tiles(grid.values.shape, grid.resolution)
        padded = PaddedMap.of(grid, position, tiles, state)
        graph = padded.graph(position)
        if not _reaches_any(graph, graph.utility > 0):
            self._state = dataclasses.replace(state, goal=None)
            return Plan(position, np.array([position]), finished=True)

        stops = _to_same_goal(padded, graph, position, state.goal)
        if stops is None:
            stops = self._to_new_goal(padded, graph, position, state)
            state = dataclasses.replace(state, decisions=state.decisions + 1)
        self._state = dataclasses.replace(state, goal=stops[-1])
        return Plan(stops[-1], np.array([position, *stops]), finished=False)

    def give_up(self, goal: Any) -> None:
        """Rule out a goal that the robot could not reach, with all within half a spacing of it."""
        given_up = (*self._state.given_up, numbers("the goal", goal, "x, y"))
        self._state = dataclasses.replace(self._state, given_up=given_up, goal=None)

    def save(self, path: StrPath) -> None:
        """Write what was visited and given up, and the goal, to a JSON file."""
        self._state.save(path)

    def restore(self, path: StrPath) -> None:
        """Go on from a saved state. A planner with a memory of its own starts that afresh."""
        self._state = ExplorerState.load(path)
        self._driver = None

    def _to_new_goal(
        self, padded: PaddedMap, graph: Graph, position: Point, state: ExplorerState
    ) -> list[Point]:
        if self._driver is None or not self._driver.fits(padded):
            self._driver = _Driver(self._planner, padded)
        key = jax.random.fold_in(jax.random.key(self._seed), state.decisions)
        stop = padded.point(self._driver.next_node(key, graph))
        if _has_stopped_short(padded, position, state.goal, stop):
            # The robot has come as near to that as it will, so it needs the stop after it too.
            graph = padded.graph(stop)
            if (graph.moves >= 0).any():
                return [stop, padded.point(self._driver.next_node(key, graph))]
        return [stop]


class _Driver:
    """A planner with its memory, which holds for as long as the nodes keep their numbers."""

    def __init__(self, planner: Any, padded: PaddedMap) -> None:
        self._padded = padded
        self._policy = bind_without_game(planner, "waypoints")
        if self._policy.reads is not Reads.OBSERVATION:
            raise ValueError("on a robot, a planner can read only the graph")
        policy = self._policy
        self._memory = policy.begin() if isinstance(policy, PythonPolicy) else policy.memory

    def fits(self, padded: PaddedMap) -> bool:
        has_moved = math.dist(padded.frame[:2], self._padded.frame[:2]) > padded.frame.resolution
        return padded.layout == self._padded.layout and not has_moved

    def next_node(self, key: jax.Array, graph: Graph) -> np.ndarray:
        """Ask the planner for a move, and return the int32[2] cell that it leads to."""
        if isinstance(self._policy, PythonPolicy):
            action = self._memory(jax.tree.map(np.array, graph))
        else:
            action, self._memory = self._policy.step(key, jax.device_put(graph), self._memory)
        target = graph.moves[checks.integer("the planner's action", action, 0, SLOTS - 1)]
        if target < 0:
            raise ValueError(f"the planner chose slot {action}, which holds no move")
        return np.asarray(graph.nodes[target])


def _to_same_goal(
    padded: PaddedMap, graph: Graph, position: Point, goal: Point | None
) -> list[Point] | None:
    """The stops on the way to the goal, or None if the robot is there or no short way is left."""
    if goal is None or _is_near(padded, position, goal):
        return None
    longest = 2 * padded.layout.longest_move * padded.frame.resolution
    if math.dist(position, goal) > longest:
        return None
    if padded.is_clear(position, goal):
        return [goal]

    nearest = np.where(graph.known, np.hypot(*(graph.nodes - padded.cell(goal)).T), np.inf).argmin()
    nodes = route(graph, int(nearest))
    if not nodes:
        return None
    stops = [padded.point(graph.nodes[node]) for node in nodes]
    length = sum(map(math.dist, [position, *stops], stops))
    if length > longest or not _is_near(padded, stops[-1], goal):
        return None
    return stops


def _has_stopped_short(padded: PaddedMap, position: Point, goal: Point | None, stop: Point) -> bool:
    """Whether the robot is near its last goal but not on it, and the next stop is near both."""
    if goal is None or (padded.cell(position) == padded.cell(goal)).all():
        return False
    return _is_near(padded, position, stop) and _is_near(padded, stop, goal)


def _is_near(padded: PaddedMap, first: Point, second: Point) -> bool:
    """Whether two points are within a quarter of the nodes' spacing."""
    return math.dist(first, second) <= padded.layout.spacing * padded.frame.resolution / 4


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
