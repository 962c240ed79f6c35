"""The rows of an evaluation, and their summary per tier."""

import collections
import dataclasses
import json
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mars_jax._host import checks, files, reading
from mars_jax.core.state import Outcome
from mars_jax.evaluation import _measures, _milestones
from mars_jax.evaluation._measures import CRASHES, Row
from mars_jax.evaluation._tables import (
    Estimate,
    Estimates,
    estimates_html,
    estimates_text,
    text_table,
)

__all__ = [
    "CRASHES",
    "Estimate",
    "Estimates",
    "Results",
    "Row",
    "estimates_text",
    "mean_of",
    "rate_of",
    "text_table",
]

# scipy.stats has both intervals, but importing it would add half a second to every command.
_Z95 = statistics.NormalDist().inv_cdf(0.975)
_NUMBERS = ("return", "steps", "coverage")
_COUNTS = (
    "steps",
    "epoch",
    "repeat",
    "input_tokens",
    "output_tokens",
    "invalid_calls",
    "step_limit",
)


def mean_of(values: Sequence[float]) -> Estimate:
    """Student's t interval. With one value there is none, and its ends are NaN."""
    from scipy.special import stdtrit

    mean, n = statistics.fmean(values), len(values)
    if n == 1:
        return Estimate(mean, math.nan, math.nan)
    margin = float(stdtrit(n - 1, 0.975)) * statistics.stdev(values) / math.sqrt(n)
    return Estimate(mean, mean - margin, mean + margin)


