"""Played episodes -> their frames, a contact sheet, or curves of coverage."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mars_jax import evaluation
from mars_jax.core.state import LETTERS
from mars_jax.evaluation import Suite, replay
from mars_jax.evaluation.results import Row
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
    **options: Any,
) -> Iterator[np.ndarray]:
    """A picture before the first move and after each; past `most`, after every few."""
    game, params = suite.config.game(), suite.config.params()
    state = jax.tree.map(lambda leaf: np.asarray(leaf)[episode], suite.first_states())
    stride = max(1, math.ceil(len(moves) / max(1, most - 1)))
    trail: list[np.ndarray] = []
    for done, letter in enumerate(moves):
        if done % stride == 0 and most > 1:
            yield render(game, state, params, mode, trail=trail, **options)
        trail.append(np.asarray(state.position))
        state, *_ = game.move(state, LETTERS.index(letter), params)
        if state.done:
            break
    yield render(game, state, params, mode, trail=trail, **options)


def sheet(
    played: Sequence[tuple[Suite, Sequence[Row]]], mode: str = "world", scale: int | None = None
) -> np.ndarray:
    """The last frame of each episode, from suites and their rows with `moves`."""
    pictures: list[np.ndarray] = []
    captions = []
    for suite, rows in played:
        game = suite.config.game()
        shape = (mode.startswith("aperture") and game.view.aperture) or game.shape
        fitted = scale or max(1, _THUMBNAIL_PIXELS // max(shape))
        for episode, row in enumerate(rows):
            pictures += frames(suite, row["moves"], mode, episode, most=1, scale=fitted)
            ended = row["termination"] != "running"
            score = f"{row['coverage']:.0%}" if ended else f"{row['return']:+.0f}"
            captions.append(f"{row['task'][-22:]}: {score} in {row['steps']}")
    return media.contact_sheet(pictures, captions)


def coverage_curves(policy: Any, suite: Suite, key: jax.Array | None = None) -> np.ndarray:
    """float[episodes, moves + 1]: coverage after each move, level once an episode ends."""
    rows = evaluation.play_suite(policy, suite, key, record_moves=True)
    _, trace = replay.follow(suite, [row["moves"] for row in rows])
    first = np.asarray(suite.first_states().explored_cells) / suite.config.game().cells
    return np.column_stack([first, trace.coverage])


def plot_coverage(
    policies: Mapping[str, Any], suites: Sequence[Suite], key: jax.Array | None = None
) -> "Figure":
    """Mean coverage against moves, with the middle half of the episodes shaded; a panel a suite."""
    from matplotlib import figure, style, ticker

    with style.context("tableau-colorblind10"):
        plot = figure.Figure((3.6 * len(suites) + 0.6, 3.2), layout="constrained")
        panels = plot.subplots(1, len(suites), sharey=True, squeeze=False)[0]
    for panel, suite in zip(panels, suites, strict=True):
        curves = {name: coverage_curves(policy, suite, key) for name, policy in policies.items()}
        # A rare episode that runs to the step limit should not squeeze the rest into a corner.
        means = [found.mean(0) for found in curves.values()]
        length = 2 + int(1.1 * max(np.argmax(mean >= mean[-1] - 0.002) for mean in means))
        for name, found in curves.items():
            found = np.pad(found, ((0, 0), (0, length)), "edge")[:, :length]
            (line,) = panel.plot(found.mean(0), label=name.replace("$", r"\$"))
            band = np.quantile(found, [0.25, 0.75], axis=0)
            panel.fill_between(range(length), *band, color=line.get_color(), alpha=0.2, linewidth=0)
        panel.set_title(suite.tier, parse_math=False)
        panel.set(xlabel="moves", ylim=(0, 1))
        panel.grid(alpha=0.2)
    panels[0].set_ylabel("coverage")
    panels[0].yaxis.set_major_formatter(ticker.PercentFormatter(1))
    panels[-1].legend(loc="lower right", frameon=False)
    return plot
