"""Released names about games and their starts, on top of `Level` and the game contract."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax._host.files import StrPath
from mars_jax.core.contract import BaseGame
from mars_jax.core.level import Level
from mars_jax.core.scoring import crash_first
from mars_jax.core.state import EnvState
from mars_jax.tasks import _setups
from mars_jax.variants.config import Config
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.forager.objects import Zones
from mars_jax.variants.hosted import HostedConfig

hosted_referee = crash_first


class ForagerGame(Foraging):
    """`Foraging`, still taking the reward function and the referee that it never used."""

    def __init__(
        self,
        shape: Any,
        terrain: Any,
        sensor: Any,
        reward: Any = None,
        view: Any = None,
        referee: Any = None,
        start: Any = (0, 0),
        reward_delay: int = 0,
        zones: Zones = Zones(),  # noqa: B008
        wrap: bool = False,
        random_shift: int = 0,
        moves_starts: bool = False,
    ) -> None:
        rest = start, reward_delay, zones, wrap, random_shift, moves_starts
        super().__init__(shape, terrain, sensor, view, *rest)

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return (cls is ForagerGame and other is Foraging) or NotImplemented


def on_task(config: Config, index: Any, split: str) -> EnvState:
    return config.game().reset_level(config.task_level(index, split, config.params()))


def on_map(game: BaseGame, obstacles: Any, start: Any = None) -> EnvState:
    from mars_jax.env import level_on

    return game.reset_level(level_on(game, obstacles, start))


@Level.register
@dataclasses.dataclass(frozen=True, eq=False)
class Scenario:
    """A level with a name and rules."""

    name: str
    config: HostedConfig
    obstacles: np.ndarray
    start: tuple[int, int] = (0, 0)

    def first_state(self) -> EnvState:
        return on_map(self.config.game(), self.obstacles, self.start)


def from_task(task: Any, /, **overrides: Any) -> Scenario:
    columns, config, level = _setups.set_up(task, **overrides)
    name = task.get("id", "custom") if isinstance(task, Mapping) else columns["task"]
    return Scenario(name, config, np.array(level.obstacles), tuple(level.start.tolist()))


def from_map(path: StrPath, /, **overrides: Any) -> Scenario:
    from mars_jax.tasks.maps import load_map

    return dataclasses.replace(from_task(load_map(path), **overrides), name=Path(path).name)
