"""Played episodes -> their frames, a contact sheet, or curves of coverage."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mars_jax.evaluation import plotting
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing import letters
from mars_jax.evaluation.playing import play as playing
from mars_jax.evaluation.playing.suites import Suite
from mars_jax.host import pytree
from mars_jax.render import media, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FRAMES = 600

_THUMBNAIL_PIXELS = 256


def frames(
    suite: Suite,
    moves: str,
    mode: str = "world",
    episode: int = 0,
    most: int = MAX_FRAMES,
    key: jax.Array | None = None,
    **options: Any,
) -> Iterator[np.ndarray]:
    """A picture before the first move and after each; past `most`, after every few.

    `key` is the one that the episode was played with, for what the rules leave to chance.
    """
    stride = max(1, math.ceil(letters.count(moves) / max(1, most - 1)))
    suite = playing.at_own_size(suite, [episode])
    draw: Any = functools.partial(render, suite.game, params=suite.params, mode=mode, **options)
    trail: list[np.ndarray] = []
    chunks = playing.follow(suite, [moves], key, record=_state, keeps_state=True)
    for _, states, ended, last in chunks:
        for i, position in enumerate(states.position):
            if len(trail) % stride == 0 and most > 1:
                yield draw(pytree.take(states, i), trail=trail)
            trail.append(position)
        if ended:
            yield draw(last, trail=trail)


def _state(state: Any, step: Any) -> Any:
    return state


def sheet(
    played: Sequence[tuple[Suite, Sequence[Row]]],
    mode: str = "world",
    scale: int | None = None,
    key: jax.Array | None = None,
) -> np.ndarray:
    """The last frame of each episode, from suites and their rows with `moves`."""
    pictures: list[np.ndarray] = []
    captions = []
    for suite, rows in played:
        game = suite.game
        for episode, row in enumerate(rows):
            own = playing.at_own_size(suite, [episode]).game
            shape = (mode.startswith("aperture") and own.view.aperture) or own.shape
            fitted = scale or max(1, _THUMBNAIL_PIXELS // max(shape))
            pictures += frames(suite, row["moves"], mode, episode, most=1, key=key, scale=fitted)
            covers = "coverage" in game.measures
            score = f"{row['coverage']:.0%}" if covers else f"{row['return']:+.0f}"
            captions.append(f"{row['task'][-22:]}: {score} in {row['steps']}")
    return media.contact_sheet(pictures, captions)


def plot_coverage(
    policies: Mapping[str, Any],
    suites: Sequence[Suite],
    key: jax.Array | None = None,
    **options: Any,
) -> "Figure":
    """Play each policy, and `plot` the results with these options."""
    results = {name: playing.play_all(x, suites, key, curves=True) for name, x in policies.items()}
    return plotting.plot(results, **options)
