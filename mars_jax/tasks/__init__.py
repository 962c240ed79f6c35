"""The 1,000 tasks of each split. A task is a tier and a seed; no map is stored."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from mars_jax.core.level import Level, stack_levels
from mars_jax.core.terrain import FIRST_SEEDS
from mars_jax.host import checks
from mars_jax.variants import hosted
from mars_jax.variants.hosted import HostedConfig

TIERS = {
    "small": "MarsExplorer-Small-v0",
    "medium": "MarsExplorer-Medium-v0",
    "large": "MarsExplorer-Large-v0",
}
CONFIGS = {tier: hosted.CONFIGS[env_id] for tier, env_id in TIERS.items()}
SPLITS = tuple(FIRST_SEEDS)

_MOST_TASKS = 10_000
_PRIVATE_ID = re.compile(r"(small|medium|large)_seed_(\d{1,10})")


@dataclasses.dataclass(frozen=True)
class Task:
    """A task is one fixed map of a tier.

    `index` counts from 0 within the tier, as `reset_task` does.

    In the split "private" it is the user's own seed.
    """

    tier: str
    index: int
    split: str = "train"

    @property
    def id(self) -> str:
        if self.split == "private":
            return f"{self.tier}_seed_{self.index}"
        infix = "" if self.split == "train" else f"{self.split}_"
        return f"mars_{self.tier}_{infix}{self.index:04d}"

    @property
    def seed(self) -> int:
        if self.split != "private":
            return FIRST_SEEDS[self.split] + self.index
        is_public = any(0 <= self.index - first < _MOST_TASKS for first in FIRST_SEEDS.values())
        return self.index + 2**31 if is_public else self.index

    @property
    def env_id(self) -> str:
        return TIERS[self.tier]

    @property
    def config(self) -> HostedConfig:
        return CONFIGS[self.tier]

    @property
    def obstacles(self) -> np.ndarray:
        """The task's obstacles, as bool[H, W]."""
        return self.config.rectangles.from_seed(self.seed, self.config.grid_size)

    @property
    def level(self) -> Level:
        return Level(self.obstacles)

    @property
    def spec(self) -> dict[str, Any]:
        """The JSON form that the hosted environment uses."""
        return spec_of(self.id, self.seed, self.tier, self.config)


def check_tiers(tiers: str | Iterable[str] | None) -> list[str]:
    """Name one tier, several, or all for None, from small to large."""
    names = TIERS if tiers is None else [tiers] if isinstance(tiers, str) else tiers
    chosen = {checks.choice("tier", name, TIERS) for name in names}
    if not chosen:
        raise ValueError(f"no tier was given; choose from {', '.join(TIERS)}")
    return [tier for tier in TIERS if tier in chosen]


NEAREST_UP_TO = {"small": 16, "medium": 31, "large": math.inf}
"""The longest side that is nearest to each tier, halfway to the next one's."""


def nearest_tier(shape: tuple[int, int]) -> str:
    """The tier whose side is nearest to a map's longer one."""
    return next(tier for tier, side in NEAREST_UP_TO.items() if max(shape) <= side)


def list_tasks(
    split: str = "train", tiers: str | Iterable[str] | None = None, per_tier: int | None = None
) -> list[Task]:
    """The tasks of a split: small, then medium, then large. `per_tier` changes how many."""
    checks.choice("split", split, SPLITS)
    counts = {tier: CONFIGS[tier].task_count for tier in check_tiers(tiers)}
    if per_tier is not None:
        counts = dict.fromkeys(
            counts, checks.integer("the number of tasks", per_tier, 1, _MOST_TASKS)
        )
    return [Task(tier, index, split) for tier, count in counts.items() for index in range(count)]


def levels(split: str = "train", tiers: str | Iterable[str] | None = None) -> Level:
    """Stack the levels of the tasks that `list_tasks` gives.

    With several tiers, the smaller maps are padded.
    """
    return stack_levels(task.level for task in list_tasks(split, tiers))


def private_task(tier: str, seed: int) -> Task:
    """The task of a seed of your own, whose map is in neither split."""
    return Task(tier, checks.integer("private_seeds", seed, 0, 2**32 - 1), "private")


def get_task(task_id: str) -> Task:
    """Find a task by an id such as `mars_small_0017`, `mars_large_test_0000` or `small_seed_5`."""
    if private := _PRIVATE_ID.fullmatch(str(task_id)):
        return private_task(private[1], int(private[2]))
    return by_id()[checks.choice("task", task_id, by_id())]


@functools.cache
def by_id() -> dict[str, Task]:
    return {task.id: task for split in SPLITS for task in list_tasks(split)}


def spec_of(name: str, seed: int, tier: str, config: HostedConfig) -> dict[str, Any]:
    return {
        "id": name,
        "seed": seed,
        "grid_size": list(config.grid_size),
        "num_obstacles": config.num_obstacles,
        "obstacle_size": list(config.obstacle_size),
        "max_steps": config.max_steps_in_episode,
        "lidar_range": config.lidar_range,
        "lidar_channels": config.lidar_channels,
        "difficulty": tier,
        "movement_cost": config.movement_cost,
        "bonus_reward": config.bonus_reward,
        "collision_reward": config.collision_reward,
        "out_of_bounds_reward": config.out_of_bounds_reward,
    }
