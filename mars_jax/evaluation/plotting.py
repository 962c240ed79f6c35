"""Results with curves -> a figure for a paper."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mars_jax.evaluation.comparison import by_name
from mars_jax.evaluation.measures import Row, grouped, with_level
from mars_jax.host import checks, files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Runs = list[list[Row]]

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

    agents = by_name(results)
    rows = [row for found in agents.values() for row in found.episodes]
    if not rows or not all("curve" in row for row in rows):
        raise ValueError("a plot needs results with curves; evaluate with curves=True")
    if len({"bin_steps" in row for row in rows}) > 1:
        raise ValueError("curves of coverage and of reward cannot share a plot")
    if metres and (unsized := [row["task"] for row in rows if "distances" not in row]):
        raise ValueError(
            f"{checks.brief(unsized[0])} has no cell size, so it has no metres to plot"
        )
    lines: dict[str, dict[str, Runs]] = {}
    checks.choice("value of by", by, ("tier", "level"))
    for name, found in agents.items():
        for run in found.runs():
            for label, part in grouped(map(with_level, run), by).items():
                lines.setdefault(label, {}).setdefault(name, []).append(part)
    checks.integer("the number of panels", len(lines), 1, _MOST_PANELS)
    draw = _draw_rewards if "bin_steps" in rows[0] else _draw_area if metres else _draw_coverage
    by_seed = any(len(runs) > 1 for each in lines.values() for runs in each.values())
    with plots.panels(len(lines), size, sharey=draw is _draw_coverage) as (figure, panels):
        counts = set()
        for panel, (label, each) in zip(panels, lines.items(), strict=True):
            for name, (x, curves) in draw(panel, each).items():
                if by_seed:
                    ends = np.cumsum([len(run) for run in each[name]])[:-1]
                    curves = np.array([run.mean(0) for run in np.split(curves, ends)])
                plots.draw_band(panel, x, curves, name, list(agents).index(name))
                counts.add(len(curves))
            panel.set_title(label)
            if not panel.get_subplotspec().is_first_col():
                panel.set_ylabel("")
        plots.legend(panels)
        plots.explain(figure, counts, "seed" if by_seed else "episode")
    if path is not None:
        plots.save(figure, path, dpi)
    return figure


def _draw_coverage(panel: Any, agents: dict[str, Runs]) -> dict[str, tuple[Any, np.ndarray]]:
    """Label a panel -> each agent's x values and float[episodes, x] curves. So do the others."""
    from matplotlib import ticker

    rows = {name: [row for run in runs for row in run] for name, runs in agents.items()}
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


def _draw_area(panel: Any, agents: dict[str, Runs]) -> dict[str, tuple[Any, np.ndarray]]:
    rows = {name: [row for run in runs for row in run] for name, runs in agents.items()}
    longest = max(row["path_m"] for each in rows.values() for row in each)
    metres = np.linspace(0, 1.1 * longest, 2000)

    def area(row: Row) -> np.ndarray:
        return np.interp(metres, row["distances"], row["curve"]) * row["area_m2"] / row["coverage"]

    panel.set(xlabel="distance driven (m)", ylabel="area explored (m²)")
    return _until_level(metres, {name: np.array(list(map(area, x))) for name, x in rows.items()})


def _until_level(x: np.ndarray, curves: dict[str, np.ndarray]) -> dict[str, tuple[Any, np.ndarray]]:
    """A rare episode that runs to the step limit should not squeeze the rest into a corner."""
    means = [each.mean(0) for each in curves.values()]
    length = 2 + int(1.1 * max(np.argmax(mean >= 0.998 * mean[-1]) for mean in means))
    return {name: (x[:length], each[:, :length]) for name, each in curves.items()}


def _draw_rewards(panel: Any, agents: dict[str, Runs]) -> dict[str, tuple[Any, np.ndarray]]:
    found = {}
    for name, runs in agents.items():
        each = [row["curve"] for run in runs for row in run]
        longest = max(map(len, each))
        starts = np.arange(0, longest, -(-longest // _POINTS))  # Single bins are too noisy.
        padded = np.array([np.pad(x, (0, longest - len(x)), constant_values=np.nan) for x in each])
        counts = np.diff(starts, append=longest)
        steps = (starts + counts) * runs[0][0]["bin_steps"]
        found[name] = steps, np.add.reduceat(padded, starts, 1) / counts
    panel.set(xlabel="steps", ylabel="reward per step")
    return found
