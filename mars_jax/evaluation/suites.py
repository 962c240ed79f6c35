"""Which episodes to play: tasks, seeds or levels, in groups that share a compiled loop."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mars_jax import registry, tasks
from mars_jax._host import checks
from mars_jax.core.state import EnvParams
from mars_jax.core.terrain import FIRST_SEEDS
from mars_jax.evaluation._selection import (
    MAX_EPISODES,
    Suite,
    level_suites,
    rules_of,
    seeded_suite,
    setting_of,
    setting_on,
)
from mars_jax.evaluation._stages import Start
from mars_jax.tasks import _setups

__all__ = ["MAX_EPISODES", "Suite", "choose_suites", "task_suite"]

_DEFAULT_EPISODES = 100


def choose_suites(
    split: str,
    tiers: str | Iterable[str] | None,
    env_id: str | None,
    episodes: int | None,
    overrides: Mapping[str, Any],
    *,
    env: Any = None,
    params: EnvParams | None = None,
    levels: Any = None,
) -> list[Suite]:
    """Check the arguments of `evaluate`, before any long work."""
    first = FIRST_SEEDS[checks.choice("split", split, FIRST_SEEDS)]
    if env is not None and (env_id is not None or overrides):
        raise ValueError("an env has its own id and keywords; give them to make instead")
    if params is not None and env is None:
        raise ValueError("params go with an env; without one, pass their fields as keywords")
    if env is None and env_id is None and levels is None:
        if episodes is not None:
            raise ValueError("a number of episodes needs an environment id; a tier has its tasks")
        return [
            task_suite(tasks.list_tasks(split, tier, overrides.get("num_tasks")), overrides)
            for tier in tasks.check_tiers(tiers)
        ]
    if tiers is not None:
        raise ValueError("give tiers, or an environment or levels, not both")
    if "num_tasks" in overrides:
        checks.warn_unused("num_tasks", "only the tiers are played task by task; use episodes")
    if levels is not None:
        return level_suites(levels, episodes, overrides, env_id, env, params, first)
    count = checks.integer(
        "episodes", _DEFAULT_EPISODES if episodes is None else episodes, 1, MAX_EPISODES
    )
    seeds = np.arange(first, first + count, dtype=np.uint32)
    setting = (
        setting_on(env, params)
        if env is not None
        else setting_of(registry.configure(str(env_id), **overrides))
    )
    name = env_id or env.name
    names, columns = [f"{name}/{seed}" for seed in seeds], rules_of(setting, name)
    return [Suite(name, names, starts=Start(seeds), columns=columns, names_maps=True, **setting)]


def task_suite(chosen: Sequence[tasks.Task], overrides: Mapping[str, Any]) -> Suite:
    """Tasks of one tier."""
    config = chosen[0].config.replace(**overrides)
    seeds, names = [task.seed for task in chosen], [task.id for task in chosen]
    columns = _setups.task_columns(config, chosen[0].config)
    return seeded_suite(chosen[0].tier, names, seeds, config, columns=columns)
