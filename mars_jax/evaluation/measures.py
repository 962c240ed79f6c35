"""An episode's row, and the measures that are read from it."""

import functools
import operator
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from mars_jax import tasks
from mars_jax.core.contract import BaseGame
from mars_jax.core.measures import Measure
from mars_jax.core.rules import Game
from mars_jax.core.state import Outcome, is_success
from mars_jax.host import checks
from mars_jax.tasks import setups
from mars_jax.tasks.routes import best_routes
from mars_jax.variants.config import MAP_KEYWORDS, ROVER_KEYWORDS
from mars_jax.variants.ids import MEASURES

Item = TypeVar("Item")
Row = dict[str, Any]

CRASHES = ("collision", "out_of_bounds")
RANKING = [name for name, declared in MEASURES.items() if declared.ranks]
PATHS = [name for name, declared in MEASURES.items() if declared.is_path]
"""The measures in which games give the length driven, in cells."""

(LONGEST_PATH,) = (name for name in PATHS if MEASURES[name].is_longest)
"""That of the rover which has driven furthest. It ranks a team, whose other path is their sum."""

LENGTHS = [column for path in PATHS for column in (path.replace("_cells", "_m"), path)]
"""The columns that may hold the length driven, with the most telling first."""

STAND_INS = {name: name for name in LENGTHS} | {"moves": "step_limit"}
"""The column that counts for an episode which never reached a milestone, for each amount."""

MILESTONE = re.compile(rf"(?P<amount>{'|'.join(STAND_INS)})_to_(?P<percent>\d+(\.\d+)?)")

_DERIVED = {name: declared.of_row for name, declared in MEASURES.items() if declared.of_row}
_MOST_MILESTONES = 16
_OPTIONAL_COLUMNS = (
    "collisions",
    "longest_path_m",
    "path_m",
    "area_m2",
    "mapped_m2",
    "fallback_moves",
)
_DEFINE_A_ROUTE = (
    *MAP_KEYWORDS,
    *ROVER_KEYWORDS,
    *("start", "lidar_range", "lidar_channels", "coverage_goal", "coverage_of"),
)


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
    game: BaseGame,
    cell_metres: Sequence[float],
    driven: Sequence[float],
    explored: int,
    mapped: int | None,
) -> Row:
    """A row's lengths and areas, from its map's `cell_metres`.

    Args:
        driven: the sum of `game.driven` over the episode.
        explored: the cells that were seen and count for coverage.
        mapped: the free cells that were seen, if the game has a map.
    """
    columns = {"path_m": metres_driven(game, cell_metres, driven)}
    for name, cells in {"area_m2": explored, "mapped_m2": mapped}.items():
        if cells is not None:
            columns[name] = float(square_metres(cell_metres, cells))
    return columns


def longest_path_columns(cell_metres: Sequence[float], of_game: Mapping[str, Any]) -> Row:
    """A team's longest path in metres, if a game's own measures have it in cells."""
    if LONGEST_PATH not in of_game:
        return {}
    return {"longest_path_m": round(float(of_game[LONGEST_PATH]) * cell_metres[1], 6)}


def counted_columns(counted: int, floor: int) -> Row:
    """The share of the floor that counts for coverage, unless that is all of it."""
    return {"counted_share": round(counted / floor, 6)} if counted < floor else {}


def metres_driven(game: BaseGame, cell_metres: Sequence[float], driven: Sequence[float]) -> float:
    return round(float(np.dot(driven, game.move_metres(cell_metres))), 6)


def square_metres(cell_metres: Sequence[float], cells: Any) -> np.ndarray:
    return np.round(np.float64(cells) * cell_metres[0] * cell_metres[1], 6)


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


def _won(row: Row) -> bool:
    return is_success(row["termination"])


_RATE = Measure(0, 1, ".1%", is_rate=True)
_COST = Measure(0, style=".1f", less_is_better=True)
_COMMON = {
    "success": _RATE._replace(of_row=_won),
    "moves": _COST._replace(of_row=operator.itemgetter("steps")),
    "coverage": Measure(0, 1, ".1%"),
    "return": Measure(style=".1f"),
    "crash": _RATE._replace(less_is_better=True, of_row=_crashed),
    "collisions": _COST,
    "fallback_moves": _COST,
    "efficiency": Measure(0, style=".1%", of_row=_efficiency),
    "longest_path_m": _COST,
    "path_m": _COST,
    "area_m2": Measure(0, style=".1f"),
    "mapped_m2": Measure(0, style=".1f"),
}


def measure(name: str) -> Measure:
    """Look up a measure: a common one, a milestone's, or else a game's own."""
    if milestone := MILESTONE.fullmatch(name):
        amount = milestone["amount"]
        return measure(amount)._replace(of_row=functools.partial(_amount_to, name, amount))
    if MILESTONE.fullmatch(column := name.replace("reached", "moves_to")):
        return _RATE._replace(of_row=lambda row: row[column] is not None)
    return _COMMON.get(name) or MEASURES.get(name) or Measure()


def reader_of(name: str) -> Callable[[Row], float]:
    """The function that reads a measure from a row. A game's own is always a column."""
    column = operator.itemgetter(name)
    return column if name in MEASURES else measure(name).of_row or column


def own_measures(names: Iterable[str]) -> list[str]:
    """Pick from a game's measures those that it gives in its `info`."""
    return [name for name in names if name not in (*Game.measures, *_DERIVED)]


def derived_columns(row: Row, names: Iterable[str]) -> Row:
    """The columns for those of a game's measures that follow from the rest of a row."""
    return {name: _DERIVED[name](row) for name in names if name in _DERIVED}


def path_among(names: Container[str]) -> str | None:
    """The most telling of some measures or columns that are lengths driven in cells, if any is."""
    return next((path for path in PATHS if path in names), None)


def measures_of(rows: Sequence[Row]) -> list[str]:
    """List the measures that all the rows have.

    Only tasks under their own rules have an efficiency.
    """
    usual = " ".join(Game.measures)
    first, *others = (x.split() for x in dict.fromkeys(row.get("measures", usual) for row in rows))
    names = [name for name in first if all(name in other for other in others)]
    names += [name for name in _OPTIONAL_COLUMNS if all(name in row for row in rows)]
    for percent in milestones_in(rows[0]):
        columns = (f"{amount}_to_{percent}" for amount in STAND_INS)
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
    """Name a row's task. Repeats of one level are one task."""
    return row["task"].removesuffix(f"/{row['repeat']}") if "repeat" in row else row["task"]


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    """The rows by their value in a column, or under None if they have none."""
    return indexed(rows, lambda row: row.get(column))


def indexed(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    index: dict[Any, list[Item]] = {}
    for item in items:
        index.setdefault(key(item), []).append(item)
    return index
