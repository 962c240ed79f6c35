"""The moves that an episode took to reach some coverages, as columns and as measures."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mars_jax._host import checks

LIMIT = "step_limit"

_MOST = 16
_COLUMN = re.compile(r"moves_to_\d+(\.\d+)?")


def checked(milestones: Any, game: Any, goal: float) -> tuple[float, ...]:
    listed = milestones if isinstance(milestones, Iterable) else [milestones]
    shares = {round(checks.number("a milestone", share, 0, 1), 6) for share in listed}
    checks.integer("the number of milestones", len(shares), 0, _MOST)
    if shares and "coverage" not in game.measures:
        raise ValueError("milestones are shares of coverage, which this game does not measure")
    if shares and np.float32(max(shares)) > np.float32(goal):
        raise ValueError(
            f"episodes end at the goal of {float(goal):g}, before the milestone {max(shares):g}; "
            f"raise the goal with coverage_goal={max(shares):g}"
        )
    return tuple(sorted(shares))


def columns(milestones: Sequence[float], reached: Any, limit: int) -> dict[str, Any]:
    """None for one that was never reached."""
    found = {
        f"moves_to_{100 * share:g}": int(moves) if moves >= 0 else None
        for share, moves in zip(milestones, reached, strict=True)
    }
    return found | {LIMIT: limit} if found else {}


def columns_of(row: Mapping[str, Any]) -> list[str]:
    return [name for name in row if isinstance(name, str) and _COLUMN.fullmatch(name)]


def measures(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each milestone that all the rows have: the moves to it, and how often it was reached."""
    shared = [name for name in columns_of(rows[0]) if all(name in row for row in rows)]
    return [each for name in shared for each in (name, name.replace("moves_to", "reached"))]


def is_moves(name: str) -> bool:
    return bool(_COLUMN.fullmatch(name))


def is_rate(name: str) -> bool:
    return name.startswith("reached") and is_moves(name.replace("reached", "moves_to"))


def read(name: str, row: Mapping[str, Any]) -> float:
    """An episode that never got there counts at its step limit, so failing early gains nothing."""
    moves = row[name.replace("reached", "moves_to")]
    if is_rate(name):
        return moves is not None
    return row[LIMIT] if moves is None else moves
