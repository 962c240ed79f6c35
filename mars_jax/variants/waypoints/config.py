"""The keywords of the waypoint games."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from mars_jax.core import level_sets
from mars_jax.core.level import Level
from mars_jax.core.terrain import Terrain
from mars_jax.host import checks, pytree
from mars_jax.mapping.lattices import StartLattice
from mars_jax.mapping.layouts import Lattice
from mars_jax.mapping.metres import BOUNDS, USUAL, Lengths
from mars_jax.variants import families
from mars_jax.variants.config import MAX_BUILDING_SIDE, MAX_SIDE, BaseConfig, check_start, option
from mars_jax.variants.waypoints import scales
from mars_jax.variants.waypoints.buildings import (
    DUNGEON_TILE,
    WARREN_TILE,
    Dungeon,
    Enlarged,
    Warren,
)
from mars_jax.variants.waypoints.driving import DIRECT, Steered
from mars_jax.variants.waypoints.floor_plans.drafting import TILE_METRES, FloorPlan
from mars_jax.variants.waypoints.floor_plans.offices import Offices
from mars_jax.variants.waypoints.floor_plans.warehouses import Warehouse
from mars_jax.variants.waypoints.game import WaypointGame
from mars_jax.variants.waypoints.goals import Goal, ReachableFloor
from mars_jax.variants.waypoints.rewards import BONUS_REWARD
from mars_jax.variants.waypoints.scanner import Scanner
from mars_jax.variants.waypoints.starts import OpenGround, Scattered, TileCorners

_GENERATED_CELL_METRES = 0.1
_COARSE_TILE_METRES = 0.6
_SMALL_SIDE = 256
_PADDED_SIDE = 512
_DRONE_CELL_METRES = 0.4
_DEGREES_A_METRE = 35
_TEAM_SIZES = 1, 16
_FIELDS_OF_VIEW = 10, 360
_OWN_SCALE = "make an environment for each scale, with levels= or metres_per_cell="
_DRONES_SCALE = "choose a cell size that makes them so, or play MarsWaypoints-v0"
_TERRAINS: dict[str, Terrain] = {
    "rooms": families.Rooms(),
    "caves": families.Caves(),
    "maze": families.Maze(corridor=3),
}
_TERRAINS |= {"mixed": families.Mixed(tuple(_TERRAINS.values())), "dungeon": Dungeon()}
_TERRAINS |= {"offices": Offices(), "warehouse": Warehouse()}


def _in_cells(terrain: Terrain, cell_metres: float) -> Terrain:
    """Enlarge a terrain's tiles to their size in metres, though never to less than a cell."""
    if isinstance(terrain, FloorPlan):
        return Enlarged(terrain, max(1, TILE_METRES / cell_metres))
    return Enlarged(terrain, max(1, round(_COARSE_TILE_METRES / cell_metres)))


def _unless_usual(name: str, value: Any, usual: int, low: int, high: int) -> int | None:
    """None stands for the usual value, so that rows have the same rules whether it is given."""
    value = checks.optional(checks.integer)(name, value, low, high)
    return None if value == usual else value


