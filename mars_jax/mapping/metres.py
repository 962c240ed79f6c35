"""Turning a rover's lengths in metres into the layout of its graph in cells, within limits."""

import math
from typing import NamedTuple

from mars_jax.kernels.bitmap import Shape
from mars_jax.mapping.layouts import Tiles

LEAST_REACH = 20
MOST_REACH = 400
MOST_RADIUS = 32
LEAST_SPACING = 2
MOST_SPACING = 128
MOST_NODES = 2**18

BOUNDS = {"lidar_range_m": (1e-6, 1e9), "radius_m": (0, 1e9), "spacing_m": (1e-6, 1e9)}
"""What each length may be, before the size of a cell is known."""


class Lengths(NamedTuple):
    """The sensor's range, the rover's radius and the spacing of the nodes, in metres."""

    lidar_range_m: float = 10.0
    radius_m: float = 0.2
    spacing_m: float = 0.8

    def tiles(self, shape: Shape, cell_m: float) -> Tiles:
        """Make the layout for cells of this size. It refuses lengths that lie past the limits."""
        layout = Tiles(
            shape=shape,
            reach=int(self._in_cells("lidar_range_m", cell_m, LEAST_REACH, MOST_REACH)),
            radius=self.radius(cell_m),
            spacing=self.spacing(cell_m),
        )
        if layout.reach < layout.radius + 2 * layout.spacing:
            raise ValueError(
                "lidar_range_m must be at least radius_m and twice spacing_m, or the rover would "
                "see no node to drive to"
            )
        return check_nodes(layout)

    def radius(self, cell_m: float) -> float:
        return self._in_cells("radius_m", cell_m, 0, MOST_RADIUS)

    def spacing(self, cell_m: float) -> int:
        return round(self._in_cells("spacing_m", cell_m, LEAST_SPACING, MOST_SPACING))

    def _in_cells(self, name: str, cell_m: float, least: int, most: int) -> float:
        metres = getattr(self, name)
        cells = round(metres / cell_m, 4)
        if not least <= cells <= most:
            raise ValueError(
                f"{name} must be from {least} to {most} cells, which at {cell_m:g} m a cell "
                f"is {least * cell_m:g} to {most * cell_m:g} m, not {metres:g}"
            )
        return cells


USUAL = Lengths()


def check_nodes(layout: Tiles) -> Tiles:
    nodes = math.prod(layout.tiles)
    if nodes > MOST_NODES:
        raise ValueError(
            f"this map would have {nodes:,} nodes, and the most is {MOST_NODES:,}; "
            "take a wider spacing_m"
        )
    return layout
