"""Finding the rules to play a task, a spec or a level by, and the labels of its rows."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax import tasks
from mars_jax.core.level import Level
from mars_jax.host import checks
from mars_jax.tasks import setups
from mars_jax.tasks.setups import MapId, Setup
from mars_jax.tasks.specs import SPEC_KEYS, read_spec
from mars_jax.variants.config import STEP_LIMITS, TERRAIN_KEYWORDS
from mars_jax.variants.hosted import HostedConfig

MAPS_ENV = tasks.TIERS["large"]
"""The id whose rules a user's maps are played by, with the changes of `map_keywords`."""

_SPECS_ENV = tasks.TIERS["medium"]


class Seeded(NamedTuple):
    """A task or a spec. `labels` are the columns that name it."""

    labels: dict[str, Any]
    seed: int
    config: HostedConfig


class Episode(NamedTuple):
    """An episode that is ready to begin, on a level that has its start."""

    labels: dict[str, Any]
    config: HostedConfig
    level: Level
    setup: Setup


def map_rules(shape: tuple[int, int], /, **overrides: Any) -> HostedConfig:
    """The rules for a user's map of this shape."""
    if "grid_size" in overrides:
        raise ValueError("grid_size cannot be set for a map, which has its own")
    refuse_terrain(overrides)
    tasks.CONFIGS["large"].check_size(shape)
    return tasks.CONFIGS["large"].replace(grid_size=shape, **map_keywords(shape, overrides))


def refuse_terrain(overrides: Mapping[str, Any]) -> None:
    for name in overrides.keys() & TERRAIN_KEYWORDS:
        checks.refuse_unused(name, "a map has its own obstacles")


def map_keywords(shape: tuple[int, int], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Give the keywords of `make` for a user's maps.

    Unless the user says otherwise, only reachable cells count, and the limit goes by area.
    """
    keywords: dict[str, Any] = {"coverage_of": "reachable"}
    if limits_by_area(overrides):
        keywords["max_steps"] = map_steps(shape)
    return {**keywords, **overrides}


def limits_by_area(overrides: Mapping[str, Any]) -> bool:
    return not overrides.keys() & STEP_LIMITS


def map_steps(shape: Any) -> int:
    """A step for each cell, and at least the large tier's 1,000."""
    return max(tasks.CONFIGS["large"].max_steps_in_episode, int(shape[0] * shape[1]))


def known_keys(task: Any) -> Any:
    """A spec without the keys that the hosted server would ignore."""
    if not isinstance(task, Mapping):
        return task
    return {key: value for key, value in task.items() if key in SPEC_KEYS}


def task_labels(task: tasks.Task) -> dict[str, Any]:
    return {"task": task.id, "tier": task.tier, "split": task.split, "env": task.env_id}


def identify(task: Any, /, **overrides: Any) -> Seeded:
    """A task, its id or a spec, with keywords of `make`."""
    if isinstance(task, str):
        task = tasks.get_task(task)
    if isinstance(task, tasks.Task):
        found = Seeded(task_labels(task), task.seed, task.config)
    else:
        found = _identify_spec(task)
    if not overrides:
        return found
    config = found.config.replace(**overrides)
    if config.terrain:
        checks.refuse_unused("terrain", "a task has its own map")
    return found._replace(config=config)


def _identify_spec(given: Mapping[str, Any]) -> Seeded:
    name, seed, config = read_spec(given)
    task = tasks.by_id().get(name.strip().lower())
    if task and task.seed == seed and task.config == config:
        return Seeded(task_labels(task), seed, config)
    spec = tasks.spec_of(name, seed, "custom", config)
    if task or name == "custom":  # It must not pass for a task.
        spec["id"] = f"custom/{setups.digest(json.dumps(spec)):08x}"
    labels = {"task": spec["id"], "tier": "custom", "env": _SPECS_ENV, "spec": spec}
    return Seeded(labels, seed, config)


def set_up(task: Any, seed: int = 0, /, **overrides: Any) -> Episode:
    """A task, its id, a spec or a level, with the user's seed and keywords of `make`."""
    if isinstance(task, Level):
        level = task.trimmed()
        if level.bits.ndim != 2:
            raise ValueError(f"this is a set of {len(level)} levels; pick one with levels[i]")
        labels = {"task": "level", "tier": "custom", "env": MAPS_ENV}
        config = map_rules(level.shape, **overrides)
        map_id = MapId.of_level(level)
    else:
        labels, terrain_seed, config = identify(task, **overrides)
        levels = config.task_levels([terrain_seed])
        (map_id,) = MapId.of_tasks(levels, [terrain_seed])
        level = levels[0]

    if config.start == "random":
        key = jax.random.key(np.uint32(map_id.start_seed(seed, repeat=0)))
        level = config.game().fit(key, level)
    elif config.start:
        level = level.replace(start=config.start)

    rules = setups.rules_of(config, map_id.source)
    if isinstance(task, Level) and limits_by_area(overrides):
        rules["steps_by_area"] = True
    return Episode(labels, config, level, Setup.of(map_id, level.start, rules, seed))
