"""Playing suites, and turning what the loop records into rows."""

import bisect
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import IgnoresPadding, Policy, bind
from mars_jax.core.rules import Game
from mars_jax.core.state import Outcome
from mars_jax.evaluation import measures
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing import letters
from mars_jax.evaluation.playing.python_rollout import python_chunks
from mars_jax.evaluation.playing.rollout import (
    Chunk,
    Progress,
    Rollout,
    checked_key,
    compiled_ahead,
)
from mars_jax.evaluation.playing.scoring import Milestone, Score
from mars_jax.evaluation.playing.suites import Episode, Suite, on_grid
from mars_jax.evaluation.playing.tracks import Tracks, exact_share
from mars_jax.evaluation.results import Results
from mars_jax.kernels import fingerprints
from mars_jax.tasks import setups
from mars_jax.tasks.setups import Setup

MAX_RECORDED_MOVES = 10**9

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
    key = checked_key(key)
    seed = setups.seed_of(key)
    tracks = Tracks.of(suites, record_moves, curves)
    parts = [
        _Part(number, places, part)
        for number, suite in enumerate(suites)
        for places, part in _at_own_sizes(suite, agent)
    ]

    def rollout_of(suite: Suite) -> Rollout:
        policy = bind(agent, suite.game)
        return Rollout.of(suite, policy, key, record=tracks.recorder, milestones=milestones)

    rows = {}
    rollouts = compiled_ahead(rollout_of(part.suite) for part in parts)
    for part, rollout in zip(parts, rollouts, strict=True):
        chunks = (
            rollout.chunks(progress) if rollout.is_compiled else python_chunks(rollout, progress)
        )
        for index, score, track in whole_episodes(tracks.reduced(chunks)):
            episode = part.suite.episodes[index]
            row = row_of(part.suite, episode, score, seed)
            row |= tracks.columns(part.suite, episode, score, track)
            rows[part.number, part.places[index]] = row
    return Results([rows[place] for place in sorted(rows)])


class _Part(NamedTuple):
    """The episodes of suite `number` that share a compiled loop, and their places in it."""

    number: int
    places: Sequence[int]
    suite: Suite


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
    actions = [letters.as_actions(moves, suite.game) for moves in move_lists]
    lengths = np.array(list(map(len, actions)), np.int32)
    joined = np.concatenate(actions)
    script = np.zeros((max(4096, 1 << len(joined).bit_length()), *joined.shape[1:]), np.int16)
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
    """Yield each episode as it ends: its number, its score and all its records."""
    parts: dict[int, list] = {}
    recorded = 0
    for episode, records, score, _ in chunks:
        parts.setdefault(episode, []).append(records)
        recorded += sum(map(len, jax.tree.leaves(records)[:1]))
        if recorded > MAX_RECORDED_MOVES:
            raise ValueError(f"more than {MAX_RECORDED_MOVES:,} moves cannot be recorded")
        if score:
            yield episode, score, jax.tree.map(lambda *x: np.concatenate(x), *parts.pop(episode))


def row_of(suite: Suite, episode: Episode, score: Score, seed: setups.Seed | None) -> Row:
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
    if score.driven is not None and np.isnan(score.driven).any():
        raise ValueError(
            f"the path of {episode.name} cannot be measured, since a wrapper hides its last move; "
            "its step must pass params on, and leave restarts to the env"
        )
    total = float(score.total[0]) - float(score.total[1])
    coverage = float(exact_share(score.coverage, score.cells))
    row = measures.make_row(episode.labels, total, int(score.steps), coverage, int(score.outcome))
    row |= measures.derived_columns(row, suite.game.measures)
    row |= {name: round(float(value), 6) for name, value in score.measures.items()}
    if score.collisions is not None:
        row["collisions"] = int(score.collisions)
    if score.fallback_moves is not None:
        row["fallback_moves"] = int(score.fallback_moves)
    if score.driven is not None and (scale := episode.map.cell_metres):
        explored = round(coverage * score.cells)
        row |= measures.metre_columns(suite.game, scale, score.driven, explored, score.mapped)
        row |= measures.longest_path_columns(scale, score.measures)
    if score.floor is not None:
        row |= measures.counted_columns(int(score.cells), int(score.floor))
    if suite.game.measures != Game.measures:
        row["measures"] = " ".join(suite.game.measures)
    for share, milestone in score.reached.items():
        row |= _milestone_columns(suite.game, episode, share, milestone)
    if score.reached:
        row["step_limit"] = episode.limit

    map_id = episode.map
    if score.fingerprint is not None:
        map_id = map_id._replace(fingerprint=fingerprints.as_text(score.fingerprint))
    return row | Setup.of(map_id, score.start, suite.rules_of(episode), seed).columns()


def _milestone_columns(game: BaseGame, episode: Episode, share: float, milestone: Milestone) -> Row:
    """The moves and the lengths to a share of coverage. They are None if it was never reached."""
    found: Row = {"moves": int(milestone.steps)}
    found |= {
        name: round(float(x), 6) for name, x in milestone.measures.items() if name in measures.PATHS
    }
    if milestone.driven is not None and episode.map.cell_metres:
        found["path_m"] = measures.metres_driven(game, episode.map.cell_metres, milestone.driven)
        found |= measures.longest_path_columns(episode.map.cell_metres, milestone.measures)
    is_reached = milestone.steps >= 0
    return {f"{name}_to_{100 * share:g}": x if is_reached else None for name, x in found.items()}


def at_own_size(suite: Suite, places: Sequence[int]) -> Suite:
    """Take some of a suite's episodes, on the grid for their levels if it may change."""
    episodes: list[Any] = [suite.episodes[place] for place in places]
    if not suite.fits_levels:
        return suite.with_episodes(episodes)
    trimmed = {id(each.level): each.level.trimmed() for each in episodes}
    height, width = np.max([level.shape for level in trimmed.values()], 0).tolist()
    episodes = [each._replace(level=trimmed[id(each.level)]) for each in episodes]
    return on_grid(suite, suite.config.size_for((height, width)), episodes=episodes)


def _at_own_sizes(suite: Suite, agent: Any) -> Iterator[tuple[Sequence[int], Suite]]:
    """Split a suite by the sizes of its levels.

    A level must play as it does alone, so no policy may see padding that others have caused.

    Each size then compiles a loop, unless the policy cannot see padding or can ignore it.
    """
    if not suite.fits_levels:
        yield range(len(suite.episodes)), suite
        return
    game = suite.game
    groups: dict[Any, list[int]] = {}
    policy = bind(agent, game)
    shares_loops = game.hides_padding or isinstance(policy, IgnoresPadding)
    classes = sorted(
        [*_SIZE_CLASSES, *(policy.size_limits if isinstance(policy, IgnoresPadding) else ())]
    )
    for place, episode in enumerate(suite.episodes):
        size = suite.config.size_for(tuple(episode.level.size.tolist()))  # type: ignore[union-attr]
        group = bisect.bisect_left(classes, max(size)) if shares_loops else size
        scale = suite.config.scale_keywords(episode.level)  # type: ignore[arg-type]
        groups.setdefault((group, *scale.values()), []).append(place)
    for places in groups.values():
        yield places, at_own_size(suite, places)
