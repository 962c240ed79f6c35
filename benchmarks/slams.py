"""Sensors, and the rules by which SLAMs make their maps by default. Poses are always true."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from mars_jax import OccupancyGrid

CELL_M = 0.05
NOISE_M = 0.01


class Scan(NamedTuple):
    """A scan has float[n] angles in the map's frame, and ranges that are infinite for no return."""

    position: np.ndarray
    yaw: float
    seconds: float
    angles: np.ndarray
    ranges: np.ndarray

    def cells(self, shape: tuple[int, int], empty_m: float) -> tuple[np.ndarray, np.ndarray]:
        """List the flat cells that each beam crosses, and those that are hit.

        A beam with no return crosses `empty_m`, or is dropped if that is 0.
        """
        has_return = self.ranges < math.inf
        lengths = np.where(has_return, self.ranges, empty_m)
        ends = self.position + lengths[:, None] * _directions(self.angles)
        start = self.position // CELL_M
        offsets = ends // CELL_M - start
        steps = abs(offsets).max(1)
        beam, step = np.nonzero(np.arange(steps.max(initial=0) + 1) <= steps[:, None])
        crossed = np.rint(start + offsets[beam] * (step / np.maximum(steps, 1)[beam])[:, None])
        return _flat(crossed[lengths[beam] > 0], shape), _flat((start + offsets)[has_return], shape)


class Sensor(NamedTuple):
    beams: int
    blind_m: float
    range_m: float
    field_of_view: float

    def scan(
        self, walls: np.ndarray, pose: np.ndarray, seconds: float, random: np.random.Generator
    ) -> Scan:
        half = math.radians(self.field_of_view / 2) * (1 - 1 / self.beams)
        angles = pose[2] + np.linspace(-half, half, self.beams)
        directions = _directions(angles)
        ranges = np.full(self.beams, math.inf)
        for metre in np.arange(self.range_m):
            going = np.flatnonzero(ranges == math.inf)
            along = np.arange(metre, min(metre + 1, self.range_m), CELL_M / 2)
            points = pose[:2] + along[:, None, None] * directions[going]
            is_wall = walls.take(_flat(np.floor(points / CELL_M), walls.shape))
            ranges[going] = np.where(is_wall, along[:, None], math.inf).min(0)
        ranges += random.normal(0, NOISE_M, self.beams)
        is_kept = ranges > self.blind_m
        return Scan(pose[:2].copy(), pose[2], seconds, angles[is_kept], ranges[is_kept])


SENSORS = {
    "short": Sensor(beams=360, blind_m=0.12, range_m=3.5, field_of_view=360),
    "long": Sensor(beams=720, blind_m=0.15, range_m=12, field_of_view=360),
    "half": Sensor(beams=360, blind_m=0.1, range_m=10, field_of_view=180),
    "camera": Sensor(beams=320, blind_m=0.3, range_m=4, field_of_view=87),
}


class Slam:
    """A SLAM takes some of the scans, and publishes its map every so many seconds."""

    map_every_s: float

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.last: Scan | None = None

    def offer(self, scan: Scan) -> None:
        if self.last is None or self.wants(scan, self.last):
            self.last = scan
            self.insert(scan)

    def wants(self, scan: Scan, last: Scan) -> bool:
        raise NotImplementedError

    def insert(self, scan: Scan) -> None:
        raise NotImplementedError

    def values(self) -> np.ndarray:
        """The int[H, W] occupancy of the whole world."""
        raise NotImplementedError

    def grid(self) -> OccupancyGrid:
        """The map, cut to what has been seen."""
        values = self.values()
        boxes = ndimage.find_objects(np.int8(values >= 0))
        rows, columns = boxes[0] if boxes else np.s_[0:0, 0:0]
        origin = columns.start * CELL_M, rows.start * CELL_M, 0
        return OccupancyGrid(values[rows, columns], CELL_M, origin)


class SlamToolbox(Slam):
    """It scans after a drive alone, drops beams with no return, and needs three for a cell."""

    map_every_s = 5

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__(shape)
        self.beams = np.zeros(shape, int)
        self.hits = np.zeros(shape, int)

    def wants(self, scan: Scan, last: Scan) -> bool:
        return math.dist(scan.position, last.position) >= 0.45

    def insert(self, scan: Scan) -> None:
        crossed, hit = scan.cells(self.shape, empty_m=0)
        for counts, cells in (self.beams, crossed), (self.beams, hit), (self.hits, hit):
            np.add.at(counts.ravel(), cells, 1)

    def values(self) -> np.ndarray:
        return np.where(self.beams >= 3, 100 * (10 * self.hits > self.beams), -1)


class Cartographer(Slam):
    """Each scan moves a cell's chance a little: a hit has 0.55, and a miss 0.49."""

    map_every_s = 1

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__(shape)
        self.log_odds = np.zeros(shape)
        self.is_known = np.zeros(shape, bool)

    def wants(self, scan: Scan, last: Scan) -> bool:
        has_moved = math.dist(scan.position, last.position) > 0.2
        has_turned = abs(scan.yaw - last.yaw) > math.radians(1)
        return has_moved or has_turned or scan.seconds - last.seconds >= 5

    def insert(self, scan: Scan) -> None:
        crossed, hit = scan.cells(self.shape, empty_m=3)
        change = np.zeros(self.shape)
        change.flat[crossed] = special.logit(0.49)
        change.flat[hit] = special.logit(0.55)
        self.log_odds = (self.log_odds + change).clip(special.logit(0.1), special.logit(0.9))
        self.is_known |= change != 0

    def values(self) -> np.ndarray:
        return np.where(self.is_known, np.rint(100 * special.expit(self.log_odds)), -1).astype(int)


SLAMS = {"slam_toolbox": SlamToolbox, "cartographer": Cartographer}


def _directions(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], 1)


def _flat(cells: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Number [..., 2] columns and rows. Those off the world go to its edge."""
    x, y = np.moveaxis(cells.astype(int), -1, 0)
    return np.ravel_multi_index((y, x), shape, mode="clip")
