"""The keywords of `make`, checked, and the game that they describe."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, Self

from mars_jax._host import checks
from mars_jax.core.observations import OBSERVATION_TYPES, View
from mars_jax.core.rules import Game
from mars_jax.core.scoring import REWARDS
from mars_jax.core.state import EnvParams

MAX_SIDE = 1024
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
        for keyword in overrides:
            checks.choice("keyword", keyword, [field.name for field in dataclasses.fields(self)])
        return dataclasses.replace(self, **overrides)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Checked):
    """What every environment can be told. A subclass adds its keywords and builds its game."""

    observation_type: str = option("grid", checks.choice, OBSERVATION_TYPES)
    aperture_size: int | tuple[int, int] = option(-1, check_aperture)
    reward_delay: int = option(0, checks.integer, 0, 1024)
    step_api: str = option("done", checks.choice, STEP_APIS)

    def replace(self, /, **overrides: Any) -> Self:
        if "max_steps" in overrides:
            limit = overrides.pop("max_steps")
            if overrides.setdefault("max_steps_in_episode", limit) is not limit:
                raise ValueError("give max_steps or max_steps_in_episode, not both")
        if overrides.get("aperture_size", -1) is None:
            del overrides["aperture_size"]
        return super().replace(**overrides)

    def view(self) -> View:
        aperture = self.aperture_size
        return View(self.observation_type, None if isinstance(aperture, int) else aperture)

    def game(self) -> Game:
        raise NotImplementedError

    def params(self) -> EnvParams:
        """The fields that `EnvParams` also has."""
        names = [field.name for field in dataclasses.fields(EnvParams)]
        return EnvParams(**{name: getattr(self, name) for name in names if hasattr(self, name)})

    @property
    def task_count(self) -> int:
        """Fixed tasks in each split."""
        return 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExplorationConfig(Config):
    """What the hosted and the classic rules have in common."""

    grid_size: tuple[int, int] = option((21, 21), checks.pair, 2, MAX_SIDE)
    num_obstacles: int = option(12, checks.integer, 0, 100_000)
    obstacle_size: tuple[int, int] = option((2, 2), check_sides)
    lidar_range: int = option(6, checks.integer, 1, 32)
    lidar_channels: int = option(32, checks.integer, 1, 360)
    reward: str = option("dense", checks.choice, REWARDS)
    max_steps_in_episode: int = option(400, checks.integer, 1, 10**9)
    movement_cost: float = option(0.2, checks.number)
    bonus_reward: float = option(400.0, checks.number)
    collision_reward: float = option(-400.0, checks.number)
    out_of_bounds_reward: float = option(-400.0, checks.number)
    coverage_goal: float = option(0.95, checks.number, 0, 1)
