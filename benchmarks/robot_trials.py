"""`Explorer` drives a robot whose map and navigation follow the default rules of ROS's own.

    python -m benchmarks.robot_trials [MAP]... [--slam NAME]... [--sensor NAME]... [--agent NAME]...

Each map is taken to have cells of 5 cm. With none, it plays a generated building.
"""

import itertools
import math
from typing import Any, NamedTuple

import click
import jax
import numpy as np
from scipy import ndimage

import mars_jax
from benchmarks.slams import CELL_M, SENSORS, SLAMS, Sensor, Slam
from mars_jax.robots import paths

TICK_S = 0.5
SPEED = 0.5
TURN_RATE = 1.0
MOST_S = 3600
# A trial that is blocked goes on for so long, since the explorer tries again.
PATIENCE_S = 60

BODY_M = 0.1
NAV2_RADIUS_M = 0.15
NAV2_TOLERANCE_M = 0.25
NAV2_SHORTFALLS_M = 0.04, 0.15, 0.3, 0.5
# The floor to be mapped is the largest region that is further than this from the walls.
FLOOR_CLEARANCE_M = 0.3


class Trial(NamedTuple):
    """`end` is the last status or `"collision"`, and `mapped` a share of the floor."""

    end: str
    mapped: float
    metres: float
    seconds: float


class Nav2:
    """Drives to goals by routes of its own, on the true walls, which its scans would show it.

    It stops within its tolerance, settles for a place near a blocked goal, and then turns.
    """

    def __init__(self, clearance_m: np.ndarray, pose: np.ndarray) -> None:
        costs = np.where(clearance_m < 2 * NAV2_RADIUS_M, 2.0, 1.0)
        self.costs = paths.CostMap(np.where(clearance_m > NAV2_RADIUS_M, costs, math.inf))
        self.y, self.x = (np.indices(clearance_m.shape) + 0.5) * CELL_M
        self.pose = pose
        self.metres = 0.0
        self.goal: tuple[float, float] | None = None
        self.route: list[np.ndarray] = []

    def send(self, goal: tuple[float, float]) -> bool:
        """Take a goal, and say whether there is a route. If not, Nav2 would abort it."""
        if goal == self.goal:
            return True
        distances = np.hypot(self.x - goal[0], self.y - goal[1])
        start = (self.pose[:2] // CELL_M).astype(int)
        reach = (math.dist(self.pose[:2], goal) + 1.5) / CELL_M
        for shortfall in NAV2_SHORTFALLS_M:
            route = self.costs.to_nearest(start, distances <= shortfall, reach)
            if route is not None:
                self.goal = goal
                self.route = list((route[1:] + 0.5) * CELL_M)
                return True
        self.goal = None
        return False

    def drive(self, heading: float) -> None:
        """Go on for one tick."""
        before = self.metres
        while self._is_on_its_way() and self.metres - before < SPEED * TICK_S - CELL_M / 2:
            point = self.route.pop(0)
            x, y = point - self.pose[:2]
            self.metres += math.hypot(x, y)
            self.pose = np.array([*point, math.atan2(y, x)])
        if self.metres == before:
            turn = math.remainder(heading - self.pose[2], math.tau)
            self.pose[2] += np.clip(turn, -TURN_RATE * TICK_S, TURN_RATE * TICK_S)

    def _is_on_its_way(self) -> bool:
        assert self.goal is not None
        return bool(self.route) and math.dist(self.pose[:2], self.goal) > NAV2_TOLERANCE_M


def trial(
    walls: np.ndarray, make_slam: type[Slam], sensor: Sensor, planner: Any, seed: int
) -> Trial:
    """Explore bool[H, W] walls from a random pose. The explorer is told of the sensor alone."""
    walls = np.pad(walls, 20, constant_values=True)
    clearance_m = ndimage.distance_transform_edt(~walls) * CELL_M
    regions, _ = ndimage.label(clearance_m > FLOOR_CLEARANCE_M)
    floor = regions == 1 + np.bincount(regions.ravel())[1:].argmax()
    random = np.random.default_rng(seed)
    row, column = (random.choice(np.argwhere(floor & (clearance_m > 0.4))) + 0.5) * CELL_M
    robot = Nav2(clearance_m, np.array([column, row, random.uniform(-math.pi, math.pi)]))

    slam = make_slam(walls.shape)
    explorer = mars_jax.Explorer(planner, sensor.range_m, field_of_view=sensor.field_of_view)
    last_drove = 0.0
    for seconds in np.arange(0, MOST_S, TICK_S).tolist():
        slam.offer(sensor.scan(walls, robot.pose, seconds, random))
        if seconds % slam.map_every_s == 0:
            grid = slam.grid()
        plan = explorer.plan(grid, robot.pose, seconds)
        end = "collision" if _meets_a_wall(grid, plan.path) else plan.status
        if end == "driving":
            last_drove = seconds
            if robot.send(plan.goal):
                robot.drive(plan.heading)
            else:
                explorer.give_up(plan.goal)
        elif end in ("finished", "collision") or seconds - last_drove > PATIENCE_S:
            break
    values = slam.values()[floor]
    return Trial(end, ((values >= 0) & (values < 50)).mean(), robot.metres, seconds)


def _meets_a_wall(grid: mars_jax.OccupancyGrid, path: np.ndarray) -> bool:
    """Whether the body would touch a wall of the map on a path, if it does not already."""
    walls = grid.frame.middle_of(np.argwhere(grid.values > 50)[:, ::-1])
    walls = walls[np.hypot(*(walls - path[0]).T) < paths.lengths_along(path)[-1] + BODY_M]
    points = np.vstack([path, *np.linspace(path[:-1], path[1:], 50)])
    touches = (np.linalg.norm(points[:, None] - walls, axis=2) < BODY_M).any(1)
    return bool(touches.any() and not touches[0])


def generated_building(seed: int) -> np.ndarray:
    env = mars_jax.make("MarsWaypoints-v0", grid_size=(168, 240), metres_per_cell=CELL_M)
    return np.asarray(env.sample_level(jax.random.key(seed)).obstacles)


@click.command(help=__doc__)
@click.argument("maps", nargs=-1)
@click.option("--slam", "slams", multiple=True, type=click.Choice(SLAMS), default=list(SLAMS))
@click.option(
    "--sensor", "sensors", multiple=True, type=click.Choice(SENSORS), default=list(SENSORS)
)
@click.option("--agent", "agents", multiple=True, default=["utility", "scout"])
@click.option("--starts", default=1)
def main(maps: tuple, slams: tuple, sensors: tuple, agents: tuple, starts: int) -> None:
    worlds = {path: np.asarray(mars_jax.load_map(path).obstacles) for path in maps}
    worlds = worlds or {"generated": generated_building(0)}
    print("map, slam, sensor, agent, start", *Trial._fields, sep=", ")
    for job in itertools.product(worlds, slams, sensors, agents, range(starts)):
        name, slam, sensor, agent, seed = job
        planner = getattr(mars_jax.agents, agent)
        end, mapped, metres, seconds = trial(
            worlds[name], SLAMS[slam], SENSORS[sensor], planner, seed
        )
        print(*job, end, f"{mapped:.3f}", f"{metres:.1f}", seconds, sep=", ", flush=True)


if __name__ == "__main__":
    main()
