"""Playing suites, and turning what the loop records into rows."""

import bisect
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.contract import Transition
from mars_jax.core.policy import Policy, bind
from mars_jax.core.rules import Game
from mars_jax.core.state import Outcome, share
from mars_jax.evaluation import measures
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing import letters
from mars_jax.evaluation.playing.python_rollout import python_chunks
from mars_jax.evaluation.playing.rollout import Chunk, Progress, Rollout, compiled_ahead
from mars_jax.evaluation.playing.scoring import Score, cells_driven
from mars_jax.evaluation.playing.suites import Episode, Suite
from mars_jax.evaluation.results import Results

MAX_RECORDED_MOVES = 10**9

_MOST_BINS = 1000
# Maps between two of these sides share a loop. Padding further costs more than compiling again.
_SIZE_CLASSES = (64, 128, 256, 512)


def play_all(
    agent: Any,
    suites: Sequence[Suite],
    key: jax.Array | None = None,
    record_moves: bool = False,
    curves: bool = False,
    milestones: Any = (),
    progress: Progress = lambda episodes, moves: None,
) -> Results:
    """A row for each episode, in order. The arguments are those of `evaluate`."""
    for suite in suites:
        milestones = measures.check_milestones(milestones, suite.game, suite.params.coverage_goal)
    record, bin_steps = _exploring if record_moves or curves else None, None
    if curves and any(suite.has_metres for suite in suites):
        record = _exploring_in_metres
    if curves and not all("coverage" in suite.game.measures for suite in suites):
        longest = max(episode.limit for suite in suites for episode in suite.episodes)
        record, bin_steps = _moves_and_rewards, -(-longest // _MOST_BINS)
    parts = [
        ([(number, place) for place in places], part)
        for number, suite in enumerate(suites)
        for places, part in _at_own_sizes(suite, agent)
    ]
    rollouts = (
        Rollout.of(suite, bind(agent, suite.game), key, record=record, milestones=milestones)
        for _, suite in parts
    )
    rows = {}
    for (places, suite), rollout in zip(parts, compiled_ahead(rollouts), strict=True):
        in_python = rollout.policy.in_python
        chunks = python_chunks(rollout, progress) if in_python else rollout.chunks(progress)
        chunks = _binned(chunks, bin_steps, record_moves) if bin_steps else chunks
        for episode, score, records in whole_episodes(chunks):
            rows[places[episode]] = row = row_of(suite, suite.episodes[episode], score)
            if record_moves:
                row["moves"] = letters.as_letters(records[0])
            if bin_steps:
                row |= {"bin_steps": bin_steps, "curve": records[1].tolist()}
            elif curves:
                curve = _exact(np.append(records[1], score.coverage), score.cells).tolist()
                row |= {"goal": float(suite.params.coverage_goal), "curve": curve}
                if "path_m" in row:
                    metres = records[2].cumsum(0) @ _cell_metres(suite.episodes[episode])[::-1]
                    row["distances"] = [0.0, *metres.round(6).tolist()]
    return Results([rows[place] for place in sorted(rows)])


def play_suite(
    agent: Any, suite: Suite, key: jax.Array | None = None, record_moves: bool = False
) -> list[Row]:
    """A row for each episode of one suite."""
    return play_all(agent, [suite], key, record_moves).rows()


def follow(
    suite: Suite, move_lists: Sequence[str], key: jax.Array | None = None, **options: Any
) -> Iterator[Chunk]:
    """Make each episode's recorded moves. Those have slipped already, so nothing slips again.

    With the key that they were played with, all other chance falls as it did then.
    """
    actions = [letters.as_actions(moves, suite.game.action_shape) for moves in move_lists]
    lengths, joined = np.array(list(map(len, actions)), np.int32), np.concatenate(actions)
    script = np.zeros((max(4096, 1 << len(joined).bit_length()), *joined.shape[1:]), np.int8)
    script[: len(joined)] = joined  # Rounded up, it has few shapes to compile for.
    policy = Policy(jax.tree_util.Partial(_recite, script), np.int32(0))
    suite = dataclasses.replace(suite, params=suite.params.replace(slip=None))
    rollout = Rollout.of(suite, policy, key, **options)
    starts = rollout.starts._replace(
        horizon=np.minimum(rollout.starts.horizon, lengths),
        memory=lengths.cumsum(dtype=np.int32) - lengths,
    )
    return dataclasses.replace(rollout, starts=starts, cells_at_once=2**18).chunks()


def _recite(script: jax.Array, key: jax.Array, observation: jax.Array, place: jax.Array) -> tuple:
    return script[place].astype(jnp.int32), place + 1


def whole_episodes(chunks: Iterable[Chunk]) -> Iterator[tuple[int, Score, Any]]:
    """Each episode as it ends: its number, its score and all its records."""
    parts: dict[int, list] = {}
    recorded = 0
    for episode, records, score, _ in chunks:
        parts.setdefault(episode, []).append(records)
        recorded += sum(map(len, jax.tree.leaves(records)[:1]))
        if recorded > MAX_RECORDED_MOVES:
            raise ValueError(f"more than {MAX_RECORDED_MOVES:,} moves cannot be recorded")
        if score:
            yield episode, score, jax.tree.map(lambda *x: np.concatenate(x), *parts.pop(episode))


def row_of(suite: Suite, episode: Episode, score: Score) -> Row:
    if score.invalid:
        action = ", ".join(f"{each:g}" for each in np.ravel(score.action))
        raise ValueError(
            f"the policy returned the invalid action {action} on move {score.length} of "
            f"{episode.name}; actions are 0 to {suite.game.num_actions - 1}"
        )
    if score.outcome == Outcome.INVALID_RESET:
        raise ValueError(
            f"{episode.name} cannot start (invalid_reset): its start is an obstacle or off the "
            'map; keep that cell free, or use start="random"'
        )
    total = float(score.total[0]) - float(score.total[1])
    coverage = float(_exact(score.coverage, score.cells))
    row = measures.make_row(episode.name, total, int(score.steps), coverage, int(score.outcome))
    if "reward_per_step" in suite.game.measures:
        row["reward_per_step"] = row["return"] / max(1, row["steps"])
    row |= {name: round(float(value), 6) for name, value in score.measures.items()}
    if score.fingerprint is not None:
        height, width, hashed, x, y = score.fingerprint.tolist()
        row |= {"map": f"{height}x{width}:{hashed:08x}", "start": f"x{x} y{y}"}
    if score.driven is not None and (cell := _cell_metres(episode)).any():
        row["path_m"] = round(float(score.driven @ cell[::-1]), 6)
        row["area_m2"] = round(float(round(coverage * score.cells) * cell.prod()), 6)
    if suite.game.measures != Game.measures:
        row["measures"] = " ".join(suite.game.measures)
    return row | dict(episode.columns) | measures.milestone_columns(score.reached, episode.limit)


def at_own_size(suite: Suite, places: Sequence[int]) -> Suite:
    """Some of a suite's episodes, on the least grid that holds their levels if it may change."""
    episodes: list[Any] = [suite.episodes[place] for place in places]
    if not suite.fits_levels:
        return suite.with_episodes(episodes)
    trimmed = {id(level): level.trimmed() for _, _, level, *_ in episodes}
    shape = tuple(np.max([level.shape for level in trimmed.values()], 0).tolist())
    game = suite.config.replace(grid_size=suite.config.size_for(shape)).game()
    episodes = [each._replace(level=trimmed[id(each.level)]) for each in episodes]
    return suite.with_episodes(episodes, game=game, stepper=game)


def _at_own_sizes(suite: Suite, agent: Any) -> Iterator[tuple[Sequence[int], Suite]]:
    """A level must play as it does alone, so no policy may see padding that others have caused.

    Each size then compiles a loop, unless the policy cannot see padding or can ignore it.
    """
    if not suite.fits_levels:
        yield range(len(suite.episodes)), suite
        return
    game, groups = suite.game, dict[Any, list[int]]()
    policy = bind(agent, game)
    shares_loops = isinstance(game, Game) and (game.view.aperture or policy.reads_size)
    classes = sorted([*_SIZE_CLASSES, *policy.size_limits])
    for place, episode in enumerate(suite.episodes):
        size = tuple(episode.level.size.tolist())  # type: ignore[union-attr]
        group = bisect.bisect_left(classes, max(size)) if shares_loops else size
        groups.setdefault(group, []).append(place)
    for places in groups.values():
        yield places, at_own_size(suite, places)


def _cell_metres(episode: Any) -> np.ndarray:
    """float[2]: a cell's height and width, without the rounding error of float32."""
    return np.array([float(f"{side:.7g}") for side in episode.level.cell_metres])


def _exploring(state: Any, step: Transition) -> tuple[jax.Array, ...]:
    return step.action.astype(jnp.uint8), share(*state.progress())


def _exploring_in_metres(state: Any, step: Transition) -> tuple[jax.Array, ...]:
    return *_exploring(state, step), cells_driven(state, step)


def _moves_and_rewards(state: Any, step: Transition) -> tuple[jax.Array, jax.Array]:
    return step.action.astype(jnp.uint8), jnp.float32(step.reward)


def _binned(chunks: Iterable[Chunk], width: int, keep_moves: bool) -> Iterator[Chunk]:
    """Average the rewards in bins of steps, so that a long life takes no more memory."""
    under_way: dict[int, tuple[int, np.ndarray]] = {}
    for chunk in chunks:
        moves, rewards = chunk.records
        steps, sums = under_way.pop(chunk.episode, None) or (0, np.zeros(_MOST_BINS + 1))
        np.add.at(sums, (steps + np.arange(len(rewards))) // width, rewards)
        steps += len(rewards)
        if chunk.score is None:
            under_way[chunk.episode] = steps, sums
            if keep_moves:
                yield chunk._replace(records=(moves, sums[:0]))
            continue
        counts = np.minimum(width, steps - np.arange(0, steps, width))
        yield chunk._replace(records=(moves if keep_moves else None, sums[: len(counts)] / counts))


def _exact(coverage: Any, cells: Any) -> Any:
    """A float32 share of the cells, as the float64 that their count gives."""
    return np.rint(np.float64(coverage) * cells) / cells
