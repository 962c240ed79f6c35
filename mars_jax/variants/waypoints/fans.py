"""The lines of a scan, worked out on the host for a square window with the rover in its middle.

Every line reaches a cell at the same step, |x| + |y|, and the lines through a cell are neighbours.
So a cell is seen if any of that range of lines gets as far as that step.
"""

import math
from typing import NamedTuple

import numpy as np

from mars_jax.mapping import lines


class Fan(NamedTuple):
    """Some lines in the order of their angles, and the range of them that passes each cell.

    Attributes:
        ends: int32[lines, 2], the offsets at which they end.
        x, y: int32[steps, lines], their cells in the window. Past a line's end, that is the middle.
        lengths: int32[lines].
        arrivals: int32[side, side], the step at which lines reach each cell; `steps` if none does.
        levels: int32[side, side]. The lines through a cell are two runs of 2 ** level.
        runs: int32[2, side, side], the first line of each. The runs may overlap.
    """

    ends: np.ndarray
    x: np.ndarray
    y: np.ndarray
    lengths: np.ndarray
    arrivals: np.ndarray
    levels: np.ndarray
    runs: np.ndarray


def at_even_angles(rays: int, length: float) -> tuple[Fan, np.ndarray]:
    """Make the lines to the rounded points at this distance. Several rays may share one.

    A half rounds to the even column or row, so a ray's line may depend on where it begins.

    Returns:
        The fan, and the int[2, 2, rays] line of each ray, from an even or odd x and then y. The
        first ray points along +x.
    """
    angles = 2 * np.pi * np.arange(rays) / rays
    exact = (length * np.stack([np.cos(angles), np.sin(angles)], 1)).round(9)
    starts = np.indices((2, 2)).transpose(1, 2, 0)[:, :, None]
    ends, line_of_ray = _in_order((np.rint(starts + exact) - starts).reshape(-1, 2))
    return _fan(ends, math.ceil(length), math.inf), line_of_ray.reshape(2, 2, rays)


def without_gaps(reach: int) -> Fan:
    """Make enough lines to pass through every cell within reach."""
    # Lines to every cell of a diamond pass through every cell inside it.
    radius = math.ceil(math.sqrt(2) * reach) + 1
    x = np.arange(-radius, radius + 1)
    ends, _ = _in_order(np.concatenate([[x, radius - abs(x)], [x, abs(x) - radius]], 1).T)
    return _fan(ends, reach, reach)


def _in_order(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the distinct ones of [n, 2] offsets by their angles, and find where each has gone."""
    distinct, places = np.unique(ends.astype(np.int32), axis=0, return_inverse=True)
    order = np.argsort(np.arctan2(distinct[:, 1], distinct[:, 0]))
    return distinct[order], order.argsort()[places]


def _fan(ends: np.ndarray, reach: int, cut_off: float) -> Fan:
    side = 2 * reach + 1
    dx, dy = ends.T
    count = len(ends)
    steps = np.arange((abs(dx) + abs(dy)).max(), dtype=np.int32)[:, None]
    x, y = lines.offsets(dx, dy, steps)
    on_line = (steps < abs(dx) + abs(dy)) & (x**2 + y**2 <= cut_off**2)
    x, y = (reach + offset * on_line for offset in (x, y))

    # Counted from any one line through a cell, the others lie a little before or after it.
    visited = y[on_line], x[on_line]
    step, line = np.nonzero(on_line)
    anchor, before, after = np.zeros((3, side, side), np.int32)
    anchor[visited] = line
    turn = (line - anchor[visited] + count // 2) % count - count // 2
    np.minimum.at(before, visited, turn)
    np.maximum.at(after, visited, turn)
    levels = np.log2(after - before + 1).astype(np.int32)
    runs = np.stack([anchor + before, anchor + after + 1 - 2**levels]) % count

    arrivals = np.full((side, side), len(steps), np.int32)
    arrivals[visited] = step
    return Fan(ends, x, y, on_line.sum(0, dtype=np.int32), arrivals, levels, runs)
