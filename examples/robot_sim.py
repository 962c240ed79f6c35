"""A differential robot explores a building in ir-sim, on a map made by slam_toolbox's rules.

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
MARGIN_M = 0.02
MOST_STEPS = 20_000


class Trip(NamedTuple):
    """`seen` is the share of the floor that the robot can reach, and has mapped as free."""

    status: str
    collided: bool
    metres: float
    seen: float


class Mapper:
    """Makes a map as slam_toolbox does by default: sparse, late, and cut to what it has seen."""

    SCAN_EVERY_M = 0.45
    MAP_EVERY_S = 5
    LEAST_BEAMS = 3
    LEAST_HIT_SHARE = 0.1

    def __init__(self, shape: tuple[int, int]) -> None:
        self.hits = np.zeros(shape, np.int32)
        self.beams = np.zeros(shape, np.int32)
        self.scanned_at = None
        self.values = np.full(shape, -1)

    def add(self, position: np.ndarray, ends: np.ndarray, seconds: float) -> None:
        """Take the float[n, 2] ends of the beams that had a return."""
        if self.scanned_at is None or math.dist(position, self.scanned_at) >= self.SCAN_EVERY_M:
            self.scanned_at = position
            self.count(position // CELL_M, ends // CELL_M)
        if seconds % self.MAP_EVERY_S == 0:
            is_wall = self.hits > self.LEAST_HIT_SHARE * self.beams
            self.values = np.where(self.beams >= self.LEAST_BEAMS, 100 * is_wall, -1)

    def count(self, start: np.ndarray, ends: np.ndarray) -> None:
        for end in ends:
            x, y = np.linspace(start, end, int(abs(end - start).max()) + 1).round().astype(int).T
            self.beams[y, x] += 1
            self.beams[y[-1], x[-1]] += 1
            self.hits[y[-1], x[-1]] += 1

    def grid(self) -> mars_jax.OccupancyGrid:
        boxes = ndimage.find_objects(np.int8(self.values >= 0))
        rows, columns = boxes[0] if boxes else np.s_[0:0, 0:0]
        origin = columns.start * CELL_M, rows.start * CELL_M, 0
        return mars_jax.OccupancyGrid(self.values[rows, columns], CELL_M, origin)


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


def returns(pose: np.ndarray, scan: dict[str, Any], smoothing: int = 1) -> np.ndarray:
    """The float[n, 2] points at which the beams ended. Those with no return are dropped."""
    ranges = ndimage.median_filter(scan["ranges"], smoothing, mode="wrap")
    angles = pose[2] + np.linspace(scan["angle_min"], scan["angle_max"], len(ranges))
    ends = pose[:2] + ranges[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    return ends[ranges < RANGE_M - 5 * NOISE_M]


def steer(pose: np.ndarray, path: np.ndarray, obstacles: np.ndarray) -> list[float]:
    """Turn on the spot, and then drive straight. It gives the speed and the rate of turn.

    The map is late, so the robot also stops short of the float[n, 2] points of its newest scan.
    """
    target = next((x for x in path[1:] if math.dist(x, pose[:2]) > 0.01), None)
    if target is None:
        return [0.0, 0.0]
    offset = target - pose[:2]
    turn = math.remainder(math.atan2(offset[1], offset[0]) - pose[2], math.tau)
    metres = min(SPEED * STEP_S, math.hypot(*offset), room_ahead(pose, obstacles))
    speed = metres / STEP_S if abs(turn) < 0.05 else 0.0
    return [speed, float(np.clip(turn / STEP_S, -TURN_RATE, TURN_RATE))]


def room_ahead(pose: np.ndarray, obstacles: np.ndarray) -> float:
    """How far the robot can drive straight on before it comes too near to one of the points."""
    cosine, sine = math.cos(pose[2]), math.sin(pose[2])
    ahead, aside = np.array([[cosine, sine], [-sine, cosine]]) @ (obstacles - pose[:2]).T
    clearance = BODY_M + MARGIN_M
    in_the_way = (ahead > 0) & (abs(aside) < clearance)
    rooms = ahead[in_the_way] - np.sqrt(clearance**2 - aside[in_the_way] ** 2)
    return max(0.0, rooms.min(initial=math.inf))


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
    for step in range(MOST_STEPS):
        pose = world.get_robot_state().ravel()[:3].copy()
        scan = world.get_lidar_scan()
        mapper.add(pose[:2], returns(pose, scan), step * STEP_S)
        plan = explorer.plan(mapper.grid(), pose, time=step * STEP_S)
        route.append(pose[:2])
        watch(mapper, route, plan)
        if plan.status in ("finished", "blocked") or world.robot.collision:
            break
        world.step(steer(pose, plan.path, returns(pose, scan, smoothing=9)))
    metres = np.linalg.norm(np.diff(route, axis=0), axis=1).sum()
    return Trip(plan.status, world.robot.collision, metres, (mapper.values[floor] == 0).mean())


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
        f"{trip.status.capitalize()} after {trip.metres:.1f} m, with "
        f"{trip.seen:.1%} of the floor seen and {'a' if trip.collided else 'no'} collision."
    )
    save_film("robot.gif", frames[:: 1 + len(frames) // 150])
    print("Wrote robot.gif")


if __name__ == "__main__":
    main(standalone_mode=False)
