"""The rows of an evaluation, and their summary."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mars_jax.core.state import is_success
from mars_jax.evaluation import grouping, intervals, measures, naming, row_files, tables
from mars_jax.evaluation.caveats import caveats
from mars_jax.evaluation.grouping import Group, Series
from mars_jax.evaluation.intervals import Estimate
from mars_jax.evaluation.measures import Row, grouped
from mars_jax.host import checks, files

_STATISTICS = {"mean": intervals.mean, "iqm": intervals.interquartile_mean}


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """A row for each episode. It prints as a table, in a terminal or a notebook.

    Several rows of one map and start, under the same rules, are taken as seeds.
    """

    episodes: Sequence[Row]

    @classmethod
    def load(cls, path: files.StrPath) -> "Results":
        """Read the rows that `save`, `eval`, `llm` or `replay` wrote."""
        return cls(row_files.read(path))

    def save(self, path: files.StrPath) -> None:
        """Write the rows to a `.jsonl` or `.csv` file, atomically."""
        row_files.write(path, self.episodes)

    def rows(self) -> list[Row]:
        """A dict for each episode: `task`, `tier`, `return`, `steps`, `coverage`, `termination`."""
        return [dict(row) for row in self.episodes]

    def to_frame(self) -> Any:
        """The rows as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.episodes)

    def by_agent(self, unnamed: str = "") -> dict[str, "Results"]:
        """The results of each agent, by the name in the rows' `agent` column."""
        agents = grouped(self.episodes, "agent")
        return {unnamed if name is None else name: Results(rows) for name, rows in agents.items()}

    def summary(self, statistic: str = "mean") -> dict[str, dict[str, Estimate]]:
        """Estimate the "mean" or the interquartile mean, "iqm", for each tier and measure.

        Rows under other rules get an entry of their own, such as `small (lidar_range=2)`.
        """
        return {tier: found for tier, (_, found) in self.estimates("tier", statistic).items()}

    def estimates(self, by: str = "tier", statistic: str = "mean") -> tables.Estimates:
        """Count a run's episodes and estimate each measure, for each value of a column."""
        checks.choice("statistic", statistic, _STATISTICS)
        return _estimates(self._groups(by), statistic)

    def of_one_agent(self) -> Sequence[Row]:
        """The rows, unless they are of several agents."""
        if len(agents := grouped(self.episodes, "agent")) > 1:
            raise ValueError(
                f"these results are of {len(agents)} agents; take one from by_agent(), "
                "or give them all to table"
            )
        return self.episodes

    def runs(self) -> list[list[Row]]:
        """The rows of each `run`, without the episodes that could not start."""
        played = (row for row in self.of_one_agent() if row["termination"] != "invalid_reset")
        return list(grouped(played, "run").values())

    @functools.cached_property
    def curves(self) -> dict[str, np.ndarray] | None:
        """The coverage of each task at the start and after every move, if `curves=True` was given.

        For a game without coverage, it is the mean reward in each of up to 1,000 bins of steps.
        """
        if not self.episodes or not all("curve" in row for row in self.episodes):
            return None
        curves = {row["task"]: np.array(row["curve"]) for row in self.episodes}
        if len(curves) < len(self.episodes):
            raise ValueError("these results have several rows for a task; read each row's `curve`")
        return curves

    @property
    def bin_steps(self) -> int | None:
        """The steps in a bin of a curve of rewards."""
        return self.episodes[0].get("bin_steps")

    @property
    def goal(self) -> float | None:
        """The coverage that wins, if there are curves of coverage."""
        return self.episodes[0].get("goal")

    def moves_to(self, coverage: float) -> dict[str, int | None]:
        """Count each task's moves to reach this coverage, or give None if it never did."""
        if self.curves is None or self.bin_steps:
            raise ValueError("moves_to needs the curves of coverage; evaluate with curves=True")
        goal = checks.number("coverage", coverage, 0, 1)
        firsts = {task: np.flatnonzero(curve >= goal) for task, curve in self.curves.items()}
        return {task: int(first[0]) if len(first) else None for task, first in firsts.items()}

    def __repr__(self) -> str:
        if len(agents := self.by_agent()) > 1:
            return "\n\n".join(f"{checks.printable(name)}\n{x!r}" for name, x in agents.items())
        groups = self._groups("tier")
        return tables.estimates_text(_estimates(groups), self._notes(groups))

    def _repr_html_(self) -> str | None:
        if len(self.by_agent()) > 1:
            return None  # A notebook then shows the text.
        groups = self._groups("tier")
        return tables.estimates_html(_estimates(groups), self._notes(groups))

    def notes(self) -> list[str]:
        """What a reader of the table needs to know."""
        return self._notes(self._groups("tier"))

    def _groups(self, by: str) -> list[Group]:
        return grouping.group({"": self.of_one_agent()}, by)

    def _notes(self, groups: Sequence[Group]) -> list[str]:
        rows = self.episodes
        each = [series for group in groups for series in group.series]
        runs = max((len(series.runs) for series in each), default=1)
        notes = ["Means, with 95% intervals in brackets."]
        if runs > 1:
            notes = [f"Means of {runs} runs, with 95% intervals over runs and tasks in brackets."]

        maps = [[entry.setup.map for entry in series.runs[0]] for series in each]
        if any(len(played) > len(set(played)) > 1 for played in maps):
            notes.append("Repeats of a map count once.")
        elif any(len(played) > len(set(played)) for played in maps):
            notes.append("They hold for this map alone.")
        notes += measures.milestone_notes({name for row in rows for name in row})
        if unplayed := sum(row["termination"] == "invalid_reset" for row in rows):
            notes.append(f"{unplayed} episode(s) could not start, and are left out.")
        notes += caveats(groups)
        if rows and all("input_tokens" in row for row in rows):
            notes.append(_tokens_note(rows))
        return notes


def estimates_of(series: Series, statistic: str = "mean") -> dict[str, Estimate]:
    """An estimate of each measure."""
    found = {}
    for name, values in grouping.scores_of(series.runs).items():
        kind = measures.measure(name)
        found[name] = _STATISTICS[statistic](values, kind.is_rate).within(kind.low, kind.high)
    return found


def _estimates(groups: Sequence[Group], statistic: str = "mean") -> tables.Estimates:
    estimates = {}
    for group in groups:
        for series in group.series:
            label = naming.qualified(group.label, series.variant)
            estimates[label] = len(series.runs[0]), estimates_of(series, statistic)
    return estimates


def _tokens_note(rows: Sequence[Row]) -> str:
    read, written = (sum(row[name] for row in rows) for name in ("input_tokens", "output_tokens"))
    wins = sum(is_success(row["termination"]) for row in rows)
    share = f"{(read + written) / wins:,.0f} for each episode won" if wins else "no episode was won"
    return f"Tokens: {read:,} in and {written:,} out; {share}."
