"""An episode's row, and the measures that are read from it."""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mars_jax.core.contract import BaseGame
from mars_jax.core.rules import Game
from mars_jax.core.state import Outcome, is_success
from mars_jax.host import checks
from mars_jax.tasks.routes import best_routes

Row = dict[str, Any]

CRASHES = ("collision", "out_of_bounds")
MILESTONE = re.compile(r"moves_to_\d+(\.\d+)?")

_MOST_MILESTONES = 16


class Measure(NamedTuple):
    """How to read it from a row, the values that it can take, and how it is printed."""

    read: Callable[[Row], float]
    low: float = -math.inf
    high: float = math.inf
    style: str = ".3f"
    is_rate: bool = False
    less_is_better: bool = False


def make_row(task: str, total: float, steps: int, coverage: float, outcome: int) -> Row:
    """The columns that every row has. The caller fills in `tier`."""
    return {
        "task": task,
        "tier": None,
        # Further digits would only show float32's rounding of each reward.
        "return": round(total, 4 if abs(total) > 1 else 6),
        "steps": steps,
        "coverage": coverage,
        "termination": Outcome(outcome).name.lower(),
    }


def _efficiency(row: Row) -> float:
    return is_success(row["termination"]) * len(best_routes()[row["task"]]) / max(1, row["steps"])


def _moves_to(column: str, row: Row) -> float:
    """An episode that never got there counts at its step limit, so failing early gains nothing."""
    return row["step_limit"] if row[column] is None else row[column]


_MEASURES = {
    "success": Measure(lambda row: is_success(row["termination"]), 0, 1, ".1%", is_rate=True),
    "moves": Measure(lambda row: row["steps"], 0, style=".1f", less_is_better=True),
    "coverage": Measure(lambda row: row["coverage"], 0, 1, ".1%"),
    "return": Measure(lambda row: row["return"], style=".1f"),
    "crash": Measure(
        lambda row: row["termination"] in CRASHES, 0, 1, ".1%", True, less_is_better=True
    ),
    "reward_per_step": Measure(lambda row: row["reward_per_step"]),
    "efficiency": Measure(_efficiency, 0, style=".1%"),
    "path_m": Measure(lambda row: row["path_m"], 0, style=".1f", less_is_better=True),
    "area_m2": Measure(lambda row: row["area_m2"], 0, style=".1f"),
}


def measure(name: str) -> Measure:
    """One of ours, a milestone's, or else a game's own, which is a column."""
    if MILESTONE.fullmatch(name):
        return _MEASURES["moves"]._replace(read=functools.partial(_moves_to, name))
    if MILESTONE.fullmatch(column := name.replace("reached", "moves_to")):
        return _MEASURES["success"]._replace(read=lambda row: row[column] is not None)
    own = Measure(operator.itemgetter(name), less_is_better=name in ("overlap", "imbalance"))
    return _MEASURES.get(name, own)


def own_measures(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in _MEASURES]


def measures_of(rows: Sequence[Row]) -> list[str]:
    """Those that all the rows have. Only tasks under their own rules have an efficiency."""
    usual = " ".join(Game.measures)
    first, *others = (x.split() for x in dict.fromkeys(row.get("measures", usual) for row in rows))
    names = [name for name in first if all(name in other for other in others)]
    names += [name for name in ("path_m", "area_m2") if all(name in row for row in rows)]
    for column in filter(MILESTONE.fullmatch, rows[0]):
        if all(column in row for row in rows):
            names += [column, column.replace("moves_to", "reached")]
    if all(row["task"] in best_routes() and not row.keys() & {"changed", "spec"} for row in rows):
        names.append("efficiency")
    return names


def check_milestones(milestones: Any, game: BaseGame, goal: float) -> tuple[float, ...]:
    listed = milestones if isinstance(milestones, Iterable) else [milestones]
    shares = {round(checks.number("a milestone", share, 0, 1), 6) for share in listed}
    checks.integer("the number of milestones", len(shares), 0, _MOST_MILESTONES)
    if shares and "coverage" not in game.measures:
        raise ValueError("milestones are shares of coverage, which this game does not measure")
    if shares and np.float32(max(shares)) > np.float32(goal):
        raise ValueError(
            f"episodes end at the goal of {float(goal):g}, before the milestone {max(shares):g}; "
            f"raise the goal with coverage_goal={max(shares):g}"
        )
    return tuple(sorted(shares))


def milestone_columns(reached: Mapping[float, Any], limit: int) -> Row:
    """The moves to each share of coverage, or None for one that was never reached."""
    found = {f"moves_to_{100 * x:g}": int(at) if at >= 0 else None for x, at in reached.items()}
    return found | {"step_limit": limit} if found else {}


def task_of(row: Row) -> str:
    """Repeats of one level are one task."""
    return row["task"].removesuffix(f"/{row['repeat']}") if "repeat" in row else row["task"]


def with_level(row: Row) -> Row:
    """A task, or an episode on fresh terrain, is a level of its own."""
    return row if "level" in row else row | {"level": task_of(row)}


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    """The rows by their value in a column, or under None if they have none."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.get(column), []).append(row)
    return groups


class Scores(NamedTuple):
    """For each measure, float[runs, tasks]. `left_out` counts the tasks that some run lacks."""

    values: dict[str, np.ndarray]
    tasks: int
    left_out: int


def scores_of(runs: Sequence[Sequence[Row]]) -> Scores:
    """Line up several runs by task. A task that a run played more than once gets its mean."""
    rows = [row for run in runs for row in run]
    names = measures_of(rows)
    unit: Callable[[Row], str] = task_of
    if len(set(map(task_of, rows))) == 1:  # With one level, its repeats are all that can vary.
        unit = operator.itemgetter("task")
    by_task: list[dict[str, list[Row]]] = [{} for _ in runs]
    for run, found in zip(runs, by_task, strict=True):
        for row in run:
            found.setdefault(unit(row), []).append(row)
    shared = [task for task in by_task[0] if all(task in run for run in by_task)]

    def means(read: Callable[[Row], float]) -> np.ndarray:
        return np.array([[sum(map(read, run[x])) / len(run[x]) for x in shared] for run in by_task])

    values = {name: means(measure(name).read) for name in names}
    return Scores(values, len(shared), len(set().union(*by_task)) - len(shared))
