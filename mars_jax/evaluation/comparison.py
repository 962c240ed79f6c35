"""Joining the results of several seeds, and comparing two agents."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from mars_jax.evaluation import grouping, intervals, measures, naming, tables
from mars_jax.evaluation.caveats import caveats, other_starts
from mars_jax.evaluation.entries import Entry
from mars_jax.evaluation.grouping import Group, Series
from mars_jax.evaluation.intervals import Estimate
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.results import Results
from mars_jax.host import checks


class Comparison(tables.Estimates):
    """A comparison has the tasks that both played and estimates of B − A, by tier or level.

    Attributes:
        ratios: for each line, the estimates of B ÷ A, for the measures that are amounts.
        left_out: the number of tasks that only some of the results have.
        notes: how the rules differed, and what was left out.
    """

    by: str = "tier"
    ratios: Mapping[str, dict[str, Estimate]] = {}
    left_out: int = 0
    notes: Sequence[str] = ()
    _CAPTION = "Means of B minus A, and B ÷ A, with 95% paired intervals in brackets."

    def summary(self) -> dict[str, dict[str, Estimate]]:
        return {label: found for label, (_, found) in self.items()}

    def __repr__(self) -> str:
        return tables.estimates_text(self, [self._CAPTION, *self.notes], self.by, self.ratios)

    def _repr_html_(self) -> str:
        return tables.estimates_html(self, [self._CAPTION, *self.notes], self.by, self.ratios)


def aggregate(runs: Iterable[Any]) -> Results:
    """Join the results, or the files, of several seeds. Each row gets the number of its `run`."""
    each = [run for given in runs for run in as_results(given).runs()]
    if not each:
        raise ValueError("no results were given, so there is no task in common")
    each.sort(key=lambda run: run[0].get("run", 0))
    rows = [row | {"run": number} for number, run in enumerate(each) for row in run]
    if len(measures.grouped(rows, "agent")) > 1:  # Each seed's folder has a name of its own.
        rows = [{name: value for name, value in row.items() if name != "agent"} for row in rows]
    return Results(rows)


def as_results(given: Any) -> Results:
    """Convert results, a file of them, a list of rows, or a list of those for several seeds."""
    if isinstance(given, Results):
        return given
    if isinstance(given, str | os.PathLike):
        return Results.load(given)
    listed = list(given)
    return Results(listed) if listed and isinstance(listed[0], Mapping) else aggregate(listed)


def rows_by_agent(given: Any) -> dict[str, Sequence[Row]]:
    """Several agents' rows: from a mapping of their names, or by the rows' `agent` column."""
    if not isinstance(given, Mapping):
        given = as_results(given).by_agent("policy")
    if not given:
        raise ValueError("no results were given")
    return {str(name): as_results(results).of_one_agent() for name, results in given.items()}


def join_files(paths: Iterable[str]) -> Results:
    """The rows of several files. Those that name no agent get the name of their file."""
    rows = []
    for path in paths:
        name = path.removesuffix(PurePath(path).suffix)
        rows += [{"agent": name} | row for row in Results.load(path).episodes]
    return Results(rows)


def compare(a: Any, b: Any, by: str = "tier") -> Comparison:
    """Estimate B − A and B ÷ A, on the maps and starts that both played.

    Args:
        a: results, a file, or a list of those with one for each seed. So is `b`.
        by: a line for each "tier", or for each "level".

    Raises:
        ValueError: if they have no map and start in common.
    """
    checks.choice("value of by", by, ("tier", "level"))
    sides = {"A": as_results(a).of_one_agent(), "B": as_results(b).of_one_agent()}
    groups = grouping.group(sides, by)

    comparison = Comparison()
    ratios = {}
    for group in groups:
        pairs = list(_pairs(group))
        if not pairs:
            places = {entry.place for series in group.series for entry in series.runs[0]}
            comparison.left_out += len(places)
        for variant, first, second in pairs:
            label = naming.qualified(group.label, variant)
            comparison[label], ratios[label] = _compared(first, second)
        comparison.left_out += group.left_out
    if not comparison:
        raise ValueError(f"the results have no task in common{_why_unpaired(groups)}")
    comparison.by = by
    comparison.ratios = ratios
    comparison.notes = caveats(groups)
    return comparison


def _pairs(group: Group) -> Iterator[tuple[str, Series, Series]]:
    """Pair each series of A with each of B, and name the pair. Like goes with like, if any is."""
    if not group.is_paired:
        return
    firsts = [series for series in group.series if series.agent == "A"]
    seconds = [series for series in group.series if series.agent == "B"]
    pairs = list(itertools.product(firsts, seconds))
    alike = [(a, b) for a, b in pairs if a.variant == b.variant]
    if len(alike) == len(firsts) == len(seconds):
        yield from ((a.variant, a, b) for a, b in alike)
        return
    for a, b in pairs:
        yield "; ".join(f"{side.agent}: {side.variant}" for side in (a, b) if side.variant), a, b


def _compared(first: Series, second: Series) -> tuple[tuple[int, dict], dict[str, Estimate]]:
    """Return the number of tasks with the differences, and the ratios."""
    scores = grouping.scores_of([*first.runs, *second.runs])
    scores.pop("crash", None)
    gains = {}
    ratios = {}
    for name, values in scores.items():
        kind = measures.measure(name)
        a = values[: len(first.runs)]
        b = values[len(first.runs) :]
        span = kind.high - kind.low
        gains[name] = intervals.difference(a, b, kind.is_rate).within(-span, span)
        if not kind.is_rate and kind.low == 0 and a.any():
            ratios[name] = intervals.ratio(a, b)
    tasks = next(iter(scores.values())).shape[1]
    return (tasks, gains), ratios


def _why_unpaired(groups: Sequence[Group]) -> str:
    if starts := other_starts(groups):
        return f": {starts}; give both the same start, or for random ones the same seed"
    named: dict[str, dict[str, Entry]] = {"A": {}, "B": {}}
    for group in groups:
        for series in group.series:
            named[series.agent] |= {entry.level: entry for entry in series.runs[0]}
    for name in named["A"]:
        if name not in named["B"]:
            continue
        setups = [named[side][name].setup for side in "AB"]
        facts = [(name, setup.terrain | naming.facts_of(setup.map)) for setup in setups]
        first, second = naming.labels(facts)
        if first != second:
            return f": {checks.brief(name)} is not the same map in both, but {first} and {second}"
    return "; are they of the same split?"
