"""Episodes that are played by the same rules: tasks, fresh terrain, or the user's levels."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax import registry, tasks
from mars_jax.core import level_sets
from mars_jax.core.contract import BaseGame
from mars_jax.core.level import Level, check_level
from mars_jax.core.params import EnvParams, check_params
from mars_jax.core.state import DIRECTIONS
from mars_jax.core.terrain import FIRST_SEEDS
from mars_jax.evaluation.measures import path_among
from mars_jax.evaluation.playing.wrapped import Stepper, stepper_of, wrappers_of
from mars_jax.host import checks, reading
from mars_jax.kernels import bitmap
from mars_jax.tasks import setups, sources
from mars_jax.tasks.setups import MapId, Rules, Source
from mars_jax.variants.config import BaseConfig
from mars_jax.variants.hosted import HostedConfig

MAX_EPISODES = 100_000


class Episode(NamedTuple):
    """An episode that is to be played.

    Attributes:
        labels: the columns that name it, such as `task`, `tier` and `repeat`.
        map: on fresh terrain it has no fingerprint until it is played.
        level: on the host, or None for fresh terrain. It may be smaller than the game.
        limit: its `max_steps_in_episode`.
    """

    labels: Mapping[str, Any]
    map: MapId
    level: Level | None
    limit: int

    @property
    def name(self) -> str:
        return self.labels["task"]

    @property
    def repeat(self) -> int:
        return self.labels.get("repeat", 0)

    @property
    def stream(self) -> int:
        """The number that is folded into the user's key to give that of the episode's moves."""
        if self.map.source == Source.OWN:
            return setups.digest(f"{self.map.fingerprint}/{self.repeat}")
        return setups.digest(self.name)


@dataclasses.dataclass(frozen=True)
class Suite:
    """Episodes from one source, which are played by the same rules.

    Attributes:
        stepper: the game itself, or the wrapped env that it is played through.
        fits_levels: each level is played on a grid of its own size, which `config` can build.
        limits_by_area: each episode's step limit comes from the size of its map.
        wrappers: the names of those round the env, outermost first.
    """

    config: BaseConfig
    game: BaseGame
    stepper: Stepper
    params: EnvParams
    episodes: Sequence[Episode] = ()
    fits_levels: bool = False
    limits_by_area: bool = False
    wrappers: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: BaseConfig) -> "Suite":
        game = config.game()
        return cls(config, game, game, config.params())

    @classmethod
    def of_env(cls, env: Any, params: EnvParams | None) -> "Suite":
        stepper = stepper_of(env)
        params = env.default_params if params is None else check_params(params)
        return cls(env.config, env.game, stepper, params, wrappers=wrappers_of(env))

    @property
    def step_limit(self) -> int:
        return int(min(self.params.max_steps_in_episode, 10**9))

    @property
    def has_lengths(self) -> bool:
        """Whether some rows have the length driven: in metres, or as the game's own measure."""
        sized = any(episode.map.cell_metres for episode in self.episodes)
        measures = self.game.measures
        return "coverage" in measures and (sized or path_among(measures) is not None)

    def rules_of(self, episode: Episode) -> Rules:
        limit = self.step_limit
        if self.limits_by_area and episode.level is not None:
            limit = sources.map_steps(episode.level.size)
        return self._shared_rules | {"max_steps_in_episode": limit}

    def with_episodes(self, episodes: Iterable[Episode], **changes: Any) -> "Suite":
        return dataclasses.replace(self, episodes=list(episodes), **changes)

    @functools.cached_property
    def _shared_rules(self) -> Rules:
        source = self.episodes[0].map.source
        rules = setups.rules_of(self.config, source, self.params)
        if source == Source.OWN and not self.fits_levels and self._padding_matters:
            rules["padded_to"] = list(self.game.shape)
        if self.limits_by_area:
            rules["steps_by_area"] = True
        if self.wrappers:
            rules["wrappers"] = list(self.wrappers)
        return rules

    @property
    def _padding_matters(self) -> bool:
        sizes = {tuple(episode.level.size.tolist()) for episode in self.episodes if episode.level}
        return self.game.padding_is_a_rule and sizes != {self.game.shape}


def task_suite(chosen: Sequence[tasks.Task], overrides: Mapping[str, Any]) -> Suite:
    """Tasks of one tier, with some keywords of `make` changed."""
    config = chosen[0].config.replace(**overrides)
    labels = [sources.task_labels(task) for task in chosen]
    return seeded_suite(config, labels, [task.seed for task in chosen])


def seeded_suite(
    config: HostedConfig, labels: Sequence[Mapping[str, Any]], seeds: Sequence[int]
) -> Suite:
    """An episode on the map that the hosted rules make from each seed."""
    if config.terrain or config.levels is not None:
        raise ValueError("a terrain would replace the tasks' maps; evaluate on an environment id")
    levels = config.task_levels(seeds)
    episodes = []
    for label, map_id, level in zip(labels, MapId.of_tasks(levels, seeds), levels, strict=True):
        if config.moves_starts:
            _check_start(config, label["task"], level)
        episodes.append(Episode(label, map_id, level, config.max_steps_in_episode))
    return Suite.of(config).with_episodes(episodes)


