"""A policy -> its results on the tasks, on fresh terrain, or on levels."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax._host import checks
from mars_jax.core.policy import Policy, Recurrent, Tailored, as_recurrent
from mars_jax.core.state import LETTERS, EnvParams, EnvState, Outcome
from mars_jax.evaluation import _loop, suites
from mars_jax.evaluation._collection import collect
from mars_jax.evaluation._stages import Turn
from mars_jax.evaluation.results import Results, Row
from mars_jax.evaluation.suites import MAX_EPISODES, choose_suites, task_suite

__all__ = [
    "MAX_EPISODES",
    "choose_suites",
    "collect",
    "evaluate",
    "make_row",
    "play_suite",
    "task_suite",
]

MAX_RECORDED_MOVES = 10**9

_LETTERS = np.frombuffer(LETTERS.encode(), np.uint8)


def evaluate(
    policy: Policy | Recurrent | Tailored,
    key: jax.Array | None = None,
    *,
    split: str = "train",
    tiers: str | Iterable[str] | None = None,
    env_id: str | None = None,
    env: Any = None,
    params: EnvParams | None = None,
    levels: Any = None,
    episodes: int | None = None,
    record_moves: bool = False,
    curves: bool = False,
    **overrides: Any,
) -> Results:
    """Play every task of a split once, or episodes of an env, or each of some levels.

    Args:
        policy: `policy(key, obs) -> action` for one episode, or a `Recurrent`.
        key: the policy's randomness; `jax.random.key(0)` by default. It never changes a map.
        tiers: some of "small", "medium" and "large"; all by default.
        env_id: any registered id, instead of the tiers.
        env: any env of ours, wrapped or not, perhaps with `params`, instead of the tiers.
        levels: stacked, a list, or a dict by name. Without an env, the rules for maps hold.
        episodes: how many to play on an env (100 by default), or on each level (1).
        record_moves: give each row `moves`, a string of U, D, L and R.
        curves: keep each episode's coverage after every move, in `results.curves`.
        **overrides: keywords of `make`.

    Raises:
        ValueError: for a bad argument, or if the policy returns an action outside 0 to 3.
    """
    chosen = choose_suites(
        split, tiers, env_id, episodes, overrides, env=env, params=params, levels=levels
    )
    return _play_all(policy, chosen, key, record_moves, curves)


def play_suite(
    policy: Policy | Recurrent | Tailored,
    suite: suites.Suite,
    key: jax.Array | None = None,
    record_moves: bool = False,
) -> list[Row]:
    """One row per episode."""
    return list(_play_all(policy, [suite], key, record_moves).episodes)


def _play_all(
    policy: Any,
    chosen: Iterable[suites.Suite],
    key: jax.Array | None,
    record_moves: bool = False,
    curves: bool = False,
) -> Results:
    rows: dict[int, Row] = {}
    coverages: dict[str, np.ndarray] = {}
    for suite in chosen:
        places = suite.places or range(len(rows), len(rows) + len(suite.names))
        record = _moves_and_coverage if record_moves or curves else None
        for episode, score, records, _ in _whole(_stretches(policy, suite, key, record)):
            rows[places[episode]] = row = _row(suite, episode, score)
            if record_moves:
                row["moves"] = _LETTERS[records[0]].tobytes().decode()
            if curves:
                coverages[row["task"]] = _exact(np.append(records[1], score.coverage), score.cells)
    ordered = [rows[place] for place in sorted(rows)]
    return Results(
        ordered, {row["task"]: coverages[row["task"]] for row in ordered} if curves else None
    )


def _stretches(
    policy: Any, suite: suites.Suite, key: jax.Array | None, record: Any, **options: Any
) -> Iterator[_loop.Stretch]:
    key = _typed(key)
    digests = np.array([suites._digest(name) for name in suite.names], np.uint32)
    # A key per episode, from its name, so that it plays alike in any selection of tasks.
    entries = _entries(suite, np.asarray(_fold_all(key, digests)))
    policy = as_recurrent(policy, suite.stage.game)
    return _loop.play(
        suite.stage, suite.params, policy, entries, jax.random.key_impl(key), record, **options
    )


def _entries(suite: suites.Suite, keys: np.ndarray) -> _loop.Entry:
    usual = min(suite.params.max_steps_in_episode, 10**9)
    limits = np.full(len(keys), usual if suite.limits is None else suite.limits, np.int32)
    horizons = suite.stage.game.horizon(suite.params.replace(max_steps_in_episode=limits))
    return _loop.Entry(suite.starts, keys, limits, horizons)


def _whole(stretches: Iterable[_loop.Stretch]) -> Iterator[tuple[int, _loop.Score, Any, Any]]:
    """Each episode as it ends: its number, its score, all its records and its last state."""
    parts: dict[int, list] = {}
    recorded = 0
    for episode, records, score, state in stretches:
        parts.setdefault(episode, []).append(records)
        recorded += sum(map(len, jax.tree.leaves(records)[:1]))
        if recorded > MAX_RECORDED_MOVES:
            raise ValueError(f"more than {MAX_RECORDED_MOVES:,} moves cannot be recorded")
        if score:
            joined = jax.tree.map(lambda *each: np.concatenate(each), *parts.pop(episode))
            yield episode, score, joined, state


def _moves_and_coverage(state: EnvState, turn: Turn) -> tuple[jax.Array, jax.Array]:
    return turn.action.astype(jnp.uint8), state.coverage


def _row(suite: suites.Suite, episode: int, score: _loop.Score) -> Row:
    name = suite.names[episode]
    if score.refused:
        raise ValueError(
            f"the policy returned the invalid action {score.action:g} on move "
            f"{score.turns} of {name}; actions are 0 to 3"
        )
    if score.outcome == Outcome.INVALID_RESET:
        raise ValueError(
            f"{name} cannot start (invalid_reset): its start is an obstacle or off the map; "
            'keep that cell free, or use start="random"'
        )
    total = float(score.total[0]) - float(score.total[1])
    coverage = float(_exact(score.coverage, score.cells))
    row = make_row(name, suite.tier, total, int(score.steps), coverage, int(score.outcome))
    if "reward_per_step" in suite.stage.game.measures:
        row["reward_per_step"] = row["return"] / max(1, row["steps"])
    return row | dict(suite.columns)


def _exact(coverage: Any, cells: Any) -> Any:
    """A float32 share of the cells, as the float64 that their count gives."""
    return np.rint(np.float64(coverage) * cells) / cells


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


def _typed(key: Any) -> jax.Array:
    key = jax.random.key(0) if key is None else key
    try:
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        return (key if typed else jax.random.wrap_key_data(key)).reshape(())
    except (AttributeError, TypeError) as error:
        raise ValueError(
            f"key must be one key, like jax.random.key(0), not {checks.brief(key)}"
        ) from error


@jax.jit
def _fold_all(key: jax.Array, digests: np.ndarray) -> jax.Array:
    return jax.random.key_data(jax.vmap(functools.partial(jax.random.fold_in, key))(digests))
