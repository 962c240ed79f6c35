"""Several results -> their paired differences, or their aggregate over seeds."""

import dataclasses
import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mars_jax._host import checks
from mars_jax._host.files import StrPath
from mars_jax.evaluation import _measures
from mars_jax.evaluation._tables import estimates_html, estimates_text
from mars_jax.evaluation.results import Estimate, Estimates, Results, Row

_RESAMPLES = 10_000
# A mean of more tasks than this is as good as normal, and resampling them would be slow.
_MOST_RESAMPLED = 2000
_STATISTICS = ("mean", "iqm")


class Comparison(dict[str, tuple[int, dict[str, Estimate]]]):
    """Per tier: how many tasks both sides played, and the estimates of B − A."""

    _CAPTION = "Means of B minus A, with 95% paired bootstrap intervals in brackets."

    def summary(self) -> dict[str, dict[str, Estimate]]:
        return {tier: found for tier, (_, found) in self.items()}

    def __repr__(self) -> str:
        return f"{estimates_text(self)}\n{self._CAPTION}"

    def _repr_html_(self) -> str:
        return estimates_html(self, self._CAPTION)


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
        return (
            f"Means of {len(self.runs)} run(s), with 95% intervals over runs and tasks in brackets."
        )

    def _estimates(self, statistic: str) -> Estimates:
        checks.choice("statistic", statistic, _STATISTICS)
        estimates = {}
        for tier, (names, scores) in _aligned(self.runs).items():
            found = _bootstrap([scores], statistic)
            bounded = {
                name: _measures.bounded(each, name) for name, each in zip(names, found, strict=True)
            }
            estimates[tier] = scores.shape[1], bounded
        return estimates


def read_results(path: StrPath) -> list[Row]:
    """The rows that `eval`, `llm` or `replay` wrote."""
    return Results.load(path).rows()


def aggregate(runs: Iterable[Any]) -> Aggregate:
    """Results, or their files, one for each seed."""
    found = Aggregate(_runs(runs))
    for tier, (_, scores) in _aligned(found.runs).items():
        if any(
            len({row["task"] for row in _measures.by_tier(run)[tier]}) > scores.shape[1]
            for run in found.runs
        ):
            warnings.warn(f"{tier}: tasks that some runs lack are left out", stacklevel=2)
    return found


def compare(a: Any, b: Any) -> Comparison:
    """B − A on the tasks that both played. A side is results, rows, a file, or a list of them."""
    first, second = _runs(a), _runs(b)
    differences = Comparison()
    for tier, (names, scores) in _aligned([*first, *second]).items():
        found = _bootstrap([scores[len(first) :], -scores[: len(first)]], "mean")
        estimates = dict(zip(names, found, strict=True))
        estimates.pop("crash", None)
        for name in estimates.keys() & {"success", "coverage"}:
            estimates[name] = Estimate(*np.clip(estimates[name], -1, 1).tolist())
        differences[tier] = scores.shape[1], estimates
    return differences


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
    by_tier, aligned = [_measures.by_tier(run) for run in runs], {}
    for tier in by_tier[0]:
        each = [run.get(tier, []) for run in by_tier]
        names = _measures.measures_of([row for rows in each for row in rows])
        scores = [_measures.per_task(rows, names) for rows in each]
        if shared := [task for task in scores[0] if all(task in run for run in scores)]:
            aligned[tier] = names, np.array([[run[task] for task in shared] for run in scores])
    if not aligned:
        raise ValueError("the results have no task in common; are they of the same split?")
    return aligned


def _bootstrap(sides: Sequence[np.ndarray], statistic: str) -> list[Estimate]:
    """Each side is float[runs, tasks, measures] -> the sum of their statistics, per measure.

    Tasks are resampled alike on all sides, and runs on each side apart. A few runs understate
    their own spread, so the interval is then widened from the normal's quantile to Student's.
    """
    from scipy import stats

    random, tasks = np.random.default_rng(0), sides[0].shape[1]
    reduce = _mean if statistic == "mean" else _interquartile_mean
    centre = np.sum([reduce(x, np.ones((1, len(x))), np.ones((1, tasks)))[0] for x in sides], 0)
    several = [side for side in sides if len(side) > 1]
    if tasks == 1 and not several:
        return [Estimate(mean, math.nan, math.nan) for mean in centre.tolist()]

    def resampled(count: int, times: int) -> np.ndarray:
        return random.multinomial(count, np.full(count, 1 / count), times).astype(float)

    if statistic == "mean" and tasks > _MOST_RESAMPLED:
        error = np.sum([side.mean(0) for side in sides], 0).std(0, ddof=1) / math.sqrt(tasks)
        draws = centre + error * stats.norm.ppf((np.arange(_RESAMPLES) + 0.5) / _RESAMPLES)[:, None]
    else:
        times = (
            _RESAMPLES
            if statistic == "mean"
            else max(200, min(2000, 10**7 // sides[0][..., 0].size))
        )
        weights = resampled(tasks, times)
        draws = sum(reduce(side, np.ones((times, len(side))), weights) for side in sides)
    margins = np.abs(np.quantile(draws, [0.025, 0.975], axis=0) - centre)
    for side in several:
        runs = len(side)
        spread = reduce(side, resampled(runs, 500), np.ones((1, tasks))).std(0)
        if statistic == "mean":  # What endless resampling would give.
            spread = side.mean(1).std(0) / math.sqrt(runs)
        margins = np.hypot(
            margins, stats.t.ppf(0.975, runs - 1) * spread * math.sqrt(runs / (runs - 1))
        )
    return [
        Estimate(*column)
        for column in np.stack([centre, centre - margins[0], centre + margins[1]], 1).tolist()
    ]


def _mean(scores: np.ndarray, runs: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """float[n, runs] and float[n, tasks] weights -> float[n, measures]."""
    by_run = np.tensordot(tasks, scores, (1, 1))
    return (runs[..., None] * by_run).sum(1) / scores[..., 0].size


def _interquartile_mean(scores: np.ndarray, runs: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """The same for the middle half of the weight."""
    total, columns = scores[..., 0].size, []
    for values in scores.reshape(total, -1).T:
        order = values.argsort()
        weights = runs[:, order // scores.shape[1]] * tasks[:, order % scores.shape[1]]
        middle = np.diff(weights.cumsum(1).clip(total / 4, 3 * total / 4), prepend=total / 4)
        columns.append(middle @ values[order] / (total / 2))
    return np.stack(columns, 1)
