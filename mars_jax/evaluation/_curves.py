"""Rewards in bins of steps, so that a curve's memory does not grow with the length of a life."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mars_jax.evaluation._rollout import Chunk
from mars_jax.evaluation._selection import Suite

MOST_BINS = 1000


def bin_steps(suites: Sequence[Suite]) -> int:
    longest = max(suite.limit_of(i) for suite in suites for i in range(len(suite.names)))
    return -(-longest // MOST_BINS)


def binned(chunks: Iterable[Chunk], width: int, keep_moves: bool) -> Iterator[Chunk]:
    """Records of (moves, rewards) -> (moves or None, mean rewards), which come with the last."""
    under_way: dict[int, tuple[int, np.ndarray]] = {}
    for chunk in chunks:
        moves, rewards = chunk.records
        steps, sums = under_way.pop(chunk.episode, None) or (0, np.zeros(MOST_BINS + 1))
        np.add.at(sums, (steps + np.arange(len(rewards))) // width, rewards)
        steps += len(rewards)
        if chunk.score is None:
            under_way[chunk.episode] = steps, sums
            if keep_moves:
                yield chunk._replace(records=(moves, sums[:0]))
            continue
        counts = np.minimum(width, steps - np.arange(0, steps, width))
        yield chunk._replace(records=(moves if keep_moves else None, sums[: len(counts)] / counts))
