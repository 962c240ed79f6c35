"""An episode's row, and the measures that are read from it."""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mars_jax import tasks
from mars_jax.core.contract import BaseGame
from mars_jax.core.rules import Game
from mars_jax.core.state import Outcome, is_success
from mars_jax.host import checks
from mars_jax.tasks import setups
from mars_jax.tasks.routes import best_routes
from mars_jax.variants.config import MAP_KEYWORDS, ROVER_KEYWORDS

Item = TypeVar("Item")
Row = dict[str, Any]

CRASHES = ("collision", "out_of_bounds")
MILESTONE = re.compile(r"(?P<amount>moves|path_cells|path_m)_to_(?P<percent>\d+(\.\d+)?)")
STAND_INS = {"moves": "step_limit", "path_cells": "path_cells", "path_m": "path_m"}
"""For each amount, the column that counts for an episode which never reached a milestone."""

_MOST_MILESTONES = 16
_OPTIONAL_COLUMNS = ("collisions", "path_m", "area_m2", "mapped_m2", "fallback_moves")
_DEFINE_A_ROUTE = (
    *MAP_KEYWORDS,
    *ROVER_KEYWORDS,
    *("start", "lidar_range", "lidar_channels", "coverage_goal", "coverage_of"),
)


class Measure(NamedTuple):
    """How to read it from a row, the values that it can take, and how it is printed."""

    read: Callable[[Row], float]
    low: float = -math.inf
    high: float = math.inf
    style: str = ".3f"
    is_rate: bool = False
    less_is_better: bool = False


def make_row(
    labels: Mapping[str, Any], total: float, steps: int, coverage: float, outcome: int
) -> Row:
    """How an episode went, with the labels that name it."""
    return {
        "task": labels["task"],
        "tier": labels["tier"],
        # Further digits would only show float32's rounding of each reward.
        "return": round(total, 4 if abs(total) > 1 else 6),
        "steps": steps,
        "coverage": coverage,
        "termination": Outcome(outcome).name.lower(),
        **labels,
    }


def metre_columns(
    cell_metres: Sequence[float], driven: Sequence[float], explored: int, mapped: int | None
) -> Row:
    """A row's lengths and areas, from its map's `cell_metres`.

    Args:
        driven: the cells driven along x and along y.
        explored: the cells that were seen and count for coverage.
        mapped: the free cells that were seen, if the game has a map.
    """
    columns = {"path_m": metres_driven(cell_metres, driven)}
    for name, cells in {"area_m2": explored, "mapped_m2": mapped}.items():
        if cells is not None:
            columns[name] = float(square_metres(cell_metres, cells))
    return columns


def counted_columns(counted: int, floor: int) -> Row:
    """The share of the floor that counts for coverage, unless that is all of it."""
    return {"counted_share": round(counted / floor, 6)} if counted < floor else {}


def metres_driven(cell_metres: Sequence[float], driven: Sequence[float]) -> float:
    return round(float(np.dot(driven, move_metres(cell_metres))), 6)


def square_metres(cell_metres: Sequence[float], cells: Any) -> np.ndarray:
    return np.round(np.float64(cells) * cell_metres[0] * cell_metres[1], 6)


def move_metres(cell_metres: Sequence[float]) -> tuple[float, float]:
    """The length of a move along x, and of one along y."""
    height, width, *skew = cell_metres
    return width, math.hypot(height, *skew)


def _crashed(row: Row) -> bool:
    return row["termination"] in CRASHES or row.get("collisions", 0) > 0


def _has_best_route(row: Row) -> bool:
    """Whether it is of a task, with the map, the sensor and the goal that the task has."""
    if row["task"] not in best_routes() or row.keys() & {"changed", "spec"}:
        return False
    if "format" not in row:
        return True
    own = _rules_of_tier(tasks.get_task(row["task"]).tier)
    played = {name: row["rules"].get(name) for name in _DEFINE_A_ROUTE}
    return setups.without_noise(played) == {name: own.get(name) for name in _DEFINE_A_ROUTE}


@functools.cache
def _rules_of_tier(tier: str) -> setups.Rules:
    return setups.rules_of(tasks.CONFIGS[tier], setups.Source.TASK)


def _efficiency(row: Row) -> float:
    return is_success(row["termination"]) * len(best_routes()[row["task"]]) / max(1, row["steps"])


def _amount_to(column: str, amount: str, row: Row) -> float:
    return row[STAND_INS[amount]] if row[column] is None else row[column]


