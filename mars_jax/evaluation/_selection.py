"""Building suites: episodes that share a game, and so one compiled loop."""

import dataclasses
import functools
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from mars_jax import registry, tasks
from mars_jax._host import checks
from mars_jax.core import _levels, _pytree, bitmap
from mars_jax.core.bitmap import Shape
from mars_jax.core.level import Level, as_level, stack_levels
from mars_jax.core.params import check_params
from mars_jax.core.state import DIRECTIONS, EnvParams, EnvState
from mars_jax.evaluation._sizes import size_class
from mars_jax.evaluation._stages import OnGame, Stage, Start, inner, stage_of
from mars_jax.tasks import _setups
from mars_jax.variants.config import Config
from mars_jax.variants.hosted import HostedConfig

MAX_EPISODES = 100_000

# Past this many sizes, compiling for each would take longer than playing on padded maps.
_MOST_SIZES = 6
_STEP_LIMITS = ("max_steps", "max_steps_in_episode")


@dataclasses.dataclass(frozen=True, eq=False)
class Suite:
    """Episodes that share a game, and so one compiled loop.

    Attributes:
        tier: their line of the table.
        starts: a seed each, and perhaps a level each, as NumPy arrays.
        limits: int[N], each one's step limit, if they differ from that of `params`.
        places: each one's place among all the rows, if suites interleave.
        columns: more entries for every row.
        names_maps: rows say which map they were on, since their names do not.
        repeats: each level is played so often.
        resized: (H, W) -> the config, stage and params for levels of that size, if they may change.
        tells_size: the policy is told each padded level's own size.
        patience: int[N], for each the moves without a new cell that count as the step limit.
    """

    tier: str
    names: Sequence[str]
    config: Config
    starts: Any
    stage: Stage
    params: EnvParams
    limits: Any = None
    places: Sequence[int] | None = None
    columns: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    names_maps: bool = False
    repeats: int = 1
    resized: Callable[[Shape], dict[str, Any]] | None = None
    tells_size: bool = False
    patience: Any = None

    def first_states(self) -> EnvState:
        """The batch of states that the episodes start from."""
        return inner(_begin_all(self.stage, self.starts, self.params))

    def limit_of(self, episode: int) -> int:
        usual = min(self.params.max_steps_in_episode, 10**9)
        return int(usual if self.limits is None else self.limits[episode])

    def only(self, episode: int) -> "Suite":
        """One of its episodes."""
        return _pytree.changed(self.select([episode]), places=None)

    def select(self, episodes: list[int]) -> "Suite":
        """Some of its episodes."""
        arrays = {"starts": self.starts, "limits": self.limits, "patience": self.patience}
        return _pytree.changed(
            self,
            names=[self.names[i] for i in episodes],
            places=self.places and [self.places[i] for i in episodes],
            **jax.tree.map(lambda leaf: leaf[np.array(episodes)], arrays),
        )


@jax.jit(static_argnums=0)
def _begin_all(stage: Stage, starts: Any, params: EnvParams) -> Any:
    return jax.vmap(stage.begin, (0, None))(starts, params)


def seeded_suite(
    tier: str, names: Sequence[str], seeds: Sequence[int], config: HostedConfig, **more: Any
) -> Suite:
    if config.terrain or config.levels is not None:
        raise ValueError("a terrain would replace the tasks' maps; evaluate on an environment id")
    levels = config.task_levels(seeds)
    _check_fixed_start(config, levels, names)
    return Suite(
        tier, names, starts=Start(np.array(seeds, np.uint32), levels), **setting_of(config), **more
    )