def rate_of(events: Sequence[bool]) -> Estimate:
    """Wilson's interval, which keeps its width at 0% and at 100%."""
    n = len(events)
    rate, weight = sum(events) / n, _Z95**2 / n
    centre = (rate + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return Estimate(
        rate, min(rate, max(0.0, centre - margin)), max(rate, min(1.0, centre + margin))
    )


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What `evaluate` returns. It prints as a table, in a terminal or a notebook.

    Attributes:
        curves: with `curves=True`, {task: float[moves + 1] coverage, from the first scan}. For a
            game without coverage, the mean reward in each of up to 1,000 bins of steps.
        bin_steps: the steps in such a bin; None for curves of coverage.
        goal: the coverage that won, if there are curves of it.
    """

    episodes: Sequence[Row]
    curves: Mapping[str, Any] | None = dataclasses.field(default=None, compare=False)
    bin_steps: int | None = dataclasses.field(default=None, compare=False)
    goal: float | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def load(cls, path: files.StrPath) -> "Results":
        """The rows that `save`, `eval`, `llm` or `replay` wrote."""
        rows: dict[tuple, Row] = {}
        required, numbers = ("task", "tier", "termination", *_NUMBERS), {*_NUMBERS, *_COUNTS}
        for place, found in reading.read_rows(
            path, required, [*numbers, "reward_per_step"], _more_numbers
        ):
            try:
                row = _typed(found)
                if rows.setdefault((row["task"], row.get("epoch")), row) is not row:
                    raise ValueError(
                        f"{checks.brief(row['task'])} appears twice, so it cannot be paired"
                    )
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
        return cls(list(rows.values()))

    def rows(self) -> list[Row]:
        """One dict per task: `task`, `tier`, `return`, `steps`, `coverage`, `termination`."""
        return [dict(row) for row in self.episodes]

    def save(self, path: files.StrPath) -> None:
        """Write the rows to a `.jsonl` or `.csv` file, atomically."""
        files.write_rows(path, self.episodes)

    def summary(self) -> dict[str, dict[str, Estimate]]:
        """Per tier: the game's measures over all its episodes and, on the tasks, `efficiency`."""
        return {tier: found for tier, (_, found) in self._estimates().items()}

    def moves_to(self, coverage: float) -> dict[str, int | None]:
        """Per task: the moves that it took to reach this coverage, or None if it never did."""
        if self.curves is None or self.bin_steps:
            raise ValueError("moves_to needs the curves of coverage; evaluate with curves=True")
        goal = checks.number("coverage", coverage, 0, 1)
        firsts = {task: np.flatnonzero(curve >= goal) for task, curve in self.curves.items()}
        return {task: int(first[0]) if len(first) else None for task, first in firsts.items()}

    def __repr__(self) -> str:
        return "\n".join([estimates_text(self._estimates()), *self._notes()])

    def _repr_html_(self) -> str:
        return estimates_html(self._estimates(), " ".join(self._notes()))

    def _notes(self) -> list[str]:
        notes = ["Means, with 95% intervals in brackets."]
        if any("repeat" in row for row in self.episodes):
            several = _counts_tasks_once(self.episodes)
            notes.append(
                "Repeats of a map count once." if several else "They hold for this map alone."
            )
        if self.episodes and _milestones.measures(self.episodes):
            notes.append("An episode that never reaches a milestone counts at its step limit.")
        endings = collections.Counter(str(row["termination"]) for row in self.episodes)
        if left_out := endings.pop(_measures.NEVER_PLAYED, 0):
            notes.append(f"{left_out} episode(s) could not start, and are left out.")
        usual = [outcome.name.lower() for outcome in Outcome]
        unusual = [
            f"{n} in {checks.brief(name)}" for name, n in endings.items() if name not in usual
        ]
        return notes + [f"Other endings, counted as failures: {', '.join(unusual)}."] * bool(
            unusual
        )

    def _estimates(self) -> Estimates:
        return {
            tier: (len(rows), {name: _estimate(name, rows) for name in _measures.measures_of(rows)})
            for tier, rows in _measures.by_tier(self.episodes).items()
        }


def _estimate(name: str, rows: Sequence[Row]) -> Estimate:
    measure = _measures.measure(name)
    values: list[Any] = [measure.read(row) for row in rows]
    if _counts_tasks_once(rows):
        values = [float(mean[0]) for mean in _measures.per_task(rows, [name]).values()]
    return _measures.bounded(rate_of(values) if measure.is_rate else mean_of(values), name)


def _counts_tasks_once(rows: Sequence[Row]) -> bool:
    """Repeats of a task are not independent. With one level alone, they are all that can vary."""
    if any("epoch" in row for row in rows):
        return True
    return any("repeat" in row for row in rows) and len(set(map(_measures.task_of, rows))) > 1


def _own(row: Row) -> list[str]:
    return _measures.own_measures(str(row.get("measures") or "").lower().split())


def _more_numbers(row: Row) -> list[str]:
    return _own(row) + _milestones.columns_of(row)


def _typed(found: dict[str, Any]) -> Row:
    """A row from a file, as `evaluate` would have made it."""
    row = {
        name: value
        for name, value in found.items()
        if name == "moves" or (name and value not in ("", None))
    }
    if not row.keys() >= {"task", "tier", "termination"}:
        raise ValueError("task, tier and termination must not be empty; is it a total?")
    if "measures" in row:
        row["measures"] = str(row["measures"]).lower()
    if absent := [name for name in (*_NUMBERS, *_own(row)) if name not in row]:
        raise ValueError(f"{absent[0]!r} has no value")
    row |= {name: str(row[name]) for name in ("task", "tier")}
    row |= {name: checks.number(name, row[name]) for name in _NUMBERS}
    row |= {name: int(row[name]) for name in _COUNTS if name in row and row[name] % 1 == 0}
    row |= {
        name: json.loads(row[name]) for name in ("spec", "rules") if isinstance(row.get(name), str)
    }
    row |= {"stopped": True} if str(row.get("stopped")).lower() == "true" else {}
    if _milestones.LIMIT in row:
        for name in _milestones.columns_of(found):
            row[name] = None if found[name] is None else int(checks.number(name, found[name], 0))
    elif listed := _milestones.columns_of(row):
        raise ValueError(f"{listed[0]!r} needs {_milestones.LIMIT!r}, for episodes that fall short")
    checks.number("coverage", row["coverage"], 0, 1)
    return row | {"termination": str(row["termination"]).lower()}
