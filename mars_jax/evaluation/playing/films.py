"""Drawing played episodes as frames, a contact sheet, or curves of coverage."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mars_jax.evaluation import plotting
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing import letters, play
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
    stride = max(1, math.ceil(letters.count(moves, suite.game) / max(1, most - 1)))
    suite = play.at_own_size(suite, [episode])
    draw: Any = functools.partial(render, suite.game, params=suite.params, mode=mode, **options)
    trail: list[np.ndarray] = []
    for state, is_last in _states(suite, moves, key):
        if is_last or (len(trail) % stride == 0 and most > 1):
            yield draw(state, trail=trail)
        trail.append(state.position)


def screens(suite: Suite, moves: str, key: jax.Array | None = None) -> Iterator[str]:
    """The first episode as text, before the first move and after each."""
    suite = play.at_own_size(suite, [0])
    for state, _ in _states(suite, moves, key):
        yield render(suite.game, state, suite.params, "ascii")


def _states(suite: Suite, moves: str, key: jax.Array | None) -> Iterator[tuple[Any, bool]]:
    """Yield each state that the moves lead through, and whether it is the last."""
    for chunk in play.follow(suite, [moves], key, record=_state, keeps_state=True):
        for step in range(len(chunk.records.time)):
            yield pytree.take(chunk.records, step), False
        if chunk.score:
            yield chunk.state, True


def _state(game: Any, state: Any, step: Any) -> Any:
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
            own = play.at_own_size(suite, [episode]).game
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
    results = {name: play.play_all(x, suites, key, curves=True) for name, x in policies.items()}
    return plotting.plot(results, **options)