_MEASURES = {
    "success": Measure(lambda row: is_success(row["termination"]), 0, 1, ".1%", is_rate=True),
    "moves": Measure(lambda row: row["steps"], 0, style=".1f", less_is_better=True),
    "coverage": Measure(lambda row: row["coverage"], 0, 1, ".1%"),
    "return": Measure(lambda row: row["return"], style=".1f"),
    "crash": Measure(_crashed, 0, 1, ".1%", is_rate=True, less_is_better=True),
    "collisions": Measure(lambda row: row["collisions"], 0, style=".1f", less_is_better=True),
    "fallback_moves": Measure(
        lambda row: row["fallback_moves"], 0, style=".1f", less_is_better=True
    ),
    "reward_per_step": Measure(lambda row: row["reward_per_step"]),
    "efficiency": Measure(_efficiency, 0, style=".1%"),
    "path_cells": Measure(lambda row: row["path_cells"], 0, style=".1f", less_is_better=True),
    "path_m": Measure(lambda row: row["path_m"], 0, style=".1f", less_is_better=True),
    "area_m2": Measure(lambda row: row["area_m2"], 0, style=".1f"),
    "mapped_m2": Measure(lambda row: row["mapped_m2"], 0, style=".1f"),
}


def measure(name: str) -> Measure:
    """One of ours, a milestone's, or else a game's own, which is a column."""
    if milestone := MILESTONE.fullmatch(name):
        amount = milestone["amount"]
        return _MEASURES[amount]._replace(read=functools.partial(_amount_to, name, amount))
    if MILESTONE.fullmatch(column := name.replace("reached", "moves_to")):
        return _MEASURES["success"]._replace(read=lambda row: row[column] is not None)
    own = Measure(operator.itemgetter(name), less_is_better=name in ("overlap", "imbalance"))
    return _MEASURES.get(name, own)


def own_measures(names: Iterable[str]) -> list[str]:
    """Those that a game gives in its `info`."""
    return [name for name in names if name not in (*Game.measures, "reward_per_step")]


def measures_of(rows: Sequence[Row]) -> list[str]:
    """Those that all the rows have. Only tasks under their own rules have an efficiency."""
    usual = " ".join(Game.measures)
    first, *others = (x.split() for x in dict.fromkeys(row.get("measures", usual) for row in rows))
    names = [name for name in first if all(name in other for other in others)]
    names += [name for name in _OPTIONAL_COLUMNS if all(name in row for row in rows)]
    for percent in milestones_in(rows[0]):
        columns = (f"{amount}_to_{percent}" for amount in ("path_m", "path_cells", "moves"))
        if shared := [column for column in columns if all(column in row for row in rows)]:
            names += [*shared, f"reached_{percent}"]
    if all(map(_has_best_route, rows)):
        names.append("efficiency")
    return names


def milestones_in(names: Iterable[str]) -> list[str]:
    """The percentages that some columns or measures name, such as "90" for `moves_to_90`."""
    found = filter(None, map(MILESTONE.fullmatch, names))
    return [milestone["percent"] for milestone in found if milestone["amount"] == "moves"]


def milestone_notes(names: Iterable[str]) -> list[str]:
    """How episodes that fell short are counted, in any milestones among these measures."""
    amounts = {found["amount"] for found in map(MILESTONE.fullmatch, names) if found}
    notes = []
    if "moves" in amounts:
        notes.append("An episode that never reaches a milestone counts at its step limit.")
    if amounts - {"moves"}:
        notes.append("In lengths, an episode short of a milestone counts with its whole path.")
    return notes


def check_milestones(milestones: Any, game: BaseGame, goal: float) -> tuple[float, ...]:
    listed = milestones if isinstance(milestones, Iterable) else [milestones]
    shares = {round(checks.number("milestones", share, 0, 1), 6) for share in listed}
    checks.integer("the number of milestones", len(shares), 0, _MOST_MILESTONES)
    if shares and "coverage" not in game.measures:
        raise ValueError("milestones are shares of coverage, which this game does not measure")
    if shares and np.float32(max(shares)) > np.float32(goal):
        raise ValueError(
            f"episodes end at the goal of {float(goal):g}, before the milestone {max(shares):g}; "
            f"raise the goal with {checks.argument('coverage_goal', max(shares))}"
        )
    return tuple(sorted(shares))


def task_of(row: Row) -> str:
    """Repeats of one level are one task."""
    return row["task"].removesuffix(f"/{row['repeat']}") if "repeat" in row else row["task"]


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    """The rows by their value in a column, or under None if they have none."""
    return indexed(rows, lambda row: row.get(column))


def indexed(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    index: dict[Any, list[Item]] = {}
    for item in items:
        index.setdefault(key(item), []).append(item)
    return index
