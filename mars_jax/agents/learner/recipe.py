"""What a training run is to do, and the env that this describes."""

import dataclasses
from typing import Any, cast

import jax
import numpy as np

from mars_jax import agents, registry
from mars_jax.agents.learner import optimizers
from mars_jax.agents.settings import Filled
from mars_jax.agents.table import PLANNERS
from mars_jax.agents.teams import drives_team
from mars_jax.core.contract import BaseGame
from mars_jax.core.level import Level
from mars_jax.host import checks, devices
from mars_jax.tasks import sources

_MOST_LEVELS = 1_000_000


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What decides a run's result.

    Attributes:
        env_id: None for the rules for maps.
        settings: those that are None are the env's defaults, which the run fills in.
        init: the run or checkpoint whose weights it starts from.
        network: "conv", "gru", or a label for the user's own module.
        seeds: how many train side by side, counting up from `seed`.
        levels: "tasks" for the `train` split, a number N for the terrain of seeds 0 to N − 1, or
            "maps" for levels that the run is given and stores.
        optimizer: the name of one of optax's, or a label for the user's own; None for Adam.
        maps: the fingerprint of each of the user's maps, by its name. The run fills this in.
        teacher: the name of a shipped agent, or a label for the user's own.
    """

    env_id: str | None
    overrides: dict[str, Any]
    settings: Filled
    seed: int = 0
    init: str | None = None
    network: str | None = None
    seeds: int = 1
    levels: str | int | None = None
    optimizer: str | None = None
    maps: dict[str, str | None] | None = None
    teacher: str | None = None


def configure(recipe: Recipe, maps: Level | None) -> Any:
    if (recipe.levels == "maps") != (maps is not None):
        raise ValueError('a run is given maps if, and only if, its recipe has levels="maps"')
    if maps is not None and recipe.env_id is None:
        keywords = sources.map_keywords(maps.shape, recipe.overrides)
        return registry.configure(sources.MAPS_ENV, **keywords, levels=maps)
    if maps is not None:
        return registry.configure(str(recipe.env_id), **recipe.overrides, levels=maps)
    config = registry.configure(str(recipe.env_id), **recipe.overrides)
    if recipe.levels is None:
        return config
    if recipe.levels == "tasks":
        if not config.task_count:
            raise ValueError(f"{recipe.env_id} has no tasks to train on")
        levels = cast(Any, config).task_levels(range(config.task_count))
        return config.on_levels(levels)
    count = checks.integer("levels", recipe.levels, 1, _MOST_LEVELS)
    game = config.game()
    params = config.params()
    devices.check_memory(f"{count:,} levels", count * game.cells / 2)
    seeds = np.arange(count, dtype=np.uint32)
    drawn = jax.lax.map(
        lambda seed: game.sample_level(jax.random.key(seed), params), seeds, batch_size=256
    )
    # Each keeps the start that it was drawn with.
    return config.on_levels(drawn, start=None)


def optimizer_of(recipe: Recipe, given: Any) -> Any:
    """What `PPO` takes as its optimizer: the user's own if that is `given`, or one of optax's."""
    _check_given("optimizer", recipe.optimizer, given, usual="the default optimizer")
    if recipe.optimizer is None:
        return None
    named = optimizers.by_name()
    return given or named[checks.choice("optimizer", recipe.optimizer, named)]


def teacher_of(recipe: Recipe, given: Any, game: BaseGame) -> Any:
    """What `PPO` takes as its teacher: the user's own if that is `given`, or a shipped agent."""
    _check_given("teacher", recipe.teacher, given, usual="no teacher")
    if recipe.teacher is None:
        return None
    teacher = given or getattr(agents, checks.choice("teacher", recipe.teacher, PLANNERS))
    return teacher if drives_team(teacher, game) else agents.each(teacher)


def _check_given(part: str, label: str | None, given: Any, usual: str) -> None:
    """The user must give a part if, and only if, the recipe's label names one of their own."""
    if label is None and given is not None:
        raise ValueError(f"this run has {usual}, so it takes no other")
    if label is not None and ":" in label and given is None:
        raise ValueError(
            f"the run has the {part} {checks.brief(label)}, and no code is imported "
            f"because a file names it; pass it with {checks.argument(part)}"
        )
