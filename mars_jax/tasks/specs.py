"""Task specs: the JSON form in which the hosted environment describes an episode."""

import dataclasses
import json
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from mars_jax import tasks
from mars_jax._host import checks
from mars_jax.core import level
from mars_jax.core.level import Level
from mars_jax.variants.hosted import HostedConfig

_SPEC_KEYS = tuple(tasks.Task("small", 0).spec)
_LABELS = ("id", "seed", "difficulty")


def read_spec(spec: Mapping[str, Any]) -> tuple[str, int, HostedConfig]:
    """Check a task spec -> its name, seed and rules.

    A key that is left out comes from the task that `id` names, else from the tier that
    `difficulty` names, else from the medium tier. Only a known task supplies a seed.
    """
    if not isinstance(spec, Mapping):
        raise ValueError(f"a task is an id or a spec (a JSON object), not {checks.brief(spec)}")
    for key in spec:
        checks.choice("spec key", key, _SPEC_KEYS)
    name, tier = spec.get("id", "custom"), spec.get("difficulty", "")
    for key, label in ("id", name), ("difficulty", tier):
        if not isinstance(label, str) or len(label) > 200:
            raise ValueError(
                f"{key} must be a string of at most 200 characters, not {checks.brief(label)}"
            )
    if task := tasks.by_id().get(name.strip().lower()):
        spec = {**task.spec, **spec}
    if "seed" not in spec:
        raise ValueError("the spec needs a seed, or the id of a task")
    tier = tier.strip().lower()
    if tier and tier not in tasks.TIERS and set(_SPEC_KEYS) - set(spec) - set(_LABELS):
        checks._unused(f"the difficulty {checks.brief(tier)}", "it is no tier, so medium fills in")
    base = tasks.Task(tier if tier in tasks.TIERS else "medium", 0).config
    config = base.replace(**{key: value for key, value in spec.items() if key not in _LABELS})
    return name, checks.integer("seed", spec["seed"], 0, 2**32 - 1), config


def _known_keys(task: Any) -> Any:
    """A spec without the keys that the hosted server would ignore."""
    if not isinstance(task, Mapping):
        return task
    return {key: value for key, value in task.items() if key in _SPEC_KEYS}


def _identified(task: Any, /, **overrides: Any) -> tuple[dict[str, Any], int, HostedConfig]:
    """A task, its id or a spec -> the columns that tell its rows apart, its seed and its rules."""
    task = tasks.get_task(task) if isinstance(task, str) else task
    name, seed, config = read_spec(task.spec if isinstance(task, tasks.Task) else task)
    known = tasks.by_id().get(name.strip().lower())
    columns: dict[str, Any]
    if known and (known.seed, known.config) == (seed, config):
        columns = {"task": known.id, "tier": known.tier}
    else:
        spec = tasks._spec(name, seed, "custom", config)
        if known or name == "custom":
            spec["id"] = f"custom/{zlib.crc32(json.dumps(spec).encode()):08x}"
        columns = {"task": spec["id"], "tier": "custom", "spec": spec}
    altered = config.replace(**overrides)
    if altered.terrain:
        checks._unused("terrain", "a task has its own map")
    if changed := tasks._changes(altered, config):
        columns["changed"] = changed
    rules = {
        field.name: value
        for field in dataclasses.fields(config)
        if field.compare and field.init and field.name != "terrain"
        if (value := getattr(altered, field.name)) != getattr(config, field.name)
    }
    return columns | ({"rules": json.loads(json.dumps(rules))} if rules else {}), seed, altered


def _setting(task: Any, /, **overrides: Any) -> tuple[dict[str, Any], HostedConfig, Level]:
    """A task, its id, a spec or a level, with keywords of `make` -> columns, rules and level."""
    if isinstance(task, Level):
        found = level._trimmed(level._as_level(task))
        if found.bits.ndim != 2:
            raise ValueError(f"this is a set of {len(found)} levels; pick one with levels[i]")
        rules = getattr(task, "config", None)
        config = rules.replace(**overrides) if rules else tasks._map_rules(found.shape, **overrides)
        columns, seed = {"task": getattr(task, "name", "level"), "tier": "custom"}, 0
    else:
        columns, seed, config = _identified(task, **overrides)
        found = config._task_levels([seed])[0]
    if isinstance(config.start, tuple):
        found = found.replace(start=config.start)
    elif config.start:
        found = config.game()._restarted(jax.random.key(np.uint32(seed)), found)
    return columns, config, found
