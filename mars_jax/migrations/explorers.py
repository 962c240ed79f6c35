"""Upgrading what an explorer has saved."""

import math
from typing import Any

from mars_jax.migrations.pickles.names import find


def upgrade_explorer(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had the visited cells of its first grid, a goal with no heading, and no ages."""
    if stored["version"] != 1:
        return stored
    occupancy = find("robots.occupancy")
    visited = []
    if stored["anchor"] is not None:
        frame = occupancy.Frame(*occupancy.numbers("anchor", stored["anchor"], "x, y, yaw, cell"))
        visited = [
            frame.point_of(occupancy.numbers("a cell", x, "x, y")) for x in stored["visited"]
        ]
    goal = None
    if stored["goal"] is not None:
        x, y = occupancy.numbers("the goal", stored["goal"], "x, y")
        from_x, from_y = visited[-1] if visited else (x, y)
        goal = (x, y), math.atan2(y - from_y, x - from_x), "move"
    return vars(find("robots.state:ExplorerState")()) | {
        "visited": visited,
        "given_up": stored["given_up"],
        "goal": goal,
        "decisions": stored["decisions"],
    }
