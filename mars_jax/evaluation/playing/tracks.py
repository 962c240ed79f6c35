"""What is kept of each step for a row's `moves` and its curves."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from mars_jax.core.contract import BaseGame, Transition
from mars_jax.core.state import share
from mars_jax.evaluation.measures import LONGEST_PATH, Row, path_among, square_metres
from mars_jax.evaluation.playing import letters
from mars_jax.evaluation.playing.rollout import Chunk
from mars_jax.evaluation.playing.scoring import Recorder, Score, cells_driven, cells_mapped
from mars_jax.evaluation.playing.suites import Episode, Suite

_MOST_BINS = 1000


class Track(NamedTuple):
    """A track holds some steps of an episode, along the first axis. What is not needed is None.

    Attributes:
        actions: uint[steps, *action_shape].
        coverage: float32[steps], before each step.
        driven: float32[steps, n], as `game.driven` counts them.
        longest: float32[steps], the longest of a team's paths after each step, in cells.
        mapped: int32[steps], the free cells that were seen before each step.
        rewards: float[steps], or their means in bins of steps.
    """

    actions: Any = None
    coverage: Any = None
    driven: Any = None
    longest: Any = None
    mapped: Any = None
    rewards: Any = None


@dataclasses.dataclass(frozen=True)
class Tracks:
    """What the rows are to hold.

    Attributes:
        lengths: the curves also have the length driven and, on a map with a scale, the area.
        bin_steps: for games without coverage, the steps in each bin of a curve of rewards.
    """

    moves: bool
    curves: bool
    lengths: bool
    bin_steps: int | None

    @classmethod
    def of(cls, suites: Sequence[Suite], moves: bool, curves: bool) -> "Tracks":
        lengths = curves and any(suite.has_lengths for suite in suites)
        bin_steps = None
        if curves and not all("coverage" in suite.game.measures for suite in suites):
            longest = max(episode.limit for suite in suites for episode in suite.episodes)
            bin_steps = math.ceil(longest / _MOST_BINS)
        return cls(moves, curves, lengths, bin_steps)

    @property
    def recorder(self) -> Recorder | None:
        if self.bin_steps:
            return _with_rewards
        if self.lengths:
            return _with_distances
        return _with_coverage if self.moves or self.curves else None

    def reduced(self, chunks: Iterable[Chunk]) -> Iterable[Chunk]:
        """Average any rewards in bins, so that a long life takes no more memory."""
        return _binned(chunks, self.bin_steps, self.moves) if self.bin_steps else chunks

    def columns(self, suite: Suite, episode: Episode, score: Score, track: Track) -> Row:
        columns: Row = {}
        if self.moves:
            columns["moves"] = letters.as_letters(track.actions, suite.game)
        if self.bin_steps:
            return columns | {"bin_steps": self.bin_steps, "curve": track.rewards.tolist()}
        if self.curves:
            coverage = np.append(track.coverage, score.coverage)
            columns["goal"] = float(suite.params.coverage_goal)
            columns["curve"] = exact_share(coverage, score.cells).tolist()
        if not self.lengths or score.driven is None:
            return columns
        scale = episode.map.cell_metres
        if scale or path_among(score.measures):
            cells = track.driven.cumsum(0, np.float64)
            if track.longest is not None:
                cells = track.longest[:, None].astype(np.float64)
            distances = cells @ suite.game.move_metres(scale or (1, 1))
            columns["distances"] = [0.0, *distances.round(6).tolist()]
        if scale and score.mapped is not None:
            columns["areas"] = square_metres(scale, np.append(track.mapped, score.mapped)).tolist()
        return columns


def exact_share(coverage: Any, cells: Any) -> Any:
    """A float32 share of the cells, as the float64 that their count gives."""
    return np.rint(np.float64(coverage) * cells) / cells


def _with_coverage(game: BaseGame, state: Any, step: Transition) -> Track:
    return Track(_compact(game, step.action), coverage=share(*state.progress()))


def _with_distances(game: BaseGame, state: Any, step: Transition) -> Track:
    track = _with_coverage(game, state, step)
    return track._replace(
        driven=cells_driven(game, state, step),
        longest=step.info.get(LONGEST_PATH),
        mapped=cells_mapped(state),
    )


def _with_rewards(game: BaseGame, state: Any, step: Transition) -> Track:
    return Track(_compact(game, step.action), rewards=jnp.float32(step.reward))


def _compact(game: BaseGame, action: Any) -> Any:
    return action.astype(np.min_scalar_type(game.num_actions - 1))


def _binned(chunks: Iterable[Chunk], width: int, keep_moves: bool) -> Iterator[Chunk]:
    steps: dict[int, int] = {}
    sums: dict[int, np.ndarray] = {}
    for chunk in chunks:
        episode = chunk.episode
        rewards = chunk.records.rewards
        before = steps.get(episode, 0)
        steps[episode] = before + len(rewards)
        bins = np.arange(before, steps[episode]) // width
        np.add.at(sums.setdefault(episode, np.zeros(_MOST_BINS + 1)), bins, rewards)

        actions = chunk.records.actions if keep_moves else None
        if chunk.score is not None:
            length = steps.pop(episode)
            counts = np.minimum(width, length - np.arange(0, length, width))
            means = sums.pop(episode)[: len(counts)] / counts
            yield chunk._replace(records=Track(actions, rewards=means))
        elif keep_moves:
            yield chunk._replace(records=Track(actions, rewards=np.zeros(0)))
