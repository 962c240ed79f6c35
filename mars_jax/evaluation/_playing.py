"""Suites and a policy, or lists of moves -> the loop's chunks, and from those the rows."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax._host import checks
from mars_jax.core import _random
from mars_jax.core.policy import PythonPolicy, Recurrent, as_recurrent, told_size
from mars_jax.core.state import Outcome, share
from mars_jax.evaluation import _curves, _identity, _measures, _milestones, _moves
from mars_jax.evaluation._python_rollout import python_rollout
from mars_jax.evaluation._rollout import Chunk, EpisodeSpec, Progress, Score, rollout
from mars_jax.evaluation._selection import Suite, digest
from mars_jax.evaluation._sizes import at_own_sizes
from mars_jax.evaluation._stages import Step
from mars_jax.evaluation.results import Results, Row

MAX_RECORDED_MOVES = 10**9


def play_all(
    policy: Any,
    chosen: Iterable[Suite],
    key: jax.Array | None,
    record_moves: bool = False,
    curves: bool = False,
    progress: Progress | None = None,
    milestones: Any = (),
) -> Results:
    rows: dict[int, Row] = {}
    chosen, found = list(chosen), dict[str, np.ndarray]()
    for suite in chosen:
        milestones = _milestones.checked(milestones, suite.stage.game, suite.params.coverage_goal)
    covers = all("coverage" in suite.stage.game.measures for suite in chosen)
    width = None if covers or not curves else _curves.bin_steps(chosen)
    record = moves_and_reward if width else moves_and_coverage if record_moves or curves else None
    for suite in (part for each in chosen for part in at_own_sizes(each, policy)):
        places = suite.places or range(len(rows), len(rows) + len(suite.names))
        chunks = play(policy, suite, key, record, progress, milestones)
        chunks = _curves.binned(chunks, width, record_moves) if width else chunks
        for episode, score, records, _ in whole(chunks):
            rows[places[episode]] = row = row_of(suite, episode, score)
            row |= _milestones.columns(milestones, score.reached, suite.limit_of(episode))
            if record_moves:
                row["moves"] = _moves.as_letters(records[0])
            if curves and covers:
                found[row["task"]] = _exact(np.append(records[1], score.coverage), score.cells)
            elif curves:
                found[row["task"]] = records[1]
    ordered = [rows[place] for place in sorted(rows)]
    if not curves:
        return Results(ordered)
    goal = float(chosen[0].params.coverage_goal) if covers else None
    return Results(ordered, {row["task"]: found[row["task"]] for row in ordered}, width, goal)


def play(
    policy: Any,
    suite: Suite,
    key: jax.Array | None,
    record: Any,
    progress: Progress | None = None,
    milestones: tuple[float, ...] = (),
) -> Iterator[Chunk]:
    key, game = _typed(key), suite.stage.game
    specs, key_impl = episode_specs(suite, key), jax.random.key_impl(key)
    options: dict[str, Any] = {"record": record, "progress": progress, "milestones": milestones}
    if isinstance(policy, PythonPolicy):
        return python_rollout(
            suite.stage, suite.params, policy, specs, suite.names, key_impl, **options
        )
    if sized := suite.tells_size and told_size(policy, game):
        specs = specs._replace(memory=suite.starts.level.size)
    player = sized or as_recurrent(policy, game)
    return rollout(suite.stage, suite.params, player, specs, key_impl, **options)


def follow(
    suite: Suite, move_lists: Sequence[str], key: jax.Array | None = None, **options: Any
) -> Iterator[Chunk]:
    """Make each episode's moves. They are the ones that were made, so nothing slips.

    With the key that they were played with, all other chance falls as it did then.
    """
    actions = [_moves.as_actions(moves, suite.stage.game.action_shape) for moves in move_lists]
    lengths, joined = np.array(list(map(len, actions)), np.int32), np.concatenate(actions)
    script = np.zeros((max(4096, 1 << len(joined).bit_length()), *joined.shape[1:]), np.int8)
    script[: len(joined)] = joined  # Rounded up, it has few shapes to compile for.
    specs = episode_specs(suite, key := _typed(key))
    firsts = lengths.cumsum(dtype=np.int32) - lengths
    specs = specs._replace(horizon=np.minimum(specs.horizon, lengths), memory=firsts)
    policy = Recurrent(jax.tree_util.Partial(_recite, script), None)
    params = suite.params.replace(slip=None)
    return rollout(
        suite.stage, params, policy, specs, jax.random.key_impl(key), cells_at_once=2**18, **options
    )


def _recite(script: jax.Array, key: jax.Array, observation: jax.Array, place: jax.Array) -> tuple:
    return script[place].astype(jnp.int32), place + 1


def episode_specs(suite: Suite, key: jax.Array) -> EpisodeSpec:
    # A key per episode, from its name, so that it plays alike in any selection of tasks.
    keys = _fold_all(key, np.array([digest(name) for name in suite.names], np.uint32))
    usual = min(suite.params.max_steps_in_episode, 10**9)
    limits = np.full(len(keys), usual if suite.limits is None else suite.limits, np.int32)
    horizons = suite.stage.game.horizon(suite.params.replace(max_steps_in_episode=limits))
    most = np.full(len(keys), horizons, np.int32)
    return EpisodeSpec(suite.starts, keys, limits, most, patience=suite.patience)


def whole(chunks: Iterable[Chunk]) -> Iterator[tuple[int, Score, Any, Any]]:
    """Each episode as it ends: its number, its score, all its records and its last state."""
    parts: dict[int, list] = {}
    recorded = 0
    for episode, records, score, state in chunks:
        parts.setdefault(episode, []).append(records)
        recorded += sum(map(len, jax.tree.leaves(records)[:1]))
        if recorded > MAX_RECORDED_MOVES:
            raise ValueError(f"more than {MAX_RECORDED_MOVES:,} moves cannot be recorded")
        if score:
            joined = jax.tree.map(lambda *each: np.concatenate(each), *parts.pop(episode))
            yield episode, score, joined, state


def moves_and_coverage(state: Any, step: Step) -> tuple[jax.Array, jax.Array]:
    return step.action.astype(jnp.uint8), share(*state.progress())


def moves_and_reward(state: Any, step: Step) -> tuple[jax.Array, jax.Array]:
    return step.action.astype(jnp.uint8), step.reward


def row_of(suite: Suite, episode: int, score: Score) -> Row:
    name, game = suite.names[episode], suite.stage.game
    if score.invalid:
        raise ValueError(
            f"the policy returned the invalid action {_moves.shown(score.action)} on move "
            f"{score.length} of {name}; actions are 0 to {game.num_actions - 1}"
        )
    if score.outcome == Outcome.INVALID_RESET:
        raise ValueError(
            f"{name} cannot start (invalid_reset): its start is an obstacle or off the map; "
            'keep that cell free, or use start="random"'
        )
    total = float(score.total[0]) - float(score.total[1])
    coverage = float(_exact(score.coverage, score.cells))
    row = make_row(name, suite.tier, total, int(score.time), coverage, int(score.outcome))
    if "reward_per_step" in game.measures:
        row["reward_per_step"] = row["return"] / max(1, row["steps"])
    row |= {name: round(float(value), 6) for name, value in score.measures.items()}
    if suite.names_maps:
        row |= _identity.map_columns(score.fingerprint)
    if suite.repeats > 1:
        row["repeat"] = int(name.rpartition("/")[2])
    if suite.patience is not None and score.time - score.last_gain >= suite.patience[episode]:
        row["stopped"] = True
    return row | _measures.measures_column(game.measures) | dict(suite.columns)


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


def _fold_all(key: jax.Array, digests: np.ndarray) -> np.ndarray:
    """Key data. On the host if that can be, since JAX would compile for each number of them."""
    if jax.random.key_impl(key) == "threefry2x32":
        return np.stack(
            _random.threefry(np.asarray(jax.random.key_data(key)), 0 * digests, digests), 1
        )
    keys = jax.vmap(functools.partial(jax.random.fold_in, key))(digests)
    return np.asarray(jax.random.key_data(keys))
