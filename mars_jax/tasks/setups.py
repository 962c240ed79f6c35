"""A task, a spec or a level -> the rules to play it by, and the columns that identify its rows."""

import dataclasses
import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from mars_jax import tasks
from mars_jax.core.level import Level
from mars_jax.host import checks
from mars_jax.tasks.specs import SPEC_KEYS, read_spec
from mars_jax.variants.config import ROVER_KEYWORDS, TERRAIN_KEYWORDS, Config
from mars_jax.variants.hosted import HostedConfig

# With any of these changed, a task's id no longer names the same problem.
_OF_THE_MAP = ("grid_size", "num_obstacles", "obstacle_size", "obstacle_share", "start")
_OF_THE_GOAL = ("coverage_goal", "coverage_of")
_DEFINING = (*_OF_THE_MAP, "lidar_range", "lidar_channels", *_OF_THE_GOAL, *ROVER_KEYWORDS)


def changes(config: HostedConfig, tier: HostedConfig) -> str:
    """In words: how a config's tasks differ from the tier's own."""
    values = {name: getattr(config, name) for name in _DEFINING}
    return " ".join(
        f"{name}={value}".replace(" ", "")
        for name, value in values.items()
        if value != getattr(tier, name)
    )


def task_columns(config: HostedConfig, tier: HostedConfig) -> dict[str, Any]:
    """What the rows of a tier's tasks say about these rules."""
    changed = changes(config, tier)
    return ({"changed": changed} if changed else {}) | rules_column(config, tier)


def map_rules(shape: tuple[int, int], /, **overrides: Any) -> HostedConfig:
    """The rules for a user's map: the large tier's, but only the reachable cells count."""
    if "grid_size" in overrides:
        raise ValueError("grid_size cannot be set for a map, which has its own")
    for name in overrides.keys() & TERRAIN_KEYWORDS:
        checks.refuse_unused(name, "a map has its own obstacles")
    usual = {"grid_size": shape, "max_steps": map_steps(shape), "coverage_of": "reachable"}
    return tasks.CONFIGS["large"].replace(**usual).replace(**overrides)


def map_steps(shape: Any) -> int:
    """A step for each cell, and at least the large tier's 1,000."""
    return max(tasks.CONFIGS["large"].max_steps_in_episode, int(shape[0] * shape[1]))


def known_keys(task: Any) -> Any:
    """A spec without the keys that the hosted server would ignore."""
    if not isinstance(task, Mapping):
        return task
    return {key: value for key, value in task.items() if key in SPEC_KEYS}


def identify(task: Any, /, **overrides: Any) -> tuple[dict[str, Any], int, HostedConfig]:
    """A task, its id or a spec -> the columns that tell its rows apart, its seed and its rules."""
    task = tasks.get_task(task) if isinstance(task, str) else task
    is_task = isinstance(task, tasks.Task)
    name, seed, config = (task.id, task.seed, task.config) if is_task else read_spec(task)
    known = tasks.by_id().get(name.strip().lower())
    columns: dict[str, Any]
    if known and (known.seed, known.config) == (seed, config):
        columns = {"task": known.id, "tier": known.tier}
    else:
        spec = tasks.spec_of(name, seed, "custom", config)
        if known or name == "custom":
            spec["id"] = f"custom/{zlib.crc32(json.dumps(spec).encode()):08x}"
        columns = {"task": spec["id"], "tier": "custom", "spec": spec}
    if not overrides:
        return columns, seed, config
    altered = config.replace(**overrides)
    if altered.terrain:
        checks.refuse_unused("terrain", "a task has its own map")
    return columns | task_columns(altered, config), seed, altered


def rules_column(
    config: Config, usual: Config | None, *ignored: str, **more: Any
) -> dict[str, Any]:
    """`rules`, with the keywords that differ and any more, unless there are none."""
    rules = {
        field.name: getattr(config, field.name)
        for field in dataclasses.fields(config)
        if field.compare and field.init and field.name not in (*ignored, "num_tasks", "step_api")
        if getattr(config, field.name) != getattr(usual, field.name, field.default)
    }
    rules |= more
    return {"rules": json.loads(json.dumps(rules, default=_described))} if rules else {}


def _described(part: Any) -> str:
    """A terrain or a biome, as text that is the same in every process."""
    text = re.sub(r" at 0x\w+", "", repr(part))
    return text if len(text) <= 100 else f"{text[:88]}...{zlib.crc32(text.encode()):08x}"


def set_up(task: Any, /, **overrides: Any) -> tuple[dict[str, Any], HostedConfig, Level]:
    """A task, its id, a spec or a level, with keywords of `make` -> columns, rules and level."""
    if isinstance(task, Level):
        found = task.trimmed()
        if found.bits.ndim != 2:
            raise ValueError(f"this is a set of {len(found)} levels; pick one with levels[i]")
        columns, seed = {"task": "level", "tier": "custom"}, 0
        config = map_rules(found.shape, **overrides)
    else:
        columns, seed, config = identify(task, **overrides)
        found = config.task_levels([seed])[0]
    if isinstance(config.start, tuple):
        found = found.replace(start=config.start)
    elif config.start:
        found = config.game().fit(jax.random.key(np.uint32(seed)), found)
    return columns, config, found
