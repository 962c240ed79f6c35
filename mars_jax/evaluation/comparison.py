"""Several results -> their paired differences, or their aggregate over seeds."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mars_jax._host import checks
from mars_jax._host.files import StrPath
from mars_jax.evaluation import _identity, _intervals, _measures
from mars_jax.evaluation._tables import estimates_html, estimates_text, printable
from mars_jax.evaluation.results import Estimate, Estimates, Results, Row

_STATISTICS = {"mean": _intervals.mean, "iqm": _intervals.interquartile_mean}


class Comparison(dict[str, tuple[int, dict[str, Estimate]]]):
    """Per tier: how many tasks both sides played, and the estimates of B − A.

    Attributes:
        notes: how the rules or the starts differed.
    """

    notes: Sequence[str] = ()
    _CAPTION = "Means of B minus A, with 95% paired intervals in brackets."

    def summary(self) -> dict[str, dict[str, Estimate]]:
        return {tier: found for tier, (_, found) in self.items()}

    def __repr__(self) -> str:
        return "\n".join([estimates_text(self), self._CAPTION, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        return estimates_html(self, " ".join([self._CAPTION, *self.notes]))


@dataclasses.dataclass(frozen=True, repr=False)
class Aggregate:
    """The runs of several seeds, on the tasks that all of them played."""

    runs: Sequence[Sequence[Row]]

    def summary(self, statistic: str = "mean") -> dict[str, dict[str, Estimate]]:
        """Per tier and measure: the "mean" or the interquartile mean, "iqm", of all episodes."""
        return {tier: found for tier, (_, found) in self._estimates(statistic).items()}

    def __repr__(self) -> str:
        return f"{estimates_text(self._estimates('mean'))}\n{self._caption}"

    def _repr_html_(self) -> str:
        return estimates_html(self._estimates("mean"), self._caption)

    @property
    def _caption(self) -> str:
        caption = (
            f"Means of {len(self.runs)} run(s), with 95% intervals over runs and tasks in brackets."
        )
        notes = _identity.differences({"these runs": _joined(self.runs)})
        return "\n".join([caption, *map(printable, notes)])

    def _estimates(self, statistic: str) -> Estimates:
        estimate = _STATISTICS[checks.choice("statistic", statistic, _STATISTICS)]
        estimates = {}
        for tier, (names, scores) in _aligned(self.runs).items():
            found = {
                name: _measures.bounded(estimate(each, _measures.measure(name).is_rate), name)
                for name, each in zip(names, np.moveaxis(scores, -1, 0), strict=True)
            }
            estimates[tier] = scores.shape[1], found
        return estimates


def read_results(path: StrPath) -> list[Row]:
    """The rows that `eval`, `llm` or `replay` wrote."""
    return Results.load(path).rows()


def aggregate(runs: Iterable[Any]) -> Aggregate:
    """Results, or their files, one for each seed."""
    found = Aggregate(_runs(runs))
    for tier in _aligned(found.runs):
        played = [set(map(_measures.task_of, _measures.by_tier(run)[tier])) for run in found.runs]
        if set.union(*played) != set.intersection(*played):
            warnings.warn(f"{tier}: tasks that some runs lack are left out", stacklevel=2)
    return found


def compare(a: Any, b: Any) -> Comparison:
    """B − A on the tasks that both played. A side is results, rows, a file, or a list of them.

    Raises:
        ValueError: if a task's name stands for different maps.
    """
    first, second = _runs(a), _runs(b)
    differences = Comparison()
    for tier, (names, scores) in _aligned([*first, *second]).items():
        estimates = {}
        for name, each in zip(names, np.moveaxis(scores, -1, 0), strict=True):
            _, low, high, is_rate = _measures.measure(name)
            found = _intervals.difference(each[: len(first)], each[len(first) :], is_rate)
            estimates[name] = Estimate(*np.clip(found, low - high, high - low).tolist())
        estimates.pop("crash", None)
        differences[tier] = scores.shape[1], estimates
    differences.notes = _identity.differences({"A": _joined(first), "B": _joined(second)})
    return differences


def _joined(runs: Sequence[Sequence[Row]]) -> list[Row]:
    return [row for run in runs for row in run]


def _runs(given: Any) -> list[Sequence[Row]]:
    if isinstance(given, Aggregate):
        return list(given.runs)
    if isinstance(given, str | os.PathLike):
        given = Results.load(given)
    if isinstance(given, Results):
        return [given.episodes]
    if not (listed := list(given)):
        raise ValueError("no results were given, so there is no task in common")
    return (
        [listed]
        if isinstance(listed[0], Mapping)
        else [run for each in listed for run in _runs(each)]
    )


def _aligned(runs: Sequence[Sequence[Row]]) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Per tier: its measures, and float[runs, tasks, measures] on the tasks in every run."""
    _identity.check_same_maps(runs)
    by_tier, aligned = [_measures.by_tier(run) for run in runs], {}
    for tier in by_tier[0]:
        each = [run.get(tier, []) for run in by_tier]
        names = _measures.measures_of([row for rows in each for row in rows])
        if len({_measures.task_of(row) for rows in each for row in rows}) == 1:
            each = _episodes_of_one_level(each)
        scores = [_measures.per_task(rows, names) for rows in each]
        if shared := [task for task in scores[0] if all(task in run for run in scores)]:
            aligned[tier] = names, np.array([[run[task] for task in shared] for run in scores])
    if not aligned:
        raise ValueError("the results have no task in common; are they of the same split?")
    return aligned


def _episodes_of_one_level(runs: list[list[Row]]) -> list[list[Row]]:
    """With one level alone, its repeats are all that can vary, so they stand for tasks."""
    if not all("repeat" in row for row in _joined(runs)):
        return runs
    return [[{k: v for k, v in row.items() if k != "repeat"} for row in run] for run in runs]
