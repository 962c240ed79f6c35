"""The rows of an evaluation, and their summary."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mars_jax.core.state import Outcome, is_success
from mars_jax.evaluation import identity, intervals, measures, row_files, tables
from mars_jax.evaluation.intervals import Estimate
from mars_jax.evaluation.measures import Row, grouped
from mars_jax.host import checks, files

_STATISTICS = {"mean": intervals.mean, "iqm": intervals.interquartile_mean}


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """A row for each episode. It prints as a table, in a terminal or a notebook.

    Rows with different values of `run` come from different seeds, as after `aggregate`.
    """

    episodes: Sequence[Row]

    @classmethod
    def load(cls, path: files.StrPath) -> "Results":
        """Read the rows that `save`, `eval`, `llm` or `replay` wrote."""
        return cls(row_files.read(path))

    def save(self, path: files.StrPath) -> None:
        """Write the rows to a `.jsonl` or `.csv` file, atomically."""
        files.write_rows(path, self.episodes)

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
        """For each tier and measure, the "mean" or the interquartile mean, "iqm"."""
        return {tier: found for tier, (_, found) in self.estimates("tier", statistic).items()}

    def estimates(self, by: str = "tier", statistic: str = "mean") -> tables.Estimates:
        """For each value of a column: the episodes of a run, and an estimate of each measure."""
        estimate, estimates = _STATISTICS[checks.choice("statistic", statistic, _STATISTICS)], {}
        for label, (episodes, scores) in self._scores(by).items():
            found = {}
            for name, values in scores.values.items() if scores.tasks else ():
                kind = measures.measure(name)
                found[name] = estimate(values, kind.is_rate).within(kind.low, kind.high)
            estimates[label] = episodes, found
        return estimates

    def runs(self) -> list[list[Row]]:
        """The rows of each seed, without the episodes that could not start."""
        if len(agents := grouped(self.episodes, "agent")) > 1:
            raise ValueError(
                f"these results are of {len(agents)} agents; take one from by_agent(), "
                "or give them all to table"
            )
        played = (row for row in self.episodes if row["termination"] != "invalid_reset")
        return list(grouped(played, "run").values())

    @functools.cached_property
    def curves(self) -> dict[str, np.ndarray] | None:
        """With `curves=True`, each task's coverage at the start and after every move.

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
        """For each task, the moves that it took to reach this coverage, or None if it never did."""
        if self.curves is None or self.bin_steps:
            raise ValueError("moves_to needs the curves of coverage; evaluate with curves=True")
        goal = checks.number("coverage", coverage, 0, 1)
        firsts = {task: np.flatnonzero(curve >= goal) for task, curve in self.curves.items()}
        return {task: int(first[0]) if len(first) else None for task, first in firsts.items()}

    def __repr__(self) -> str:
        if len(agents := self.by_agent()) > 1:
            return "\n\n".join(f"{checks.printable(name)}\n{x!r}" for name, x in agents.items())
        return tables.estimates_text(self.estimates(), self.notes())

    def _repr_html_(self) -> str | None:
        several = len(self.by_agent()) > 1  # A notebook then shows the text.
        return None if several else tables.estimates_html(self.estimates(), self.notes())

    def notes(self) -> list[str]:
        """What a reader of the table needs to know."""
        rows, runs = self.episodes, len(self.runs())
        notes = ["Means, with 95% intervals in brackets."]
        if runs > 1:
            notes = [f"Means of {runs} runs, with 95% intervals over runs and tasks in brackets."]
            notes += identity.differences({"these runs": rows})
            if left_out := sum(scores.left_out for _, scores in self._scores("tier").values()):
                notes.append(f"{left_out} task(s) are not in every run, and are left out.")
        if any("repeat" in row for row in rows):
            several = len(set(map(measures.task_of, rows))) > 1
            notes.append(
                "Repeats of a map count once." if several else "They hold for this map alone."
            )
        if any("step_limit" in row for row in rows):
            notes.append("An episode that never reaches a milestone counts at its step limit.")
        endings = collections.Counter(str(row["termination"]) for row in rows)
        if unplayed := endings["invalid_reset"]:
            notes.append(f"{unplayed} episode(s) could not start, and are left out.")
        if others := [x for x in endings if x.upper() not in Outcome.__members__]:
            listing = ", ".join(f"{endings[name]} in {checks.brief(name)}" for name in others)
            notes.append(f"Other endings, counted as failures: {listing}.")
        if rows and all("input_tokens" in row for row in rows):
            notes.append(_tokens_note(rows))
        return notes

    def _scores(self, by: str) -> dict[Any, tuple[int, measures.Scores]]:
        runs = [grouped(map(measures.with_level, run), by) for run in self.runs()]
        found = {}
        for label in dict.fromkeys(label for run in runs for label in run):
            each = [run.get(label, []) for run in runs]
            scores = measures.scores_of(each)
            found[label] = scores.tasks if scores.left_out else len(each[0]), scores
        return found


def _tokens_note(rows: Sequence[Row]) -> str:
    read, written = (sum(row[name] for row in rows) for name in ("input_tokens", "output_tokens"))
    wins = sum(is_success(row["termination"]) for row in rows)
    share = f"{(read + written) / wins:,.0f} for each episode won" if wins else "no episode was won"
    return f"Tokens: {read:,} in and {written:,} out; {share}."
