"""Building suites: episodes that share a game, and so one compiled loop."""

import dataclasses
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from mars_jax import registry
from mars_jax._host import checks
from mars_jax.core import _levels, _pytree, bitmap
from mars_jax.core.level import Level, as_level, stack_levels
from mars_jax.core.params import check_params
from mars_jax.core.state import EnvParams, EnvState
from mars_jax.evaluation._stages import OnGame, Stage, Start, inner, stage_of
from mars_jax.tasks import _setups
from mars_jax.variants.config import Config
from mars_jax.variants.hosted import HostedConfig

MAX_EPISODES = 100_000

# Past this many sizes, compiling for each would take longer than playing on padded maps.
_MOST_SIZES = 6


@dataclasses.dataclass(frozen=True, eq=False)
class Suite:
    """Episodes that share a game, and so one compiled loop.

    Attributes:
        tier: their line of the table.
        starts: a seed each, and perhaps a level each, as NumPy arrays.
        limits: int[N], each one's step limit, if they differ from that of `params`.
        places: each one's place among all the rows, if suites interleave.
        columns: more entries for every row.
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

    def first_states(self) -> EnvState:
        """The batch of states that the episodes start from."""
        return inner(_begin_all(self.stage, self.starts, self.params))

    def only(self, episode: int) -> "Suite":
        """One of its episodes."""
        starts, limits = jax.tree.map(lambda x: x[episode][None], (self.starts, self.limits))
        changes = {
            "names": [self.names[episode]],
            "starts": starts,
            "limits": limits,
            "places": None,
        }
        return _pytree.changed(self, **changes)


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
    suites = []
    for members, stacked in groups:
        limits = None
        if env is not None:
            setting = setting_on(env, params)
            setting["params"] = setting["params"].replace(levels=None, level_weights=None)
        elif env_id is not None:
            base = registry.configure(env_id)
            setting = setting_of(
                base.replace(**{"grid_size": base.size_for(stacked.shape), **overrides})
            )
        else:
            setting = setting_of(_setups.map_rules(stacked.shape, **overrides))
            if not overrides.keys() & {
                "max_steps",
                "max_steps_in_episode",
            }:
                limits = np.repeat([_setups.map_steps(size) for size in stacked.size], repeats)
        if (
            setting["params"].obstacle_share is not None
            or setting["params"].level_weights is not None
        ):
            raise ValueError("each level is played as it is, with no obstacle_share and no weights")
        stacked = stacked.padded_to(setting["stage"].game.shape)
        _check_fixed_start(setting["config"], stacked, [names[i] for i in members])
        places = [i * repeats + again for i in members for again in range(repeats)]
        labels = [names[i // repeats] + f"/{i % repeats}" * (repeats > 1) for i in places]
        seeds = np.array([digest(label) ^ first_seed for label in labels], np.uint32)
        starts = Start(seeds, jax.tree.map(lambda leaf: _repeated(leaf, repeats), stacked))
        suites.append(Suite(tier, labels, starts=starts, limits=limits, places=places, **setting))
    return suites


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
        kind = found.shape if few else math.ceil(math.log2(max(16, *found.shape)))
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
