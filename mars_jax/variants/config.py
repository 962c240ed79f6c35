"""The keywords of `make`, checked, and the game that they describe."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import numpy as np

from mars_jax.core import level_sets, rules, scoring
from mars_jax.core.contract import BaseGame
from mars_jax.core.level import Level
from mars_jax.core.observations import OBSERVATION_TYPES, View
from mars_jax.core.params import EnvParams
from mars_jax.core.printing import dimensions
from mars_jax.core.rules import Game
from mars_jax.core.scoring import REWARDS
from mars_jax.core.sensor import Sensor
from mars_jax.host import checks, pytree

MAX_SIDE = 1024
MAX_BUILDING_SIDE = 2048
ROVER_KEYWORDS = ("field_of_view", "ray_dropout", "num_rovers", "spread", "contact", "radio_range")
TERRAIN_KEYWORDS = (
    *("num_obstacles", "obstacle_size", "terrain"),
    *("lattice", "lattice_noise", "lattice_size", "margin"),
)
MAP_KEYWORDS = ("grid_size", "metres_per_cell", "obstacle_share", *TERRAIN_KEYWORDS)
"""The keywords that shape a generated map, and so mean nothing on other ground."""
STEP_LIMITS = ("max_steps", "max_steps_in_episode")
STEP_APIS = ("done", "terminated_truncated")


def option(default: Any, check: Callable[..., Any], *limits: Any) -> Any:
    """A field whose value goes through `check(name, value, *limits)`."""
    return dataclasses.field(default=default, metadata={"check": check, "limits": limits})


def check_aperture(name: str, value: Any) -> int | tuple[int, int]:
    if checks.pair(name, value, -(2**31), 2**31) == (-1, -1):
        return -1
    sides = checks.pair(name, value, 1, 2 * MAX_SIDE - 1)
    for side in sides:
        if side % 2 == 0:
            raise ValueError(
                f"{name} must be odd, to centre on the rover, not {side}; the nearest is {side + 1}"
            )
    return sides


def check_sides(name: str, value: Any) -> tuple[int, int]:
    low, high = checks.pair(name, value, 1, MAX_SIDE)
    if low > high:
        raise ValueError(f"{name} is (min, max), not {(low, high)}; the nearest is {(high, low)}")
    return low, high


def check_start(name: str, value: Any) -> tuple[int, int] | str | None:
    if isinstance(value, str):
        return checks.choice(name, value, ["random"])
    return None if value is None else checks.pair(name, value, 0, MAX_BUILDING_SIDE - 1)


def check_terrain(name: str, value: Any) -> Any:
    if value is not None and not (callable(value) and isinstance(value, Hashable)):
        raise ValueError(
            f"{name} must be a hashable function of (key, shape), not {checks.brief(value)}"
        )
    return value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Checked:
    """A frozen dataclass whose `option` fields are checked and put in canonical form."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if check := field.metadata.get("check"):
                value = check(field.name, getattr(self, field.name), *field.metadata["limits"])
                object.__setattr__(self, field.name, value)

    def replace(self, /, **overrides: Any) -> Self:
        """A copy with some keywords changed."""
        names = [field.name for field in dataclasses.fields(self) if field.init]
        useful = [name for name in names if name not in self.idle_keywords()]
        for keyword in overrides:
            if keyword not in names:
                checks.choice("keyword", keyword, useful)
        return dataclasses.replace(self, **overrides)

    def idle_keywords(self) -> dict[str, str]:
        """The keywords that have no effect beside the others, and why."""
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaseConfig(Checked):
    """What every environment can be told. A subclass adds its keywords and builds its game."""

    step_api: str = option("done", checks.choice, STEP_APIS)
    levels: Any = dataclasses.field(default=None, compare=False)
    level_weights: Any = dataclasses.field(default=None, compare=False)
    # Arrays cannot be hashed, and `jit` hashes an env, so equality goes by a digest of them.
    _digest: str | None = dataclasses.field(default=None, init=False, repr=False)

    steps_past_limit: ClassVar[int] = 0
    max_side: ClassVar[int] = MAX_SIDE
    map_options: ClassVar[Mapping[str, Any]] = {}
    """The keywords of `load_map` with which the commands read maps for it, unless told others."""

    if TYPE_CHECKING:
        grid_size: tuple[int, int] = (0, 0)
        start: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if pytree.is_traced((self.levels, self.level_weights)):
            raise ValueError("traced levels and weights go in params: params.replace(levels=...)")
        params = self.params()
        if isinstance(start := getattr(self, "start", None), tuple):
            self._check_on_map(start)
        level_sets.check_shapes(params.levels, params.level_weights)
        if params.levels is not None:
            levels, weights = jax.device_get((params.levels, params.level_weights))
            levels.check_fits(self.grid_size)
            if self.moves_starts and isinstance(self.start, tuple):
                starts = np.tile(self.start, (len(levels), 1))
                dataclasses.replace(levels, start=starts).check_starts()
            described = levels.bits, levels.start, levels.start_is_default, levels.size
            arrays = jax.tree.leaves((described, weights))
            digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays))
            stored = {"levels": levels, "level_weights": weights, "_digest": digest.hexdigest()}
            for name, value in stored.items():
                object.__setattr__(self, name, value)

    def _check_on_map(self, start: tuple[int, int]) -> None:
        for axis, place, side in zip("xy", start, self.grid_size[::-1], strict=True):
            checks.integer(f"the start's {axis}", place, 0, side - 1)

    @property
    def moves_starts(self) -> bool:
        """Whether a start was asked for, which then holds on tasks and sets of levels too."""
        return getattr(self, "start", None) is not None

    def replace(self, /, **overrides: Any) -> Self:
        if "max_steps" in overrides:
            limit = overrides.pop("max_steps")
            if overrides.setdefault("max_steps_in_episode", limit) is not limit:
                raise ValueError("give max_steps or max_steps_in_episode, not both")
        for name in (name for name in ROVER_KEYWORDS if name in overrides):
            if not hasattr(self, name):
                raise ValueError(
                    f"{name} is for the tiers and the families, such as MarsExplorer-Large-v0; "
                    "MarsWaypoints-v0 and its drones take num_rovers and field_of_view, and the "
                    "other ids have one rover that sees all round"
                )
        if overrides.get("levels") is not None:
            overrides["levels"] = level_sets.as_set(overrides["levels"])
            self.check_size(overrides["levels"].shape)
            overrides.setdefault("grid_size", self.size_for(overrides["levels"].shape))
        if "levels" in overrides:
            overrides.setdefault("level_weights", None)
        config = super().replace(**overrides)
        idle = config.idle_keywords()
        if config.levels is not None:
            idle |= dict.fromkeys(TERRAIN_KEYWORDS, "levels replace it")
        for name in idle.keys() & overrides.keys():
            if getattr(config, name) != getattr(self, name):
                checks.refuse_unused(name, idle[name])
        return config

    def on_levels(self, levels: Level, **overrides: Any) -> Self:
        """Copy it, to play levels that were drawn from its own terrain."""
        return self.replace(levels=levels, **overrides)

    def keywords_from(self, usual: "BaseConfig") -> dict[str, Any]:
        """The keywords that turn another configuration of this class into this one."""
        fields = [field for field in dataclasses.fields(self) if field.init]
        return {
            field.name: value
            for field in fields
            if (value := getattr(self, field.name)) is not getattr(usual, field.name)
            if not field.compare or value != getattr(usual, field.name)
        }

    def check_size(self, shape: tuple[int, int]) -> None:
        """Refuse levels that are too large for this game."""
        if max(shape) > self.max_side:
            factor = math.ceil(max(shape) / self.max_side)
            raise ValueError(
                f"the map is {dimensions(shape)}, but in this game a side must be from 2 to "
                f"{self.max_side}; read it with {factor} times the {checks.named('cell_size')}"
            )

    def size_for(self, shape: tuple[int, int]) -> tuple[int, int]:
        """The grid on which levels of this shape are played."""
        return shape

    @property
    def cell_metres(self) -> tuple[float, float] | None:
        """The size of a cell of the terrain that it generates, if that has one."""
        return None

    def scaled(self, level: Level) -> Level:
        """A user's level, with the scale that these rules give it if it has none."""
        return level

    def scale_keywords(self, level: Level) -> dict[str, Any]:
        """The keywords that fit it to the scale of some levels."""
        return {}

    def check_level(self, level: Level) -> None:
        """Refuse a level that the game cannot play as it is built."""

    def game(self) -> BaseGame:
        raise NotImplementedError

    def params(self) -> EnvParams:
        """The fields that `EnvParams` also has."""
        names = [field.name for field in dataclasses.fields(EnvParams)]
        values = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return EnvParams(**values | {"levels": pytree.on_device(self.levels)})

    @property
    def task_count(self) -> int:
        """The number of fixed tasks in each split."""
        return 0

    def task_level(self, index: Any, split: str, params: EnvParams) -> Level:
        """The level of a task. A traced index out of range gives one that cannot start."""
        raise ValueError("this environment has no fixed tasks; use reset(key) or reset_level")

    def task_key(self, index: Any, split: str) -> jax.Array | None:
        """The key for whatever else is drawn as a task begins, if anything is."""
        return None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(BaseConfig):
    """What every game on a grid can be told, a user's own included."""

    observation_type: str = option("grid", checks.choice, OBSERVATION_TYPES)
    aperture_size: int | tuple[int, int] = option(-1, check_aperture)
    reward_delay: int = option(0, checks.integer, 0, 1024)
    slip: float | None = option(None, checks.optional(checks.number), 0, 1)
    obstacle_share: float | None = option(None, checks.optional(checks.number), 0, 1)

    def replace(self, /, **overrides: Any) -> Self:
        if overrides.get("aperture_size", -1) is None:
            del overrides["aperture_size"]
        return super().replace(**overrides)

    def on_levels(self, levels: Level, **overrides: Any) -> Self:
        return self.replace(levels=levels, obstacle_share=None, **overrides)

    def view(self) -> View:
        aperture = self.aperture_size
        return View(self.observation_type, None if isinstance(aperture, int) else aperture)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExplorationConfig(Config):
    """What the hosted and the classic rules have in common."""

    grid_size: tuple[int, int] = option((21, 21), checks.pair, 2, MAX_SIDE)
    num_obstacles: int = option(12, checks.integer, 0, 100_000)
    obstacle_size: tuple[int, int] = option((2, 2), check_sides)
    lidar_range: int = option(6, checks.integer, 1, 32)
    lidar_channels: int = option(32, checks.integer, 1, 360)
    reward: str = option("dense", checks.choice, REWARDS)
    max_steps_in_episode: int = option(EnvParams.max_steps_in_episode, checks.integer, 1, 10**9)
    movement_cost: float = option(EnvParams.movement_cost, checks.number)
    bonus_reward: float = option(EnvParams.bonus_reward, checks.number)
    collision_reward: float = option(EnvParams.collision_reward, checks.number)
    out_of_bounds_reward: float = option(EnvParams.out_of_bounds_reward, checks.number)
    coverage_goal: float = option(EnvParams.coverage_goal, checks.number, 0, 1)
    coverage_of: str = option("all", checks.choice, ("all", "reachable"))
    crash: str = option("end", checks.choice, ("end", "block"))

    def build_game(self, **parts: Any) -> Game:
        """A game from a variant's terrain, sensor, referee and start."""
        if not isinstance(parts["sensor"], Sensor):
            raise ValueError("a sensor must be an instance of mars_jax.core.sensor.Sensor")
        return Game(
            shape=self.grid_size,
            reward=REWARDS[self.reward],
            view=self.view(),
            reward_delay=self.reward_delay,
            moves_starts=self.moves_starts,
            counted=rules.reachable if self.coverage_of == "reachable" else None,
            bump=scoring.BUMPS[self.reward] if self.crash == "block" else None,
            **parts,
        )