def level_suites(
    levels: Any,
    episodes: int | None,
    overrides: Mapping[str, Any],
    env_id: str | None = None,
    env: Any = None,
    params: EnvParams | None = None,
    first_seed: int = 0,
    tier: str = "levels",
) -> list[Suite]:
    """Each level `episodes` times: under the env's or the id's rules, or else those for maps."""
    names, groups = _grouped(levels, together=env is not None or env_id is not None)
    repeats = checks.integer("episodes", 1 if episodes is None else episodes, 1, MAX_EPISODES)
    checks.integer("levels × episodes", len(names) * repeats, 1, MAX_EPISODES)
    by_area = env is None and env_id is None and not overrides.keys() & _STEP_LIMITS
    resized = functools.partial(_setting_for, env_id, overrides)
    suites = []
    for members, stacked in groups:
        if env is None:
            setting = resized(stacked.shape)
        else:
            setting = setting_on(env, params)
            setting["params"] = setting["params"].replace(levels=None, level_weights=None)
        if (
            setting["params"].obstacle_share is not None
            or setting["params"].level_weights is not None
        ):
            raise ValueError("each level is played as it is, with no obstacle_share and no weights")
        stacked = stacked.padded_to(setting["stage"].game.shape)
        _check_fixed_start(setting["config"], stacked, [names[i] for i in members])
        _warn_of_boxed_starts(setting["config"], stacked, [names[i] for i in members])
        places = [i * repeats + again for i in members for again in range(repeats)]
        labels = [names[i // repeats] + f"/{i % repeats}" * (repeats > 1) for i in places]
        seeds = np.array([digest(label) ^ first_seed for label in labels], np.uint32)
        name, ignored = env_id or (env and env.name), ["grid_size", *_STEP_LIMITS * by_area]
        suites.append(
            Suite(
                tier,
                labels,
                starts=Start(seeds, jax.tree.map(lambda leaf: _repeated(leaf, repeats), stacked)),
                limits=np.repeat(list(map(_setups.map_steps, stacked.size)), repeats)
                if by_area
                else None,
                places=places,
                columns=rules_of(
                    setting, name or tasks.TIERS["large"], *ignored, **{"env": name} if name else {}
                ),
                names_maps=True,
                repeats=repeats,
                resized=resized if env is None and "grid_size" not in overrides else None,
                **setting,
            )
        )
    return suites


def _setting_for(env_id: str | None, overrides: Mapping[str, Any], shape: Shape) -> dict[str, Any]:
    if env_id is None:
        return setting_of(_setups.map_rules(shape, **overrides))
    base = registry.configure(env_id)
    return setting_of(base.replace(**{"grid_size": base.size_for(shape), **overrides}))


def rules_of(setting: dict[str, Any], env_id: str, *ignored: str, **more: Any) -> dict[str, Any]:
    """The `rules` column: how a setting differs from its id's or, for a user's id, its class's."""
    config, params = setting["config"], setting["params"]
    usual = registry.ENV_CONFIGS[env_id] if env_id in registry.BUILT_IN else None
    numbers = {
        field.name: value if value is None else float(f"{float(value):.7g}")
        for field in dataclasses.fields(params)
        if not field.name.startswith("level")
        if (value := getattr(params, field.name)) != getattr(config, field.name, field.default)
    }
    return _setups.rules_column(_pytree.changed(config, **numbers), usual, *ignored, **more)


def _grouped(levels: Any, together: bool) -> tuple[list[str], list[tuple[Sequence[int], Level]]]:
    """-> the names, and for each group its members' places and their stack, on the host."""
    if isinstance(levels, Level) or not isinstance(levels, Iterable) or isinstance(levels, str):
        stacked = jax.device_get(_levels.as_set(levels))
        if stacked.bits.ndim != 3 or not len(stacked):
            raise ValueError("the set of levels is empty, or has more than one leading axis")
        return [f"level/{i}" for i in range(len(stacked))], [(range(len(stacked)), stacked)]
    named = (
        levels.items()
        if isinstance(levels, Mapping)
        else ((f"level/{i}", x) for i, x in enumerate(levels))
    )
    each = {str(name): as_level(value) for name, value in named}
    if not each:
        raise ValueError("the set of levels is empty")
    listed = list(each.values())
    few = len({found.shape for found in listed}) <= _MOST_SIZES
    groups: dict[Any, list[int]] = {}
    for i, found in enumerate(listed):
        kind = found.shape if few else size_class(found.shape)
        groups.setdefault(together or kind, []).append(i)
    return list(each), [
        (members, jax.device_get(stack_levels(listed[i] for i in members)))
        for members in groups.values()
    ]


def _check_fixed_start(config: Config, levels: Level, names: Sequence[str]) -> None:
    if config.moves_starts and isinstance(config.start, tuple):
        x, y = config.start
        for i in np.flatnonzero(bitmap.get_on_host(levels.bits, np.array(x), np.array(y)))[:1]:
            raise ValueError(
                f"the start {config.start} is an obstacle, or off the map, in {names[i]}"
            )


def _warn_of_boxed_starts(config: Config, levels: Level, names: Sequence[str]) -> None:
    if config.moves_starts and config.start == "random":
        return
    starts = np.broadcast_to(
        config.start if config.moves_starts else levels.start, levels.start.shape
    )
    boxed = np.ones(len(levels), bool)
    for places in starts + DIRECTIONS[:, None]:
        inside = places.clip(0, levels.size[:, ::-1] - 1)
        boxed &= (inside != places).any(1) | bitmap.get_on_host(levels.bits, *inside.T)
    if named := [name for name, stuck in zip(names, boxed, strict=True) if stuck]:
        warnings.warn(
            f"the start has no safe move in {', '.join(named[:5])}"
            + f" and {len(named) - 5} more" * (len(named) > 5)
            + ", so no policy can play there; choose another start",
            stacklevel=5,
        )


def _repeated(leaf: np.ndarray, times: int) -> np.ndarray:
    """One large map that is played very often is not copied."""
    if len(leaf) == 1:
        return np.broadcast_to(leaf, (times, *leaf.shape[1:]))
    return np.repeat(leaf, times, axis=0)


def setting_of(config: Config) -> dict[str, Any]:
    return {"config": config, "stage": OnGame(config.game()), "params": config.params()}


def setting_on(env: Any, params: EnvParams | None) -> dict[str, Any]:
    stage = stage_of(env)
    params = env.default_params if params is None else check_params(params)
    return {"stage": stage, "config": env.config, "params": params}


def digest(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))
