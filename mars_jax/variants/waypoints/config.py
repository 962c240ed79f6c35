"""The keywords of the two waypoint games."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import jax
import numpy as np

from mars_jax.core import level_sets
from mars_jax.core.level import Level
from mars_jax.core.terrain import Terrain
from mars_jax.host import checks, pytree
from mars_jax.mapping.layouts import Lattice
from mars_jax.mapping.metres import BOUNDS, USUAL, Lengths
from mars_jax.variants import families
from mars_jax.variants.config import MAX_SIDE, BaseConfig, check_start, option
from mars_jax.variants.waypoints.buildings import DUNGEON_TILE, Dungeon, Enlarged
from mars_jax.variants.waypoints.game import BONUS_REWARD, WaypointGame
from mars_jax.variants.waypoints.goals import Goal, ReachableFloor
from mars_jax.variants.waypoints.scanner import Scanner
from mars_jax.variants.waypoints.starts import OpenGround, TileCorners

_GENERATED_CELL_METRES = 0.1
_TILE_METRES = 0.6
_SQUARE_WITHIN = 0.01
_TERRAINS: dict[str, Terrain] = {
    "rooms": families.Rooms(),
    "caves": families.Caves(),
    "maze": families.Maze(corridor=3),
}
_TERRAINS |= {"mixed": families.Mixed(tuple(_TERRAINS.values())), "dungeon": Dungeon()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class WaypointConfig(BaseConfig):
    """The keywords that both waypoint games take."""

    start: tuple[int, int] | str | None = option(None, check_start)
    bonus_reward: float = option(BONUS_REWARD, checks.number)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DungeonConfig(WaypointConfig):
    """ARiADNE's rules, in pixels. It is won with 250 cells fewer than `coverage_goal`."""

    grid_size: tuple[int, int] = option((480, 640), checks.pair, Lattice.points_a_side, MAX_SIDE)
    max_steps_in_episode: int = option(128, checks.integer, 1, 10**9)
    coverage_goal: float = option(1.0, checks.number, 0, 1)

    map_start: ClassVar[str | None] = "ariadne"

    def game(self) -> WaypointGame:
        scanner = Scanner(reach=80, rays=720, depth=9)
        return WaypointGame(
            layout=Lattice(self.grid_size, scanner.reach),
            terrain=Enlarged(Dungeon(), DUNGEON_TILE),
            sensor=scanner,
            starts=TileCorners(),
            goal=Goal(spare_cells=250),
            preset="dungeons",
            start=self.start or "random",
            moves_starts=self.moves_starts,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuildingConfig(WaypointConfig):
    """The rules in metres.

    Attributes:
        metres_per_cell: by default that of the maps that are played, or 0.1 for generated ones.
    """

    grid_size: tuple[int, int] = option((312, 312), checks.pair, 2, MAX_SIDE)
    terrain: str = option("rooms", checks.choice, _TERRAINS)
    metres_per_cell: float | None = option(None, checks.optional(checks.number), 1e-6, 1e6)
    lidar_range_m: float = option(USUAL.lidar_range_m, checks.number, *BOUNDS["lidar_range_m"])
    radius_m: float = option(USUAL.radius_m, checks.number, *BOUNDS["radius_m"])
    spacing_m: float = option(USUAL.spacing_m, checks.number, *BOUNDS["spacing_m"])
    max_path_m: float | None = option(None, checks.optional(checks.number), 0, 1e12)
    max_steps_in_episode: int = option(10_000, checks.integer, 1, 10**9)
    coverage_goal: float = option(0.99, checks.number, 0, 1)

    @property
    def cell_metres(self) -> tuple[float, float]:
        metres = self.metres_per_cell or _GENERATED_CELL_METRES
        return metres, metres

    @property
    def lengths(self) -> Lengths:
        return Lengths(self.lidar_range_m, self.radius_m, self.spacing_m)

    def game(self) -> WaypointGame:
        metres, _ = self.cell_metres
        layout = self.lengths.tiles(self.grid_size, metres)
        return WaypointGame(
            layout=layout,
            terrain=Enlarged(_TERRAINS[self.terrain], max(1, round(_TILE_METRES / metres))),
            sensor=Scanner(layout.reach),
            starts=OpenGround(),
            goal=ReachableFloor(),
            preset="buildings",
            start=self.start or "random",
            moves_starts=self.moves_starts,
            max_path=math.inf if self.max_path_m is None else self.max_path_m / metres,
            metres_per_cell=metres,
        )

    def replace(self, /, **overrides: Any) -> Self:
        if overrides.get("levels") is None:
            return super().replace(**overrides)
        levels = level_sets.as_set(overrides["levels"])
        given = super().replace(
            metres_per_cell=overrides.get("metres_per_cell", self.metres_per_cell)
        )
        scale = given.scale_keywords(given.scaled(levels))
        return super().replace(**overrides | scale | {"levels": levels})

    def scaled(self, level: Level) -> Level:
        own = np.asarray(jax.device_get(level.cell_metres))
        if own.all():
            self._check_scale(level, self.metres_per_cell)
            return level
        if self.metres_per_cell is None:
            raise ValueError(
                "the map has no scale, which a game in metres needs; give the size of a cell with "
                f"{checks.argument('metres_per_cell')}"
            )
        filled = np.where(own > 0, own, np.float32(self.metres_per_cell))
        return self.scaled(dataclasses.replace(level, cell_metres=filled))

    def scale_keywords(self, level: Level) -> dict[str, Any]:
        metres = float(f"{np.mean(level.cell_metres):.6g}")
        self._check_scale(level, metres)
        return {"metres_per_cell": metres}

    def check_level(self, level: Level) -> None:
        if pytree.is_concrete(level.cell_metres):
            self._check_scale(self.scaled(level), self.cell_metres[0])

    def _check_scale(self, level: Level, metres: float | None) -> None:
        sides = np.asarray(level.cell_metres)
        is_square = np.allclose(sides[..., 0], sides[..., 1], rtol=_SQUARE_WITHIN)
        if not is_square or (level.cell_skew > _SQUARE_WITHIN * sides[..., 0]).any():
            raise ValueError("a game in metres needs square cells, and this map's are not")
        if metres and not np.allclose(sides, metres, rtol=_SQUARE_WITHIN):
            found = " and ".join(f"{x:g}" for x in np.unique(sides.mean(-1)))
            raise ValueError(
                f"the cells of the map are {found} m, but those of the environment {metres:g} m; "
                "make an environment for each scale, with levels= or metres_per_cell="
            )


CONFIGS = {"MarsWaypoints-Dungeon-v0": DungeonConfig(), "MarsWaypoints-v0": BuildingConfig()}
