"""What to play. Tasks, ids, envs and levels are all turned into a `Suite` here."""

import dataclasses
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax import registry, tasks
from mars_jax.core import level_sets
from mars_jax.core.contract import BaseGame
from mars_jax.core.level import Level, check_level
from mars_jax.core.params import EnvParams, check_params
from mars_jax.core.rules import Game
from mars_jax.core.state import DIRECTIONS
from mars_jax.core.terrain import FIRST_SEEDS
from mars_jax.evaluation.playing.wrapped import Stepper, Wrapped, stepper_of
from mars_jax.host import checks, pytree
from mars_jax.kernels import bitmap
from mars_jax.tasks import setups
from mars_jax.variants.config import STEP_LIMITS, Config
from mars_jax.variants.hosted import HostedConfig

MAX_EPISODES = 100_000

_DEFAULT_EPISODES = 100


class Episode(NamedTuple):
    """One episode to play.

    Attributes:
        seed: decides its start, and its terrain if it has no level.
        level: on the host. It may be smaller than the game.
        limit: its `max_steps_in_episode`.
        columns: what its row says about it, such as its `tier` and its `rules`.
    """

    name: str
    seed: int
    level: Level | None
    limit: int
    columns: Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Suite:
    """Episodes that are played by the same rules.

    Attributes:
        stepper: the game itself, or the wrapped env that it is played through.
        fits_levels: each level is played on a grid of its own size, which `config` can build.
        names_maps: each row gets a fingerprint of its map, since its name does not tell that.
    """

    config: Config
    game: BaseGame
    stepper: Stepper
    params: EnvParams
    episodes: Sequence[Episode] = ()
    fits_levels: bool = False
    names_maps: bool = False

    @classmethod
    def of(cls, config: Config) -> "Suite":
        return cls(config, game := config.game(), game, config.params())

    @property
    def step_limit(self) -> int:
        return int(min(self.params.max_steps_in_episode, 10**9))

    @property
    def has_metres(self) -> bool:
        """Whether some level knows its cells' size, and the rovers can be followed over it."""
        sized = any(x.level is not None and x.level.cell_metres.any() for x in self.episodes)
        hidden = isinstance(self.stepper, Wrapped) and not self.stepper.all_ours
        return sized and isinstance(self.game, Game) and not hidden

    def with_episodes(self, episodes: Iterable[Episode], **changes: Any) -> "Suite":
        return dataclasses.replace(self, episodes=list(episodes), **changes)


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
    """Check the arguments of `evaluate`, and return the suites that they describe."""
    first_seed = FIRST_SEEDS[checks.choice("split", split, FIRST_SEEDS)]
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
        checks.refuse_unused("num_tasks", "only the tiers are played task by task; use episodes")
    if levels is not None:
        return [level_suite(levels, episodes, overrides, env_id, env, params, first_seed)]
    count = _DEFAULT_EPISODES if episodes is None else episodes
    seeds = range(first_seed, first_seed + checks.integer("episodes", count, 1, MAX_EPISODES))
    suite = _on_env(env, params) if env else Suite.of(registry.configure(str(env_id), **overrides))
    name = env_id or env.name
    columns = {"tier": name} | _rules_column(suite, name)
    chosen = (Episode(f"{name}/{seed}", seed, None, suite.step_limit, columns) for seed in seeds)
    return [suite.with_episodes(chosen, names_maps=True)]


def task_suite(chosen: Sequence[tasks.Task], overrides: Mapping[str, Any]) -> Suite:
    """Tasks of one tier, with some keywords of `make` changed."""
    config = chosen[0].config.replace(**overrides)
    columns = {"tier": chosen[0].tier} | setups.task_columns(config, chosen[0].config)
    limit = config.max_steps_in_episode
    return seeded_suite(config, [Episode(x.id, x.seed, None, limit, columns) for x in chosen])


def seeded_suite(config: HostedConfig, episodes: Sequence[Episode]) -> Suite:
    """Give each episode the map that the hosted rules make from its seed."""
    if config.terrain or config.levels is not None:
        raise ValueError("a terrain would replace the tasks' maps; evaluate on an environment id")
    levels = config.task_levels([episode.seed for episode in episodes])
    episodes = [x._replace(level=level) for x, level in zip(episodes, levels, strict=True)]
    for episode in episodes if config.moves_starts else ():
        _check_start(config, episode.name, episode.level)
    return Suite.of(config).with_episodes(episodes)


def level_suite(
    levels: Any,
    repeats: int | None,
    overrides: Mapping[str, Any],
    env_id: str | None = None,
    env: Any = None,
    params: EnvParams | None = None,
    first_seed: int = 0,
    tier: str = "levels",
) -> Suite:
    """Each level so many times, by the rules of the env or the id, or else those for maps."""
    named = _by_name(levels)
    repeats = checks.integer("episodes", 1 if repeats is None else repeats, 1, MAX_EPISODES)
    checks.integer("levels × episodes", len(named) * repeats, 1, MAX_EPISODES)
    shape = tuple(np.max([level.shape for level in named.values()], 0).tolist())
    if env is not None:
        suite, env_id = _on_env(env, params), env.name
        fresh = suite.params.replace(levels=None, level_weights=None)
        suite = dataclasses.replace(suite, params=fresh)
    elif env_id is not None:
        usual = registry.configure(env_id)
        suite = Suite.of(usual.replace(**{"grid_size": usual.size_for(shape), **overrides}))
    else:
        suite = Suite.of(setups.map_rules(shape, **overrides))
    if suite.params.obstacle_share is not None or suite.params.level_weights is not None:
        raise ValueError("each level is played as it is, with no obstacle_share and no weights")

    by_area = env_id is None and not overrides.keys() & STEP_LIMITS
    ignored, more = ["grid_size", *STEP_LIMITS * by_area], {"env": env_id} if env_id else {}
    rules = _rules_column(suite, env_id or tasks.TIERS["large"], *ignored, **more)
    episodes = []
    for name, level in named.items():
        level.check_fits(suite.game.shape)
        _check_start(suite.config, name, level)
        limit = setups.map_steps(level.size) if by_area else suite.step_limit
        for repeat in range(repeats):
            label, columns = name, {"tier": tier, "level": name} | rules
            if repeats > 1:
                label, columns = f"{name}/{repeat}", columns | {"repeat": repeat}
            episodes.append(Episode(label, digest(label) ^ first_seed, level, limit, columns))
    fits_levels = env is None and "grid_size" not in overrides
    return suite.with_episodes(episodes, fits_levels=fits_levels, names_maps=True)


def digest(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def _on_env(env: Any, params: EnvParams | None) -> Suite:
    stepper = stepper_of(env)
    params = env.default_params if params is None else check_params(params)
    return Suite(env.config, env.game, stepper, params)


def _by_name(levels: Any) -> dict[str, Level]:
    """Levels that are stacked, listed or named -> each by its name, on the host."""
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


def _rules_column(suite: Suite, env_id: str, *ignored: str, **more: Any) -> dict[str, Any]:
    """How the suite's rules differ from those of its id, or of its class for a user's id."""
    config, params = suite.config, suite.params
    usual = registry.BUILT_IN.get(env_id)
    numbers = {
        field.name: value if value is None else float(f"{float(value):.7g}")
        for field in dataclasses.fields(params)
        if not field.name.startswith("level")
        if (value := getattr(params, field.name)) != getattr(config, field.name, field.default)
    }
    return setups.rules_column(pytree.changed(config, **numbers), usual, *ignored, **more)


def _check_start(config: Config, name: str, level: Any) -> None:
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
            stacklevel=5,
        )
