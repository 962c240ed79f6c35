"""Small maps that never change, and a robot that drives on them."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from mars_jax import Explorer, OccupancyGrid, agents

CELL = 0.05


class Drive(NamedTuple):
    plans: list
    places: np.ndarray

    @property
    def statuses(self):
        """Each status once for as long as it lasted."""
        return [status for status, _ in itertools.groupby(plan.status for plan in self.plans)]

    @property
    def metres(self):
        return np.linalg.norm(np.diff(self.places, axis=0), axis=1).sum()


def room(height, width):
    return np.pad(np.zeros((height, width), np.int8), 1, constant_values=100)


def changed(values, cells, value):
    values = values.copy()
    values[cells] = value
    return values


def two_rooms(door=16):
    """A door at x = 3 m leads to a room whose far side is unknown."""
    values = changed(room(78, 138), np.s_[:, 60:62], 100)
    values[32 : 32 + door, 60:62] = 0
    return changed(values, np.s_[:, 132:], -1)


def clearances(grid, path):
    """How far each of many points along a path is from the middle of the nearest wall's cell."""
    walls = grid.frame.middle_of(np.argwhere(grid.values >= 65)[:, ::-1])
    walls = walls[np.hypot(*(walls - path[0]).T) < 6]
    points = np.vstack([np.linspace(*ends, 30) for ends in itertools.pairwise(path)])
    return np.linalg.norm(points[:, None] - walls, axis=2).min(1, initial=math.inf)


def drive(grid, start, explorer=None, stride=math.inf, short=0, until=None, seconds=range(600)):
    """Follow each plan's path for a stride, but stop short of its goal. No path may near a wall."""
    grid = grid if isinstance(grid, OccupancyGrid) else OccupancyGrid(grid, CELL)
    explorer = explorer or Explorer(agents.utility)
    plans, places = [], [np.array(start, float)]
    for second in seconds:
        plan = explorer.plan(grid, (*places[-1], 0), time=second)
        plans.append(plan)
        if plan.status in ("finished", "blocked") or (until and until(places[-1])):
            break
        if plan.status == "driving":
            gaps = clearances(grid, plan.path)
            assert gaps.min() >= min(0.19, gaps[0] - 0.05)
        lengths = np.r_[0, np.linalg.norm(np.diff(plan.path, axis=0), axis=1).cumsum()]
        length = min(stride, lengths[-1] - short)
        places += list(plan.path[1:][lengths[1:] < length])
        places.append(np.array([np.interp(length, lengths, axis) for axis in plan.path.T]))
    return Drive(plans, np.array(places))
