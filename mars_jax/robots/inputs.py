"""Checking the map and the pose that an explorer is given."""

import math
from typing import Any

import numpy as np

from mars_jax.host import checks
from mars_jax.robots import cells
from mars_jax.robots.occupancy import UNKNOWN, OccupancyGrid, Point, Pose, numbers
from mars_jax.robots.settings import Settings

# A SLAM cuts its map to what it has seen, so a robot may be so far off it; or further, if it has
# driven there from within so many metres.
_OFF_THE_MAP_M = 0.75
_LONGEST_DRIVE_M = 2.0
_LEAST_CELL_M = 0.001

# A costmap has 99 on every known cell beside a wall. A SLAM's map has it on a few, by chance.
_LETHAL = 100
_INSCRIBED = 99
_LEAST_RINGED_SHARE = 0.9
_LEAST_RINGED_CELLS = 20


def pose_of(given: Any, settings: Settings) -> Pose:
    """Read (x, y, yaw), or (x, y) for a sensor that sees all round."""
    if np.array(given, object).shape != (2,):
        x, y, yaw = numbers("the position", given, "x, y, yaw")
        return Pose((x, y), yaw)
    if not settings.sees_all_round:
        raise ValueError("with a field_of_view, the position must have a yaw: (x, y, yaw)")
    return Pose(numbers("the position", given, "x, y"), 0.0)


def check_map(grid: Any) -> None:
    if not isinstance(grid, OccupancyGrid):
        raise ValueError(
            f"the map must be a mars_jax.OccupancyGrid, not {checks.brief(grid)}; "
            "OccupancyGrid.from_message makes one from a ROS message"
        )
    checks.number("the map's resolution", grid.resolution, _LEAST_CELL_M)
    if _is_costmap(grid.values):
        raise ValueError(
            "this is a Nav2 costmap, whose walls are all ringed with 99; give the SLAM's /map"
        )


def check_on_map(grid: OccupancyGrid, position: Point, visited: np.ndarray) -> None:
    """Refuse a position that is far from both the map and the float[n, 2] points visited."""
    cell = grid.frame.to_cells(position)
    outside = cell - cell.clip(0, grid.values.shape[::-1])
    if math.hypot(*outside) * grid.resolution <= _OFF_THE_MAP_M or not grid.values.size:
        return
    if np.hypot(*(visited - position).T).min(initial=math.inf) > _LONGEST_DRIVE_M:
        x, y = position
        raise ValueError(
            f"the position ({x:g}, {y:g}) is off the map; is it in the map's frame, and in metres?"
        )


def _is_costmap(values: np.ndarray) -> bool:
    if np.count_nonzero(values == _INSCRIBED) < _LEAST_RINGED_CELLS:
        return False
    beside = values[cells.dilated(values == _LETHAL, 1)]
    beside = beside[(beside != _LETHAL) & (beside != UNKNOWN)]
    ringed = int(np.count_nonzero(beside == _INSCRIBED))
    return ringed >= max(_LEAST_RINGED_CELLS, _LEAST_RINGED_SHARE * len(beside))
