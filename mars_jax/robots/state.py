"""What an explorer remembers, in the map's frame, and the file that it is saved in."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax.host import checks, files, reading
from mars_jax.robots.occupancy import Frame, numbers

FORMAT = "mars-jax-explorer"
VERSION = 1

Point = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class ExplorerState:
    """What an explorer remembers. None of it depends on a grid's size or origin, which may change.

    Attributes:
        anchor: the frame of the first grid. Tiles stay lined up with it.
        visited: int[n, 2], the distinct cells of that frame on which the robot has been.
        given_up: the goals that are ruled out.
        goal: where the robot is going.
        decisions: how many goals have been chosen.
    """

    anchor: Frame | None = None
    visited: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 2), np.int64))
    given_up: tuple[Point, ...] = ()
    goal: Point | None = None
    decisions: int = 0

    def at(self, position: Point, frame: Frame) -> "ExplorerState":
        """Note that the robot is now at this position, on a grid with this frame."""
        anchor = self.anchor or frame
        cell = anchor.cell_of(position)
        is_new = not (self.visited == cell).all(1).any()
        visited = np.vstack([self.visited, cell]) if is_new else self.visited
        return dataclasses.replace(self, anchor=anchor, visited=visited)

    def save(self, path: files.StrPath) -> None:
        stored = dataclasses.asdict(self) | {"visited": self.visited.tolist()}
        with files.replacing(Path(path).expanduser()) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT, "version": VERSION} | stored))

    @classmethod
    def load(cls, path: files.StrPath) -> "ExplorerState":
        content = reading.read_bytes(Path(path).expanduser(), reading.MAX_TABLE_BYTES)
        try:
            stored = json.loads(content)
            checks.choice("format", stored["format"], [FORMAT])
            if stored["version"] == VERSION:
                return cls._of(stored)
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"{path} is damaged or is not an explorer's state ({error})") from None
        raise ValueError(
            f"{path} has version {checks.brief(stored['version'])}, but this mars-jax reads "
            f"version {VERSION}; upgrade it"
        )

    @classmethod
    def _of(cls, stored: dict[str, Any]) -> "ExplorerState":
        anchor = stored["anchor"] and Frame(*numbers("anchor", stored["anchor"], "x, y, yaw, cell"))
        return cls(
            anchor=anchor,
            visited=np.array(stored["visited"], np.int64).reshape(-1, 2),
            given_up=tuple(numbers("a goal", goal, "x, y") for goal in stored["given_up"]),
            goal=stored["goal"] and numbers("the goal", stored["goal"], "x, y"),
            decisions=checks.integer("decisions", stored["decisions"], 0, 2**32 - 1),
        )
