"""The JSON file in which an explorer's state is saved."""

import dataclasses
import json
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax.host import checks, files, reading
from mars_jax.migrations.explorers import upgrade_explorer
from mars_jax.robots.occupancy import Point, numbers
from mars_jax.robots.state import ExplorerState, Goal, Purpose

FORMAT = "mars-jax-explorer"
VERSION = 2


def save(state: ExplorerState, path: files.StrPath) -> None:
    stored = {"format": FORMAT, "version": VERSION} | dataclasses.asdict(state)
    with files.replacing(Path(path).expanduser()) as scratch:
        scratch.write_text(json.dumps(stored, default=np.ndarray.tolist))


def load(path: files.StrPath) -> ExplorerState:
    content = reading.read_bytes(Path(path).expanduser(), reading.MAX_TABLE_BYTES)
    try:
        stored = json.loads(content)
        checks.choice("format", stored["format"], [FORMAT])
        if checks.integer("version", stored["version"], 1, 2**31) <= VERSION:
            return state_of(stored)
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged or is not an explorer's state ({error})") from None
    raise ValueError(
        f"{path} has version {stored['version']}, but this mars-jax reads up to version "
        f"{VERSION}; upgrade it"
    )


def state_of(stored: dict[str, Any]) -> ExplorerState:
    """Check what a file of any version holds, and make the state."""
    stored = upgrade_explorer(stored)
    return ExplorerState(**{name: read(name, stored[name]) for name, read in _READERS.items()})


def _point(name: str, stored: Any) -> Point:
    return numbers(name, stored, "x, y")


def _points(name: str, stored: Any) -> np.ndarray:
    return np.reshape([_point(name, point) for point in stored], (-1, 2))


def _goal(name: str, stored: Any) -> Goal:
    point, heading, purpose = stored
    checks.choice(name, purpose, typing.get_args(Purpose))
    return Goal(_point(name, point), checks.number(name, heading), purpose)


def _count(name: str, stored: Any) -> int:
    return checks.integer(name, stored, 0, 2**32 - 1)


def _amount(name: str, stored: Any) -> float:
    return checks.number(name, stored, 0)


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "visited": _points,
    "close_looks": _points,
    "given_up": _points,
    "retries": _count,
    "mapped_m2": _amount,
    "goal": checks.optional(_goal),
    "reached": checks.optional(_goal),
    "decisions": _count,
    "digest": _count,
    "shown_at": checks.optional(_point),
    "still_at": checks.optional(_point),
    "still_s": _amount,
    "has_set_off": checks.boolean,
    "idle_s": _amount,
}
