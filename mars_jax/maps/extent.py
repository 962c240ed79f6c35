"""Which part of a map file is read, and whether that is too much."""

import dataclasses
import math
from typing import Any

import numpy as np

from mars_jax.host import checks
from mars_jax.variants.config import MAX_BUILDING_SIDE

MAX_PIXELS = 8192**2


@dataclasses.dataclass(frozen=True)
class Extent:
    """The part of a map's file that is wanted.

    `window` is x, y, width and height in the file's own pixels, or None for all of them.
    """

    cell_size: int
    window: tuple[int, ...] | None
    max_side: int = MAX_BUILDING_SIDE

    def slices(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and columns to take from a file of this size, or `ValueError`."""
        x, y, wide, tall = self.window or (0, 0, width, height)
        if x + wide > width or y + tall > height:
            raise ValueError(
                f"the window {self.window} reaches past the file, {width} wide and {height} high"
            )
        window = checks.argument("window")
        _check_pixels(tall, wide, f"; cut a part with {window}")
        rows = math.ceil(tall / self.cell_size)
        columns = math.ceil(wide / self.cell_size)
        problem = f"the map is {rows}×{columns}, but a side must be from 2 to {self.max_side}"
        if max(rows, columns) > self.max_side:
            coarser = checks.argument("cell_size", math.ceil(max(tall, wide) / self.max_side))
            raise ValueError(f"{problem}; try {coarser}, or {window}")
        if min(rows, columns) < 2:
            raise ValueError(problem)
        return slice(y, y + tall), slice(x, x + wide)

    def check(self, height: int, width: int) -> None:
        """Check the size of a file in a format that must be decoded whole."""
        _check_pixels(height, width)
        self.slices(height, width)

    def cut(self, cells: np.ndarray) -> np.ndarray:
        return cells[self.slices(*cells.shape[:2])]


def check_window(window: Any) -> tuple[int, ...] | None:
    if window is None:
        return None
    if not isinstance(window, list | tuple) or len(window) != 4:
        raise ValueError(f"window is (x, y, width, height), not {checks.brief(window)}")
    return tuple(
        checks.integer(f"each number of {checks.named('window')}", x, 0, 2**31 - 1) for x in window
    )


def _check_pixels(height: int, width: int, advice: str = "") -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"{height}×{width} is past the limit of {MAX_PIXELS:,} pixels{advice}")
