"""What a training run is to do, and the env that this describes."""

import dataclasses
import inspect
from typing import Any, cast

import jax
import numpy as np
import optax

from mars_jax import registry
from mars_jax.agents.settings import Settings
from mars_jax.core.level import Level
from mars_jax.host import checks, devices

_MOST_LEVELS = 1_000_000


@dataclasses.dataclass(frozen=True)
class Plan:
    """What decides a run's result.

    Attributes:
        settings: those that are not given are the env's defaults.
        init: the run or checkpoint whose weights it starts from.
        network: "conv", "gru", or a label for the user's own module.
        seeds: how many train side by side, counting up from `seed`.
        levels: "tasks" for the `train` split, a number N for the terrain of seeds 0 to N − 1, or
            "maps" for levels that the run is given and stores.
        optimizer: the name of one of optax's, or a label for the user's own; None for Adam.
    """

    env_id: str
    overrides: dict[str, Any]
    settings: Settings
    seed: int = 0
    init: str | None = None
    network: str | None = None
    seeds: int = 1
    levels: str | int | None = None
    optimizer: str | None = None


def configure(plan: Plan, maps: Level | None) -> Any:
    config = registry.configure(plan.env_id, **plan.overrides)
    if (plan.levels == "maps") != (maps is not None):
        raise ValueError('a run is given maps if, and only if, its plan has levels="maps"')
    if plan.levels is None:
        return config
    if plan.levels == "maps":
        return registry.configure(plan.env_id, **plan.overrides, levels=maps)
    if plan.levels == "tasks":
        if not config.task_count:
            raise ValueError(f"{plan.env_id} has no tasks to train on")
        levels = cast(Any, config).task_levels(range(config.task_count))
        return config.replace(levels=levels, obstacle_share=None)
    count = checks.integer("the number of levels", plan.levels, 1, _MOST_LEVELS)
    game, params = config.game(), config.params()
    devices.check_memory(f"{count:,} levels", count * game.cells / 2)
    seeds = np.arange(count, dtype=np.uint32)
    drawn = jax.lax.map(
        lambda seed: game.sample_level(jax.random.key(seed), params), seeds, batch_size=256
    )
    # Each keeps the start that it was drawn with.
    return config.replace(levels=drawn, obstacle_share=None, start=None)


def optimizer_of(plan: Plan, given: Any) -> Any:
    """What `PPO` takes as its optimizer: the user's own if that is `given`, or one of optax's."""
    if plan.optimizer is None and given is not None:
        raise ValueError("this run has the default optimizer, so it takes no other")
    if plan.optimizer is None:
        return None
    if given is None and ":" in plan.optimizer:
        raise ValueError(
            f"the run has the optimizer {checks.brief(plan.optimizer)}, and no code is imported "
            "because a file names it; pass it with --optimizer, or optimizer="
        )
    return given or getattr(optax, checks.choice("optimizer", plan.optimizer, _optax_optimizers()))


def _optax_optimizers() -> list[str]:
    return [
        name
        for name, make in inspect.getmembers(optax, inspect.isfunction)
        if next(iter(inspect.signature(make).parameters), "") == "learning_rate"
        if not name.startswith("scale_by")
    ]