@dataclasses.dataclass(frozen=True, kw_only=True)
class WaypointConfig(BaseConfig):
    """The keywords that all the waypoint games take."""

    start: tuple[int, int] | str | None = option(None, check_start)
    bonus_reward: float = option(BONUS_REWARD, checks.number)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DungeonConfig(WaypointConfig):
    """ARiADNE's rules, in pixels. It is won with 250 cells fewer than `coverage_goal`."""

    grid_size: tuple[int, int] = option((480, 640), checks.pair, Lattice.points_a_side, MAX_SIDE)
    max_steps_in_episode: int = option(128, checks.integer, 1, 10**9)
    coverage_goal: float = option(1.0, checks.number, 0, 1)

    map_options: ClassVar[Mapping[str, Any]] = {"start": "ariadne"}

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

    grid_size: tuple[int, int] = option((312, 312), checks.pair, 2, MAX_BUILDING_SIDE)
    terrain: str = option("rooms", checks.choice, _TERRAINS)
    metres_per_cell: float | None = option(None, checks.optional(checks.number), 1e-6, 1e6)
    lidar_range_m: float = option(USUAL.lidar_range_m, checks.number, *BOUNDS["lidar_range_m"])
    radius_m: float = option(USUAL.radius_m, checks.number, *BOUNDS["radius_m"])
    spacing_m: float = option(USUAL.spacing_m, checks.number, *BOUNDS["spacing_m"])
    max_path_m: float | None = option(None, checks.optional(checks.number), 0, 1e12)
    max_steps_in_episode: int = option(10_000, checks.integer, 1, 10**9)
    coverage_goal: float = option(0.99, checks.number, 0, 1)
    num_rovers: int | None = option(None, _unless_usual, 1, *_TEAM_SIZES)
    field_of_view: int | None = option(None, _unless_usual, 360, *_FIELDS_OF_VIEW)

    max_side: ClassVar[int] = MAX_BUILDING_SIDE

    def size_for(self, shape: tuple[int, int]) -> tuple[int, int]:
        """A map is padded, so that maps share compiled code and no array tells where one ends."""
        step = _PADDED_SIDE if max(shape) > _SMALL_SIDE else _SMALL_SIDE
        height, width = (step * math.ceil(side / step) for side in shape)
        return height, width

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
        is_team = bool(self.num_rovers or self.field_of_view)
        steered = Steered(self.num_rovers or 1, 2, _DEGREES_A_METRE * metres)
        return WaypointGame(
            layout=layout,
            terrain=_in_cells(_TERRAINS[self.terrain], metres),
            sensor=Scanner(
                layout.reach, field_of_view=self.field_of_view or 360, shows_rim=is_team
            ),
            starts=OpenGround(),
            goal=ReachableFloor(),
            preset="waypoint teams" if is_team else "buildings",
            start=self.start or "random",
            moves_starts=self.moves_starts,
            max_path=math.inf if self.max_path_m is None else self.max_path_m / metres,
            metres_per_cell=metres,
            driver=steered if is_team else DIRECT,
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

    def scale_keywords(self, level: Level) -> dict[str, Any]:
        metres = float(f"{np.mean(level.cell_metres):.6g}")
        scales.check(level, metres, _OWN_SCALE)
        return {"metres_per_cell": metres}

    def scaled(self, level: Level) -> Level:
        return scales.filled(level, self.metres_per_cell, _OWN_SCALE)

    def check_level(self, level: Level) -> None:
        if pytree.is_concrete(level.cell_metres):
            scales.check(self.scaled(level), self.cell_metres[0], _OWN_SCALE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DronesConfig(WaypointConfig):
    """MARVEL's rules, on cells of 0.4 m. It is won with more than `coverage_goal`."""

    grid_size: tuple[int, int] = option((250, 250), checks.pair, 2, MAX_SIDE)
    num_rovers: int = option(4, checks.integer, *_TEAM_SIZES)
    field_of_view: int = option(120, checks.integer, *_FIELDS_OF_VIEW)
    lidar_range_m: float = option(10.0, checks.number, 6, 40)
    max_steps_in_episode: int = option(128, checks.integer, 1, 10**9)
    coverage_goal: float = option(0.99, checks.number, 0, 1)

    map_options: ClassVar[Mapping[str, Any]] = {"start": "marvel", "cell_size": 2}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels is not None:
            self.check_level(self.levels)

    @property
    def cell_metres(self) -> tuple[float, float]:
        return _DRONE_CELL_METRES, _DRONE_CELL_METRES

    def game(self) -> WaypointGame:
        length = round(self.lidar_range_m / _DRONE_CELL_METRES, 4)
        reach = math.ceil(length)
        return WaypointGame(
            layout=StartLattice(self.grid_size, reach),
            terrain=Enlarged(Warren(), WARREN_TILE),
            sensor=Scanner(reach, rays=720, field_of_view=self.field_of_view, length=length),
            starts=Scattered(),
            goal=Goal(strictly=True),
            preset="waypoint teams",
            start=self.start or "random",
            moves_starts=self.moves_starts,
            metres_per_cell=_DRONE_CELL_METRES,
            driver=Steered(self.num_rovers, 6, _DEGREES_A_METRE * _DRONE_CELL_METRES),
        )

    def scaled(self, level: Level) -> Level:
        return scales.filled(level, _DRONE_CELL_METRES, _DRONES_SCALE)

    def check_level(self, level: Level) -> None:
        if pytree.is_concrete(level.cell_metres):
            self.scaled(level)


CONFIGS = {
    "MarsWaypoints-Dungeon-v0": DungeonConfig(),
    "MarsWaypoints-v0": BuildingConfig(),
    "MarsWaypoints-Drones-v0": DronesConfig(),
}
