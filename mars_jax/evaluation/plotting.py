"""Drawing the curves of results as a figure for a paper."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mars_jax.evaluation import grouping
from mars_jax.evaluation.caveats import caveats
from mars_jax.evaluation.comparison import rows_by_agent
from mars_jax.evaluation.measures import PATHS, Row, path_among
from mars_jax.host import checks, files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Agents = dict[str, list[Row]]
Lines = dict[str, tuple[np.ndarray, np.ndarray]]
"""The x values and the float[episodes, x] curves of each agent."""

_POINTS = 50
_POINTS_OF_A_PATH = 2000
_MOST_PANELS = 24
_LABELS = {
    "moves": "moves",
    **dict.fromkeys(PATHS, "distance driven (cells)"),
    "path_m": "distance driven (m)",
    "longest_path_m": "longest path (m)",
    "coverage": "coverage",
    "mapped_m2": "area explored (m²)",
    "area_m2": "area that counts for coverage (m²)",
}


def plot(
    results: Any,
    path: files.StrPath | None = None,
    size: tuple[float, float] | None = None,
    dpi: int = 300,
    *,
    by: str = "tier",
    metres: bool = False,
    against: str | None = None,
) -> "Figure":
    """Plot coverage against moves or the path or, for a game without coverage, reward over time.

    Args:
        results: as for `table`, from `evaluate(..., curves=True)` or a file that `eval` saved.
            With several seeds the band is over those, and otherwise over the episodes.
        path: a .pdf, .svg or .png to write.
        size: width and height in inches; by default a column's width, or a page's for several.
        by: a panel for each "tier", or for each "level".
        metres: plot the floor that was seen, in square metres, in place of the coverage.
        against: "moves", or "path" for the length driven. The second is the default with `metres`
            and in the waypoint games.
    """
    from mars_jax.render import plots

    checks.choice("value of by", by, ("tier", "level"))
    checks.optional(checks.choice)("value of against", against, ("moves", "path"))
    groups = grouping.group(rows_by_agent(results), by)
    checks.integer("the number of panels", len(groups), 1, _MOST_PANELS)
    every_series = [series for group in groups for series in group.series]
    rows = [row for series in every_series for row in series.rows]
    _check_curves(rows)
    coverage = None if "bin_steps" in rows[0] else _Coverage.of(rows, metres, against)
    if not coverage and (metres or against == "path"):
        raise ValueError("this game has no coverage, so its plot shows reward against steps")
    draw = coverage.draw if coverage else _draw_rewards
    names = list(dict.fromkeys(series.name for series in every_series))
    by_seed = any(len(series.runs) > 1 for series in every_series)

    with plots.panels(len(groups), size, sharey=bool(coverage) and not metres) as (figure, panels):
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


def _check_curves(rows: Sequence[Row]) -> None:
    for row in rows:
        if {"curve", "distances", "areas"} & set(row.get("cut_short", "").split()):
            raise ValueError(
                f"a spreadsheet has cut the curve of {checks.brief(row['task'])} short; "
                "plot the file as it was first saved"
            )
        if "curve" not in row:
            raise ValueError(
                "a plot needs results with curves: from eval without --no-curves, "
                "or in Python from evaluate with curves=True"
            )
    if len({"bin_steps" in row for row in rows}) > 1:
        raise ValueError("curves of coverage and of reward cannot share a plot")


@dataclasses.dataclass(frozen=True)
class _Coverage:
    """The axes of a plot of coverage. Each is named by the measure at which its curves end."""

    x: str
    y: str

    @classmethod
    def of(cls, rows: Sequence[Row], metres: bool, against: str | None) -> "_Coverage":
        def all_have(*columns: str) -> bool:
            return all(row.keys() >= set(columns) for row in rows)

        y = "coverage"
        if metres:
            _require(rows, "path_m", "has no cell size, so it has no metres to plot")
            y = "mapped_m2" if all_have("areas") else "area_m2"
        in_cells = next(filter(all_have, PATHS), None)
        if against is None:
            against = "path" if metres or (in_cells and all_have("distances")) else "moves"
        if against == "moves":
            return cls("moves", y)
        _require(rows, "distances", "has no curve of the length driven; plot it against moves")
        if all_have("path_m"):
            has_teams = any("longest_path_m" in row for row in rows)
            return cls("longest_path_m" if has_teams else "path_m", y)
        if in_cells is None:
            task = checks.brief(next((row for row in rows if not path_among(row)), rows[0])["task"])
            raise ValueError(f"{task} has its path in metres, but other rows have no scale")
        return cls(in_cells, y)

    def draw(self, panel: Any, rows: Agents) -> Lines:
        from matplotlib import ticker

        every_row = [row for each in rows.values() for row in each]
        panel.set(xlabel=_LABELS[self.x], ylabel=_LABELS[self.y])
        if self.y == "coverage":
            for goal in sorted({round(row.get("goal", 1), 6) for row in every_row}):
                panel.axhline(goal, color="black", linewidth=0.6, label=f"goal, {100 * goal:g}%")
            panel.set(ylim=(0, 1.02))
            panel.yaxis.set_major_formatter(ticker.PercentFormatter(1))

        x = self._points(every_row)
        curves = {
            name: np.array([np.interp(x, self._xs(row), self._ys(row)) for row in each])
            for name, each in rows.items()
        }
        return _until_level(x, curves)

    def _points(self, rows: Sequence[Row]) -> np.ndarray:
        """Choose x values that end soon after the last gain, however long a rover circles."""
        last_gain = max(self._xs(row)[self._ys(row).argmax()] for row in rows)
        end = 1.1 * (last_gain or max(self._xs(row)[-1] for row in rows) or 1)
        if self.x == "moves":
            return np.arange(3 + int(end))
        return np.linspace(0, end, _POINTS_OF_A_PATH)

    def _xs(self, row: Row) -> np.ndarray:
        if self.x == "moves":
            return np.arange(len(row["curve"]))
        distances = np.array(row["distances"])
        if self.x in PATHS and row.get("path_m"):
            return distances * row[self.x] / row["path_m"]
        return distances

    def _ys(self, row: Row) -> np.ndarray:
        if self.y == "mapped_m2":
            return np.array(row["areas"])
        curve = np.array(row["curve"])
        if self.y == "area_m2" and row["coverage"]:
            return curve * row["area_m2"] / row["coverage"]
        return curve


def _require(rows: Sequence[Row], column: str, otherwise: str) -> None:
    for row in rows:
        if column not in row:
            raise ValueError(f"{checks.brief(row['task'])} {otherwise}")


def _until_level(x: np.ndarray, curves: dict[str, np.ndarray]) -> Lines:
    """A rare episode that runs to the step limit should not squeeze the rest into a corner."""
    means = [each.mean(0) for each in curves.values()]
    level_from = max(np.argmax(mean >= 0.998 * mean[-1]) for mean in means)
    length = 2 + int(1.1 * level_from) if level_from else len(x)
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
