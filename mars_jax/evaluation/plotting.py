"""Results with curves -> a figure for a paper."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mars_jax._host import checks
from mars_jax._host.files import StrPath
from mars_jax.evaluation._measures import by_tier
from mars_jax.evaluation.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 50


def plot(
    results: Mapping[str, Results] | Results,
    path: StrPath | None = None,
    size: tuple[float, float] | None = None,
    dpi: int = 300,
) -> "Figure":
    """Coverage against moves or, for a game without coverage, reward over time; a panel a tier.

    Args:
        results: from `evaluate(..., curves=True)`, by the name for the legend.
        path: a .pdf, .svg or .png to write.
        size: width and height in inches; by default a column's width, or a page's for several.
    """
    from mars_jax.render import plots

    named = {"": results} if isinstance(results, Results) else dict(results)
    if not named or any(found.curves is None for found in named.values()):
        raise ValueError("a plot needs results with curves; evaluate with curves=True")
    if len({found.bin_steps is None for found in named.values()}) > 1:
        raise ValueError("curves of coverage and of reward cannot share a plot")
    size = size and (
        checks.number("the width", size[0], 1, 50),
        checks.number("the height", size[1], 1, 50),
    )
    tiers: dict[str, dict[str, list]] = {}
    for name, found in named.items():
        for tier, rows in by_tier(found.episodes).items():
            tiers.setdefault(tier, {})[name] = [(found.curves or {})[row["task"]] for row in rows]
    first = next(iter(named.values()))
    with plots.panels(len(tiers), size, sharey=not first.bin_steps) as (figure, panels):
        for panel, (tier, curves) in zip(panels, tiers.items(), strict=True):
            (_draw_rewards if first.bin_steps else _draw_coverage)(panel, curves, named)
            panel.set_title(tier)
        panels[0].set_ylabel("reward per step" if first.bin_steps else "coverage")
        panels[-1].legend(panels[-1].lines, [line.get_label() for line in panels[-1].lines])
        counts = {len(each) for curves in tiers.values() for each in curves.values()}
        plots.explain(figure, counts, "episode")
    if path is not None:
        plots.save(figure, path, dpi)
    return figure


def levelled(curves: Any, length: int | None = None) -> np.ndarray:
    """float[episodes, length]: each stays at its last value once it ends."""
    length = length or max(map(len, curves))
    return np.array(
        [np.pad(x[:length], (0, length - len(x[:length])), "edge") for x in curves], float
    )


def _draw_coverage(panel: Any, curves: dict[str, list], named: dict[str, Results]) -> None:
    from matplotlib import ticker

    from mars_jax.render import plots

    # A rare episode that runs to the step limit should not squeeze the rest into a corner.
    means = [levelled(each).mean(0) for each in curves.values()]
    length = 2 + int(1.1 * max(np.argmax(mean >= mean[-1] - 0.002) for mean in means))
    for name, each in curves.items():
        plots.draw_band(panel, range(length), levelled(each, length), name or "policy")
    for goal in sorted({named[name].goal or 1 for name in curves}):
        panel.axhline(goal, color="black", linewidth=0.6, label=f"goal, {100 * goal:g}%")
    panel.set(xlabel="moves", ylim=(0, 1.02))
    panel.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def _draw_rewards(panel: Any, curves: dict[str, list], named: dict[str, Results]) -> None:
    from mars_jax.render import plots

    for name, each in curves.items():
        longest = max(map(len, each))
        starts = np.arange(0, longest, -(-longest // _POINTS))  # Single bins are too noisy.
        padded = np.array([np.pad(x, (0, longest - len(x)), constant_values=np.nan) for x in each])
        counts = np.diff(starts, append=longest)
        steps = (starts + counts) * (named[name].bin_steps or 1)
        plots.draw_band(panel, steps, np.add.reduceat(padded, starts, 1) / counts, name or "policy")
    panel.set_xlabel("steps")