def fresh_suite(suite: Suite, env_id: str, split: str, count: int) -> Suite:
    """Make a suite of so many episodes, on the env's terrain for the first seeds of a split."""
    first = FIRST_SEEDS[split]
    episodes = []
    for seed in range(first, first + checks.integer("episodes", count, 1, MAX_EPISODES)):
        labels = {"task": f"{env_id}/{seed}", "tier": env_id, "split": split, "env": env_id}
        map_id = MapId(Source.FRESH, None, seed, suite.config.cell_metres)
        episodes.append(Episode(labels, map_id, None, suite.step_limit))
    return suite.with_episodes(episodes)


def suite_for_levels(
    levels: Sequence[Level], env_id: str | None, overrides: Mapping[str, Any]
) -> Suite:
    """The rules of an id, or else those for maps, on a grid that holds all these levels."""
    height, width = np.max([level.shape for level in levels], 0).tolist()
    if env_id is None:
        suite = Suite.of(sources.map_rules((height, width), **overrides))
        by_area = sources.limits_by_area(overrides)
        return dataclasses.replace(suite, fits_levels=True, limits_by_area=by_area)
    sources.refuse_terrain(overrides)
    usual = registry.configure(env_id)
    usual.check_size((height, width))
    config = usual.replace(**{"grid_size": usual.size_for((height, width)), **overrides})
    fits_levels = "grid_size" not in overrides
    fitted = config.replace(**config.scale_keywords(config.scaled(levels[0])))
    suite = Suite.of(fitted)
    # A suite that fits its levels keeps the user's own keywords, and each part gets its scale.
    return dataclasses.replace(
        suite, config=config if fits_levels else fitted, fits_levels=fits_levels
    )


def level_suite(
    suite: Suite, levels: Mapping[str, Level], repeats: int, labels: Mapping[str, Any]
) -> Suite:
    """Make a suite that plays each of some named levels so many times, by another suite's rules."""
    checks.integer("episodes", repeats, 1, MAX_EPISODES)
    checks.integer("maps × episodes", len(levels) * repeats, 1, MAX_EPISODES)
    if suite.params.obstacle_share is not None or suite.params.level_weights is not None:
        raise ValueError("each level is played as it is, with no obstacle_share and no weights")

    episodes = []
    for name, level in levels.items():
        level.check_fits(suite.game.shape)
        with reading.blaming(name):
            level = suite.config.scaled(level)
            if not suite.fits_levels:
                suite.config.check_level(level)
        _check_start(suite.config, name, level)
        map_id = MapId.of_level(level)
        limit = sources.map_steps(level.size) if suite.limits_by_area else suite.step_limit
        for repeat in range(repeats):
            names: dict[str, Any] = {"task": name, **labels, "level": name}
            if repeats > 1:
                names |= {"task": f"{name}/{repeat}", "repeat": repeat}
            episodes.append(Episode(names, map_id, level, limit))
    return suite.with_episodes(episodes)


def on_grid(suite: Suite, shape: tuple[int, int], **changes: Any) -> Suite:
    """Put a suite on a grid of this shape, at the scale of its first level."""
    episodes = changes.get("episodes", suite.episodes)
    scale = suite.config.scale_keywords(episodes[0].level) if episodes else {}
    config = suite.config.replace(grid_size=shape, **scale)
    game = config.game()
    return dataclasses.replace(suite, config=config, game=game, stepper=game, **changes)


def named_levels(levels: Any) -> dict[str, Level]:
    """Name levels that are stacked, listed or named already, and put each on the host."""
    if isinstance(levels, Level | str) or not isinstance(levels, Iterable):
        levels = level_sets.as_set(levels)
        if levels.bits.ndim != 3:
            raise ValueError("the set of levels has more than one leading axis")
    if not isinstance(levels, Mapping):
        levels = {f"level/{i}": level for i, level in enumerate(levels)}
    if not levels:
        raise ValueError("the set of levels is empty")
    named = {str(name): jax.device_get(check_level(level)) for name, level in levels.items()}
    if any(level.bits.ndim != 2 for level in named.values()):
        raise ValueError("a list of levels takes single levels; to join sets, pass [*a, *b]")
    return named


def _check_start(config: BaseConfig, name: str, level: Level) -> None:
    if config.moves_starts and config.start == "random":
        return
    start = config.start if config.moves_starts else level.start
    places = start + np.array([(0, 0), *DIRECTIONS])
    on_map = places.clip(0, level.size[::-1] - 1)
    walled = (on_map != places).any(1) | bitmap.get_on_host(level.bits, *on_map.T)
    if config.moves_starts and walled[0]:
        raise ValueError(f"the start {config.start} is an obstacle, or off the map, in {name}")
    if walled[1:].all():
        warnings.warn(
            f"the start has no safe move in {name}, so no policy can play there; "
            "choose another start",
            stacklevel=6,
        )
