"""A policy -> its results on the tasks, on fresh terrain, or on a map."""

import dataclasses
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax import registry, tasks
from mars_jax._host import checks
from mars_jax.core import bitmap
from mars_jax.core.policy import Policy, Recurrent, Tailored
from mars_jax.core.rules import Game, jit_method
from mars_jax.core.state import LETTERS, EnvState, Outcome
from mars_jax.core.terrain import FIRST_SEEDS, task_map
from mars_jax.evaluation import rollout
from mars_jax.evaluation.results import Results, Row
from mars_jax.tasks.scenarios import Scenario
from mars_jax.variants.config import Config

MAX_EPISODES = 100_000
MAX_RECORDED_MOVES = 10**9


@dataclasses.dataclass(frozen=True)
class Suite:
    """Episodes that share a game, and so one compiled loop and one line of the table.

    Attributes:
        first_states: () -> the batched states that they start from.
    """

    tier: str
    names: Sequence[str]
    config: Config
    first_states: Callable[[], EnvState]


def evaluate(
    policy: Policy | Recurrent | Tailored,
    key: jax.Array | None = None,
    *,
    split: str = "train",
    tiers: str | Iterable[str] | None = None,
    env_id: str | None = None,
    episodes: int | None = None,
    record_moves: bool = False,
    **overrides: Any,
) -> Results:
    """Play every task of a split once or, with `env_id`, episodes on key-drawn terrain.

    Args:
        policy: `policy(key, obs) -> action` for one episode, or a `Recurrent`.
        key: the policy's randomness; `jax.random.key(0)` by default. It never changes a map.
        tiers: some of "small", "medium" and "large"; all by default.
        env_id: any registered id, instead of the tiers.
        episodes: how many to play on `env_id`; 100 by default.
        record_moves: give each row `moves`, a string of U, D, L and R.
        **overrides: keywords of `make`.

    Raises:
        ValueError: for a bad argument, or if the policy returns an action outside 0 to 3.
    """
    suites = choose_suites(split, tiers, env_id, episodes, overrides)
    return Results(
        [row for suite in suites for row in play_suite(policy, suite, key, record_moves)]
    )


def choose_suites(
    split: str,
    tiers: str | Iterable[str] | None,
    env_id: str | None,
    episodes: int | None,
    overrides: Mapping[str, Any],
) -> list[Suite]:
    """Check the arguments of `evaluate`, before any long work."""
    if env_id is None:
        if episodes is not None:
            raise ValueError("a number of episodes needs an environment id; a tier has its tasks")
        return [
            task_suite(tasks.list_tasks(split, tier), overrides)
            for tier in tasks.check_tiers(tiers)
        ]
    if tiers is not None:
        raise ValueError("give tiers or an environment id, not both")
    config = registry.configure(env_id, **overrides)
    first = FIRST_SEEDS[checks.choice("split", split, FIRST_SEEDS)]
    count = checks.integer("episodes", 100 if episodes is None else episodes, 1, MAX_EPISODES)
    seeds = np.arange(first, first + count, dtype=np.uint32)
    names = [f"{env_id}/{seed}" for seed in seeds]
    return [Suite(env_id, names, config, lambda: _reset_all(config.game(), seeds))]


def task_suite(chosen: Sequence[tasks.Task], overrides: Mapping[str, Any]) -> Suite:
    """Tasks of one tier."""
    config = chosen[0].config.replace(**overrides)
    if config.terrain:
        raise ValueError("a terrain would replace the tasks' maps; evaluate on an environment id")

    def first_states() -> EnvState:
        maps = [task_map(config.rectangles, config.grid_size, task.seed) for task in chosen]
        return _begin_all(config.game(), np.stack(maps), np.zeros(2, np.int32))

    return Suite(chosen[0].tier, [task.id for task in chosen], config, first_states)


def scenario_suite(scenario: Scenario, episodes: int = 1) -> Suite:
    """One setting, played as often as asked."""
    count = checks.integer("episodes", episodes, 1, MAX_EPISODES)
    names = [f"{scenario.name}/{i}" for i in range(count)] if count > 1 else [scenario.name]
    maps = np.repeat(bitmap.pack_on_host(scenario.obstacles)[None], count, axis=0)
    game, start = scenario.config.game(), np.array(scenario.start, np.int32)
    return Suite(scenario.name, names, scenario.config, lambda: _begin_all(game, maps, start))


@jit_method
def _begin_all(game: Game, maps: jax.Array, start: jax.Array) -> EnvState:
    return jax.vmap(game.begin, (0, None))(maps, start)


@jit_method
def _reset_all(game: Game, seeds: jax.Array) -> EnvState:
    return jax.vmap(lambda seed: game.reset(jax.random.key(seed)))(seeds)


def play_suite(
    policy: Policy | Recurrent | Tailored,
    suite: Suite,
    key: jax.Array | None = None,
    record_moves: bool = False,
) -> list[Row]:
    """One row per episode."""
    game, params = suite.config.game(), suite.config.params()
    recorded = game.horizon(params) if record_moves else 0
    checks.integer(
        "episodes × max_steps, to record moves,", recorded * len(suite.names), 0, MAX_RECORDED_MOVES
    )
    keys = _episode_keys(key, suite.names)
    played = rollout.play(game, params, policy, suite.first_states(), keys, recorded)
    if played.refused.any():
        first = int(played.refused.argmax())
        raise ValueError(
            f"the policy returned the invalid action {played.action[first]:g} on move "
            f"{played.turns[first]} of {suite.names[first]}; actions are 0 to 3"
        )
    rows = rows_of(suite, played.state, np.subtract(*played.total.T, dtype=np.float64))
    if not played.state.done.any():  # These episodes never end.
        rows = [row | {"reward_per_step": row["return"] / row["steps"]} for row in rows]
    if record_moves:
        for row, moves, turns in zip(rows, played.moves, played.turns, strict=True):
            row["moves"] = "".join(LETTERS[move] for move in moves[:turns])
    return rows


def rows_of(suite: Suite, last: EnvState, returns: np.ndarray) -> list[Row]:
    """A suite's last states, on the host, and its float64[N] returns -> rows."""
    coverages = np.asarray(last.explored_cells) / suite.config.game().cells
    columns = (column.tolist() for column in (returns, last.time, coverages, last.outcome))
    return [
        make_row(name, suite.tier, *values)
        for name, *values in zip(suite.names, *columns, strict=True)
    ]


def make_row(task: str, tier: str, total: float, steps: int, coverage: float, outcome: int) -> Row:
    return {
        "task": task,
        "tier": tier,
        # Further digits would only show float32's rounding of each reward.
        "return": round(total, 4 if abs(total) > 1 else 6),
        "steps": steps,
        "coverage": coverage,
        "termination": Outcome(outcome).name.lower(),
    }


def _episode_keys(key: jax.Array | None, names: Sequence[str]) -> jax.Array:
    """A key per episode, from its name, so that it plays alike in any selection of tasks."""
    key = jax.random.key(0) if key is None else key
    try:
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        key = (key if typed else jax.random.wrap_key_data(key)).reshape(())
    except (AttributeError, TypeError) as error:
        raise ValueError(
            f"key must be one key, like jax.random.key(0), not {checks.brief(key)}"
        ) from error
    digests = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, digests)
