"""Which measures some rows have, and how each is read from a row."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mars_jax.core.rules import Game
from mars_jax.core.state import is_success
from mars_jax.evaluation import _milestones
from mars_jax.evaluation._tables import Estimate
from mars_jax.tasks.routes import best_routes

Row = dict[str, Any]

CRASHES = ("collision", "out_of_bounds")
NEVER_PLAYED = "invalid_reset"


class Measure(NamedTuple):
    """How to read it from a row, and the values that it can take."""

    read: Callable[[Row], float]
    low: float = -math.inf
    high: float = math.inf
    is_rate: bool = False


def _efficiency(row: Row) -> float:
    return is_success(row["termination"]) * len(best_routes()[row["task"]]) / max(1, row["steps"])


_MEASURES = {
    "success": Measure(lambda row: is_success(row["termination"]), 0, 1, True),
    "moves": Measure(lambda row: row["steps"], 0),
    "coverage": Measure(lambda row: row["coverage"], 0, 1),
    "return": Measure(lambda row: row["return"]),
    "crash": Measure(lambda row: row["termination"] in CRASHES, 0, 1, True),
    "reward_per_step": Measure(lambda row: row["reward_per_step"]),
    "efficiency": Measure(_efficiency, 0),
}


def measure(name: str) -> Measure:
    """One of ours, or else a game's own, which is a column."""
    if _milestones.is_moves(name):
        return Measure(functools.partial(_milestones.read, name), 0)
    if _milestones.is_rate(name):
        return Measure(functools.partial(_milestones.read, name), 0, 1, True)
    return _MEASURES.get(name) or Measure(operator.itemgetter(name))


def own_measures(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in _MEASURES]


def measures_column(names: tuple[str, ...]) -> Row:
    """What a row must say for `measures_of` to find a game's measures."""
    return {} if names == Game.measures else {"measures": " ".join(names)}


def measures_of(rows: Sequence[Row]) -> tuple[str, ...]:
    """Those that all the rows have. Only tasks under their own rules have an efficiency."""
    first, *others = dict.fromkeys(map(_declared, rows))
    names = tuple(name for name in first if all(name in other for other in others))
    official = all(
        row["task"] in best_routes() and not row.keys() & {"changed", "spec"} for row in rows
    )
    return (*names, *_milestones.measures(rows), *["efficiency"] * official)


def _declared(row: Row) -> tuple[str, ...]:
    if "measures" in row:
        return tuple(row["measures"].split())
    # Earlier releases wrote no such column for a forager.
    return ("reward_per_step", "return") if "reward_per_step" in row else Game.measures


def by_tier(rows: Sequence[Row]) -> dict[str, list[Row]]:
    tiers: dict[str, list[Row]] = {}
    for row in rows:
        if row["termination"] != NEVER_PLAYED:
            tiers.setdefault(row["tier"], []).append(row)
    return tiers


def task_of(row: Row) -> str:
    """Repeats of one level are one task."""
    return row["task"].removesuffix(f"/{row['repeat']}") if "repeat" in row else row["task"]


def per_task(rows: Sequence[Row], names: Sequence[str]) -> dict[str, np.ndarray]:
    """{task: float[measures]}, with the mean of its rollouts if it has several."""
    values: dict[str, list[list[float]]] = {}
    readers = [measure(name).read for name in names]
    for row in rows:
        values.setdefault(task_of(row), []).append([read(row) for read in readers])
    return {task: np.add.reduce(each, dtype=float) / len(each) for task, each in values.items()}


def bounded(estimate: Estimate, name: str) -> Estimate:
    _, low, high, _ = measure(name)
    return Estimate(estimate.mean, *np.clip(estimate[1:], low, high).tolist())
