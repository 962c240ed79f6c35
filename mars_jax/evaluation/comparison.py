"""Joining the results of several seeds, and comparing two agents."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mars_jax.evaluation import identity, intervals, measures, tables
from mars_jax.evaluation.intervals import Estimate
from mars_jax.evaluation.results import Results

_NOTHING_SHARED = "the results have no task in common; are they of the same split?"


class Comparison(tables.Estimates):
    """For each tier: how many tasks both sides played, and the estimates of B − A.

    Attributes:
        left_out: the number of tasks that only some of the results have.
        notes: how the rules or the starts differed, and what was left out.
    """

    left_out: int = 0
    notes: Sequence[str] = ()
    _CAPTION = "Means of B minus A, with 95% paired intervals in brackets."

    def summary(self) -> dict[str, dict[str, Estimate]]:
        return {tier: found for tier, (_, found) in self.items()}

    def __repr__(self) -> str:
        return tables.estimates_text(self, [self._CAPTION, *self.notes])

    def _repr_html_(self) -> str:
        return tables.estimates_html(self, [self._CAPTION, *self.notes])


def aggregate(runs: Iterable[Any]) -> Results:
    """Join the results, or the files, of several seeds. Each row gets the number of its `run`."""
    each = [run for given in runs for run in as_results(given).runs()]
    if not each:
        raise ValueError("no results were given, so there is no task in common")
    if not set.intersection(*({measures.task_of(row) for row in run} for run in each)):
        raise ValueError(_NOTHING_SHARED)
    rows = [row | {"run": number} for number, run in enumerate(each) for row in run]
    if len(measures.grouped(rows, "agent")) > 1:  # Each seed's folder has a name of its own.
        rows = [{name: value for name, value in row.items() if name != "agent"} for row in rows]
    identity.check_same_maps(rows)
    return Results(rows)


def as_results(given: Any) -> Results:
    """Results, a file of them, a list of rows, or a list of those with one for each seed."""
    if isinstance(given, Results):
        return given
    if isinstance(given, str | os.PathLike):
        return Results.load(given)
    listed = list(given)
    return Results(listed) if listed and isinstance(listed[0], Mapping) else aggregate(listed)


def by_name(given: Any) -> dict[str, Results]:
    """Several agents' results: from a mapping of their names, or by the rows' `agent` column."""
    if not isinstance(given, Mapping):
        return as_results(given).by_agent("policy")
    if not given:
        raise ValueError("no results were given")
    return {str(name): as_results(results) for name, results in given.items()}


def join_files(paths: Iterable[str]) -> Results:
    """The rows of several files. Those that repeat an agent's task count as a further seed.

    Rows that name no agent get the name of their file.
    """
    runs: dict[str, list[dict[tuple, measures.Row]]] = {}
    for path in paths:
        for agent, results in Results.load(path).by_agent(os.path.splitext(path)[0]).items():  # noqa: PTH122
            for rows in results.runs():
                new = {(row["tier"], row["task"], row.get("epoch")): row for row in rows}
                seeds = runs.setdefault(agent, [])
                if (seed := next((x for x in seeds if not x.keys() & new.keys()), None)) is None:
                    seeds.append(new)
                else:
                    seed |= new
    return Results(
        [
            row | {"agent": agent, "run": number}
            for agent, seeds in runs.items()
            for number, seed in enumerate(seeds)
            for row in seed.values()
        ]
    )


def compare(a: Any, b: Any) -> Comparison:
    """B − A on the tasks that both played. A side is results, a file, or a list of them.

    Raises:
        ValueError: if a task's name stands for different maps.
    """
    first, second = as_results(a), as_results(b)
    identity.check_same_maps([*first.episodes, *second.episodes])
    runs = [measures.grouped(run, "tier") for run in first.runs() + second.runs()]
    count, comparison = len(first.runs()), Comparison()
    for tier in dict.fromkeys(tier for run in runs for tier in run):
        scores, found = measures.scores_of([run.get(tier, []) for run in runs]), {}
        comparison.left_out += scores.left_out
        if not scores.tasks:
            continue
        for name, values in scores.values.items():
            kind = measures.measure(name)
            gain = intervals.difference(values[:count], values[count:], kind.is_rate)
            found[name] = gain.within(kind.low - kind.high, kind.high - kind.low)
        found.pop("crash", None)
        comparison[tier] = scores.tasks, found
    if not comparison:
        raise ValueError(_NOTHING_SHARED)
    comparison.notes = identity.differences({"A": first.episodes, "B": second.episodes})
    if comparison.left_out:
        comparison.notes.append(
            f"{comparison.left_out} task(s) are not in all the results, and are left out."
        )
    return comparison
