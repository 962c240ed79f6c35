"""Two sets of results -> their paired differences."""

from collections.abc import Callable, Sequence

import numpy as np

from mars_jax._host import checks, reading
from mars_jax._host.files import StrPath
from mars_jax.evaluation.results import Estimate, Row

_NUMBERS = ("return", "steps", "coverage")
_RESAMPLES = 10_000
_MEASURES: dict[str, Callable[[Row], float]] = {
    "success": lambda row: row["termination"] == "exploration_complete",
    "moves": lambda row: row["steps"],
    "coverage": lambda row: row["coverage"],
    "return": lambda row: row["return"],
}


def read_results(path: StrPath) -> list[Row]:
    """The rows that `eval`, `llm` or `replay` wrote."""
    rows: dict[str, Row] = {}
    for place, found in reading.read_rows(path, ("task", "tier", "termination", *_NUMBERS)):
        row: Row = {name: str(found[name]) for name in ("task", "tier")}
        row["termination"] = str(found["termination"]).lower()
        try:
            row |= {
                name: checks.number(name, reading.to_number(name, found[name])) for name in _NUMBERS
            }
            if "" in row.values():
                raise ValueError("task, tier and termination must not be empty; is it a total?")
            if rows.setdefault(row["task"], row) is not row:
                raise ValueError(
                    f"{checks.brief(row['task'])} appears twice, so it cannot be paired"
                )
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    return list(rows.values())


def compare(a: Sequence[Row], b: Sequence[Row]) -> dict[str, tuple[int, dict[str, Estimate]]]:
    """Per tier: how many tasks both played, and B − A on them, with 95% bootstrap intervals."""
    by_task = {row["task"]: row for row in b}
    differences: dict[str, list[list[float]]] = {}
    for row in a:
        if other := by_task.get(row["task"]):
            differences.setdefault(row["tier"], []).append(
                [read(other) - read(row) for read in _MEASURES.values()]
            )
    if not differences:
        raise ValueError("the two results have no task in common; are they of the same split?")
    return {
        tier: (len(rows), _bootstrap(np.array(rows, float))) for tier, rows in differences.items()
    }


def _bootstrap(differences: np.ndarray) -> dict[str, Estimate]:
    """float[tasks, measures]. Percentile intervals, seeded; one task alone gives none."""
    random, count = np.random.default_rng(0), len(differences)
    means = [differences[random.integers(count, size=count)].mean(0) for _ in range(_RESAMPLES)]
    bounds = np.quantile(means, [0.025, 0.975], axis=0) * (1 if count > 1 else np.nan)
    columns = np.column_stack([differences.mean(0), *bounds]).tolist()
    return {name: Estimate(*column) for name, column in zip(_MEASURES, columns, strict=True)}
