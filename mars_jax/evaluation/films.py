"""Played episodes -> their frames, a contact sheet, or curves of coverage."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mars_jax.evaluation import _moves, _playing
from mars_jax.evaluation.results import Row
from mars_jax.evaluation.suites import Suite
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
    stride = max(1, math.ceil(_moves.count(moves) / max(1, most - 1)))
    draw: Any = functools.partial(
        render, suite.stage.game, params=suite.params, mode=mode, **options
    )
    trail: list[np.ndarray] = []
    chunks = _playing.follow(suite.only(episode), [moves], key, record=_state, keep_state=True)
    for _, states, ended, last in chunks:
        for i, position in enumerate(states.position):
            if len(trail) % stride == 0 and most > 1:
                yield draw(jax.tree.map(operator.itemgetter(i), states), trail=trail)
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
        game = suite.stage.game
        shape = (mode.startswith("aperture") and game.view.aperture) or game.shape
        fitted = scale or max(1, _THUMBNAIL_PIXELS // max(shape))
        for episode, row in enumerate(rows):
            pictures += frames(suite, row["moves"], mode, episode, most=1, key=key, scale=fitted)
            score = (
                f"{row['coverage']:.0%}" if "coverage" in game.measures else f"{row['return']:+.0f}"
            )
            captions.append(f"{row['task'][-22:]}: {score} in {row['steps']}")
    return media.contact_sheet(pictures, captions)


def coverage_curves(policy: Any, suite: Suite, key: jax.Array | None = None) -> np.ndarray:
    """float[episodes, moves + 1]: coverage after each move, level once an episode ends."""
    return _levelled(policy, [suite], key)


def _levelled(policy: Any, suites: Sequence[Suite], key: jax.Array | None) -> np.ndarray:
    curves = (_playing.play_all(policy, suites, key, curves=True).curves or {}).values()
    longest = max(map(len, curves))
    return np.array([np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves], float)


def plot_coverage(
    policies: Mapping[str, Any], suites: Sequence[Suite], key: jax.Array | None = None
) -> "Figure":
    """Mean coverage against moves, with the middle half of the episodes shaded; a panel a tier."""
    from matplotlib import figure, style, ticker

    tiers = {
        tier: list(group) for tier, group in itertools.groupby(suites, lambda suite: suite.tier)
    }
    with style.context("tableau-colorblind10"):
        plot = figure.Figure((3.6 * len(tiers) + 0.6, 3.2), layout="constrained")
        panels = plot.subplots(1, len(tiers), sharey=True, squeeze=False)[0]
    for panel, (tier, group) in zip(panels, tiers.items(), strict=True):
        curves = {name: _levelled(policy, group, key) for name, policy in policies.items()}
        # A rare episode that runs to the step limit should not squeeze the rest into a corner.
        means = [found.mean(0) for found in curves.values()]
        length = 2 + int(1.1 * max(np.argmax(mean >= mean[-1] - 0.002) for mean in means))
        for name, found in curves.items():
            found = np.pad(found, ((0, 0), (0, length)), "edge")[:, :length]
            (line,) = panel.plot(found.mean(0), label=name.replace("$", r"\$"))
            band = np.quantile(found, [0.25, 0.75], axis=0)
            panel.fill_between(range(length), *band, color=line.get_color(), alpha=0.2, linewidth=0)
        panel.set_title(tier, parse_math=False)
        panel.set(xlabel="moves", ylim=(0, 1))
        panel.grid(alpha=0.2)
    panels[0].set_ylabel("coverage")
    panels[0].yaxis.set_major_formatter(ticker.PercentFormatter(1))
    panels[-1].legend(loc="lower right", frameon=False)
    return plot
