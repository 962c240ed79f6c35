"""How a game describes a measure of its own, so that reports can treat it without knowing it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Measure(NamedTuple):
    """A number that is reported for each episode.

    Attributes:
        low, high: the values that it can take.
        style: its format in a table.
        is_rate: it is 0 or 1 in each episode.
        ranks: it ranks the game's agents, so a table shows it by default.
        is_path: it is the length driven so far, in cells. Milestones and curves then follow it.
        is_longest: that path is the longest of a team's. Rows also have it in metres.
        of_row: works it out from a row's other columns. Without this, the last `info` has it.
    """

    low: float = -math.inf
    high: float = math.inf
    style: str = ".3f"
    is_rate: bool = False
    less_is_better: bool = False
    ranks: bool = False
    is_path: bool = False
    is_longest: bool = False
    of_row: Callable[[dict[str, Any]], float] | None = None
