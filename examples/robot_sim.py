"""A differential robot explores a building in ir-sim, on a map that it builds from its own LIDAR.

It needs `pip install ir-sim`, and writes robot.gif. Give it a ROS map's YAML or a DungeonMap, or
nothing for a small generated building.
"""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import contourpy
import irsim
import jax
import numpy as np
import shapely
import yaml
from PIL import Image, ImageDraw
from scipy import ndimage

import mars_jax
from mars_jax.render.media import save_film

CELL_M = 0.05
BODY_M = 0.12
CLEARANCE_M = 0.2
RANGE_M = 10.0
NOISE_M = 0.02
BEAMS = 720
STEP_S = 0.5
SPEED = 0.5
TURN_RATE = 3.0
PATIENCE = 40
MOST_STEPS = 20_000


class Trip(NamedTuple):
    """`seen` is the share of the floor that the robot can reach, and has mapped as free."""

    finished: bool
    collided: bool
    metres: float
    seen: float


class Mapper:
    """Counts of hits and passes. Its grid is cut to what was seen, so it grows as SLAM's does."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.hits = np.zeros(shape, np.int32)
        self.passes = np.zeros(shape, np.int32)

    def add(self, pose: np.ndarray, scan: dict[str, Any]) -> None:
        ranges = np.asarray(scan["ranges"])
        angles = pose[2] + np.linspace(scan["angle_min"], scan["angle_max"], len(ranges))
        ways = np.stack([np.cos(angles), np.sin(angles)], 1)
        along = np.arange(0, RANGE_M, CELL_M / 2)[:, None]
        passed = (pose[:2] + along[..., None] * ways)[along < ranges - CELL_M]
        ends = (pose[:2] + ranges[:, None] * ways)[ranges < RANGE_M - 5 * NOISE_M]
        for counts, points in (self.passes, passed), (self.hits, ends):
            x, y = (points / CELL_M).astype(int).clip(0, np.subtract(counts.shape[::-1], 1)).T
            counts[y, x] += 1

    @property
    def values(self) -> np.ndarray:
        occupancy = np.where(2 * self.hits > self.passes, 100, 0)
        return np.where(self.hits + self.passes > 0, occupancy, -1)

    def grid(self) -> mars_jax.OccupancyGrid:
        values = self.values
        (rows, columns), *_ = ndimage.find_objects(np.int8(values >= 0))
        origin = columns.start * CELL_M, rows.start * CELL_M, 0
        return mars_jax.OccupancyGrid(values[rows, columns], CELL_M, origin)


def simulator(walls: np.ndarray, start: np.ndarray, seed: int) -> Any:
    """The walls go in as outlines, which ir-sim scans far faster than an image."""
    outlines = contourpy.contour_generator(z=np.float32(walls)).lines(0.5)
    lines = [shapely.LineString((x + 0.5) * CELL_M).simplify(CELL_M / 2) for x in outlines]
    shapes = [{"name": "linestring", "vertices": np.array(x.coords).tolist()} for x in lines]
    lidar = {"name": "lidar2d", "range_max": RANGE_M, "angle_range": 2 * math.pi, "number": BEAMS}
    height, width = np.multiply(walls.shape, CELL_M).tolist()
    world = {
        "world": {"height": height, "width": width, "step_time": STEP_S, "sample_time": STEP_S},
        "robot": {
            "kinematics": {"name": "diff"},
            "shape": {"name": "circle", "radius": BODY_M},
            "state": [*start.tolist(), 0],
            "vel_min": [-SPEED, -TURN_RATE],
            "vel_max": [SPEED, TURN_RATE],
            "sensors": [lidar | {"noise": True, "std": NOISE_M}],
        },
        "obstacle": [{"shape": shape, "state": [0, 0, 0]} for shape in shapes],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "world.yaml")
        path.write_text(yaml.safe_dump(world))
        return irsim.make(str(path), headless=True, log_level="ERROR", seed=seed)


def steer(pose: np.ndarray, target: np.ndarray) -> list[float]:
    """Turn on the spot, and then drive straight -> the speed and the rate of turn."""
    offset = target - pose[:2]
    turn = math.remainder(math.atan2(offset[1], offset[0]) - pose[2], 2 * math.pi)
    speed = min(SPEED, math.hypot(*offset) / STEP_S) if abs(turn) < 0.05 else 0.0
    return [speed, float(np.clip(turn / STEP_S, -TURN_RATE, TURN_RATE))]


def explore(
    walls: np.ndarray, planner: Any, seed: int, watch: Callable[..., None] = lambda *_: None
) -> Trip:
    """On bool[H, W] walls, from a random start with room for the robot."""
    walls = np.pad(walls, 4, constant_values=True)
    clearance = ndimage.distance_transform_edt(~walls) * CELL_M
    regions, _ = ndimage.label(clearance > CLEARANCE_M + CELL_M)
    floor = regions == 1 + np.bincount(regions.ravel())[1:].argmax()
    start = np.random.default_rng(seed).choice(np.argwhere(floor & (clearance > 0.4)))[::-1]

    world = simulator(walls, (start + 0.5) * CELL_M, seed)
    mapper = Mapper(walls.shape)
    explorer = mars_jax.Explorer(planner, lidar_range_m=RANGE_M, radius_m=CLEARANCE_M)
    world.step([0.0, 0.0])
    route = []
    goals = []
    for _ in range(MOST_STEPS):
        pose = world.get_robot_state().ravel()[:3]
        mapper.add(pose, world.get_lidar_scan())
        plan = explorer.plan(mapper.grid(), pose[:2])
        route.append(pose[:2])
        goals.append(plan.goal)
        watch(mapper, route, plan)
        if plan.finished or world.robot.collision:
            break
        if goals[-PATIENCE:] == [plan.goal] * PATIENCE:
            explorer.give_up(plan.goal)
        ahead = next((x for x in plan.path[1:] if math.dist(x, pose[:2]) > 0.01), plan.path[-1])
        world.step(steer(pose, ahead))
    metres = np.linalg.norm(np.diff(route, axis=0), axis=1).sum()
    return Trip(plan.finished, world.robot.collision, metres, (mapper.values[floor] == 0).mean())


def picture(mapper: Mapper, route: list[np.ndarray], plan: Any) -> np.ndarray:
    values = mapper.values
    greys = np.select([values < 0, values > 0], np.uint8([190, 30]), np.uint8(255))
    image = Image.fromarray(greys).convert("RGB")
    pen = ImageDraw.Draw(image)
    pen.line((np.array(route) / CELL_M).ravel().tolist(), (0, 114, 178), 2)
    pen.line((plan.path / CELL_M).ravel().tolist(), (213, 94, 0), 2)
    pen.circle((route[-1] / CELL_M).tolist(), BODY_M / CELL_M + 1, (0, 114, 178))
    return np.array(image)


def walls_of(path: str | None) -> np.ndarray:
    if path is not None:
        return np.asarray(mars_jax.load_map(path).obstacles)
    env = mars_jax.make("MarsWaypoints-v0", grid_size=(168, 240), metres_per_cell=CELL_M)
    return np.asarray(env.sample_level(jax.random.key(1)).obstacles)


@click.command(help=__doc__)
@click.argument("path", required=False)
@click.option(
    "--agent", default="scout", type=click.Choice(["scout", "utility", "frontier", "tour"])
)
@click.option("--seed", default=0)
def main(path: str | None, agent: str, seed: int) -> None:
    frames = []

    def film(*now: Any) -> None:
        frames.append(picture(*now))

    trip = explore(walls_of(path), getattr(mars_jax.agents, agent), seed, film)
    print(
        f"{'Finished' if trip.finished else 'Stopped'} after {trip.metres:.1f} m, with "
        f"{trip.seen:.1%} of the floor seen and {'a' if trip.collided else 'no'} collision."
    )
    save_film("robot.gif", frames[:: 1 + len(frames) // 150])
    print("Wrote robot.gif")


if __name__ == "__main__":
    main(standalone_mode=False)
