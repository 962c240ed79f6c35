"""What an explorer is told of its robot and its map."""

import math
from typing import Any, NamedTuple, Self

from mars_jax.host import checks
from mars_jax.mapping import metres
from mars_jax.mapping.layouts import Tiles

_BOUNDS = metres.BOUNDS | {
    "field_of_view": (1, 360),
    "goal_tolerance_m": (1e-6, 2),
    "free_thresh": (0, 1),
    "occupied_thresh": (0, 1),
}
# Cells are merged for as long as the radius and the spacing still span so many.
_CELLS_IN_RADIUS = 4
_CELLS_IN_SPACING = 16


class Settings(NamedTuple):
    """The keywords of `Explorer`, with their defaults."""

    lidar_range_m: float = metres.USUAL.lidar_range_m
    radius_m: float = metres.USUAL.radius_m
    spacing_m: float = metres.USUAL.spacing_m
    field_of_view: float = 360
    goal_tolerance_m: float = 0.3
    free_thresh: float = 0.49
    occupied_thresh: float = 0.51

    @classmethod
    def checked(cls, **given: Any) -> Self:
        settings = cls(**{name: checks.number(name, given[name], *_BOUNDS[name]) for name in given})
        if settings.free_thresh > settings.occupied_thresh:
            raise ValueError(
                f"free_thresh, {settings.free_thresh:g}, must not be above occupied_thresh, "
                f"{settings.occupied_thresh:g}"
            )
        return settings

    @property
    def sees_all_round(self) -> bool:
        return self.field_of_view == 360

    def merging(self, cell_m: float) -> int:
        """How many cells of this size, along each side, are planned on as one."""
        wanted = min(self.radius_m / _CELLS_IN_RADIUS, self.spacing_m / _CELLS_IN_SPACING)
        return max(1, math.floor(round(wanted / cell_m, 4)))

    def tiles(self, cell_m: float) -> Tiles:
        """Make the graph's layout for a map with cells of this size. It has no shape yet.

        Its radius reaches the middle of a wall's cell, and so is half a cell more than the robot's.
        """
        merging = self.merging(cell_m)
        merged_m = merging * cell_m
        lengths = metres.Lengths(self.lidar_range_m, self.radius_m, self.spacing_m)
        # A wall may lie in a corner of its merged cell.
        to_corner = (merging - 1) / merging / math.sqrt(2)
        return Tiles(
            shape=(0, 0),
            reach=min(math.ceil(round(self.lidar_range_m / merged_m, 4)), metres.MOST_REACH),
            radius=lengths.radius(merged_m) + to_corner + 0.5,
            spacing=lengths.spacing(merged_m),
        )


DEFAULTS = Settings()
