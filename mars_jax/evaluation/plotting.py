"""Results with curves -> a figure for a paper."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mars_jax.evaluation import grouping
from mars_jax.evaluation.caveats import caveats
from mars_jax.evaluation.comparison import rows_by_agent
from mars_jax.evaluation.measures import Row
from mars_jax.host import checks, files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Agents = dict[str, list[Row]]
Lines = dict[str, tuple[np.ndarray, np.ndarray]]
"""For each agent, its x values and its float[episodes, x] curves."""

_POINTS = 50
_MOST_PANELS = 24


def plot(
    results: Any,
    path: files.StrPath | None = None,
    size: tuple[float, float] | None = None,
    dpi: int = 300,
    *,
    by: str = "tier",
    metres: bool = False,
) -> "Figure":
    """Coverage against moves or, for a game without coverage, reward over time.

    Args:
        results: as for `table`, from `evaluate(..., curves=True)` or a file that `eval` saved.
            With several seeds the band is over those, and otherwise over the episodes.
        path: a .pdf, .svg or .png to write.
        size: width and height in inches; by default a column's width, or a page's for several.
        by: a panel for each "tier", or for each "level".
        metres: plot the area explored against the distance driven.
    """
    from mars_jax.render import plots

    checks.choice("value of by", by, ("tier", "level"))
    groups = grouping.group(rows_by_agent(results), by)
    checks.integer("the number of panels", len(groups), 1, _MOST_PANELS)
    every_series = [series for group in groups for series in group.series]
    draw = _drawing_for([row for series in every_series for row in series.rows], metres)
    names = list(dict.fromkeys(series.name for series in every_series))
    by_seed = any(len(series.runs) > 1 for series in every_series)

    with plots.panels(len(groups), size, sharey=draw is _draw_coverage) as (figure, panels):
        counts = set()
        for panel, group in zip(panels, groups, strict=True):
            lines = draw(panel, {series.name: series.rows for series in group.series})
            for series in group.series:
                x, curves = lines[series.name]
                if by_seed:
                    curves = curves.reshape(len(series.runs), -1, len(x)).mean(1)
                plots.draw_band(panel, x, curves, series.name, names.index(series.name))
                counts.add(len(curves))
            panel.set_title(group.label)
            if not panel.get_subplotspec().is_first_col():
                panel.set_ylabel("")
        plots.legend(panels)
        plots.explain(figure, counts, "seed" if by_seed else "episode", caveats(groups))
    if path is not None:
        plots.save(figure, path, dpi)
    return figure


def _drawing_for(rows: Sequence[Row], metres: bool) -> Callable[[Any, Agents], Lines]:
    for row in rows:
        if {"curve", "distances"} & set(row.get("cut_short", "").split()):
            raise ValueError(
                f"a spreadsheet has cut the curve of {checks.brief(row['task'])} short; "
                "plot the file as it was first saved"
            )
        if "curve" not in row:
            raise ValueError(
                "a plot needs results with curves: from eval without --no-curves, "
                "or in Python from evaluate with curves=True"
            )
        if metres and "distances" not in row:
            raise ValueError(
                f"{checks.brief(row['task'])} has no cell size, so it has no metres to plot"
            )
    if len({"bin_steps" in row for row in rows}) > 1:
        raise ValueError("curves of coverage and of reward cannot share a plot")
    if "bin_steps" in rows[0]:
        return _draw_rewards
    return _draw_area if metres else _draw_coverage


def _draw_coverage(panel: Any, rows: Agents) -> Lines:
    from matplotlib import ticker

    moves = np.arange(2 + int(1.1 * max(len(row["curve"]) for x in rows.values() for row in x)))
    curves = {
        name: np.array([np.take(row["curve"], moves, mode="clip") for row in each])
        for name, each in rows.items()
    }
    for goal in sorted({row.get("goal", 1) for each in rows.values() for row in each}):
        panel.axhline(goal, color="black", linewidth=0.6, label=f"goal, {100 * goal:g}%")
    panel.set(xlabel="moves", ylabel="coverage", ylim=(0, 1.02))
    panel.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return _until_level(moves, curves)


def _draw_area(panel: Any, rows: Agents) -> Lines:
    longest = max(row["path_m"] for each in rows.values() for row in each)
    metres = np.linspace(0, 1.1 * longest, 2000)

    def area(row: Row) -> np.ndarray:
        return np.interp(metres, row["distances"], row["curve"]) * row["area_m2"] / row["coverage"]

    panel.set(xlabel="distance driven (m)", ylabel="area explored (m²)")
    return _until_level(metres, {name: np.array(list(map(area, x))) for name, x in rows.items()})


def _until_level(x: np.ndarray, curves: dict[str, np.ndarray]) -> Lines:
    """A rare episode that runs to the step limit should not squeeze the rest into a corner."""
    means = [each.mean(0) for each in curves.values()]
    length = 2 + int(1.1 * max(np.argmax(mean >= 0.998 * mean[-1]) for mean in means))
    return {name: (x[:length], each[:, :length]) for name, each in curves.items()}


def _draw_rewards(panel: Any, rows: Agents) -> Lines:
    found = {}
    for name, played in rows.items():
        each = [row["curve"] for row in played]
        longest = max(map(len, each))
        starts = np.arange(0, longest, -(-longest // _POINTS))  # Single bins are too noisy.
        padded = np.array([np.pad(x, (0, longest - len(x)), constant_values=np.nan) for x in each])
        counts = np.diff(starts, append=longest)
        steps = (starts + counts) * played[0]["bin_steps"]
        found[name] = steps, np.add.reduceat(padded, starts, 1) / counts
    panel.set(xlabel="steps", ylabel="reward per step")
    return found
