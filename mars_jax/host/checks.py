"""Checks on users' values. Each returns the value in canonical form or raises `ValueError`."""

import difflib
import importlib
import math
import operator
import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any, NoReturn

_LARGEST_FLOAT32 = 3.4e38

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60
_brief.maxlevel = 2

_flags: dict[str, str] = {}


def use_flags(flags: Mapping[str, str]) -> None:
    """While a command runs, errors name these flags in place of Python's arguments."""
    _flags.clear()
    _flags.update(flags)


def named(name: str) -> str:
    """An argument as the user knows it: `cell_size`, or in a command `--cell-size`."""
    return _flags.get(name, name)


def argument(name: str, value: object = None) -> str:
    """How the user would pass it: `cell_size=2`, `--cell-size 2` or `--set coverage_goal=1`."""
    shown = "" if value is None else str(value)
    if name in _flags:
        return f"{_flags[name]} {shown}".strip()
    if "overrides" in _flags:
        return f"{_flags['overrides']} {name}={shown.replace(' ', '')}"
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={shown}"


def brief(value: object) -> str:
    """A value as an error message quotes it: short, and with control characters escaped."""
    return _brief.repr(value)[:100]


def printable(text: str) -> str:
    """Users' text for a terminal, with `?` for each control character."""
    return "".join(c if c.isprintable() else "?" for c in text)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    meant = _meant(str(value)[:100].strip().lower(), choices)
    hint = f"; the nearest is {meant!r}." if meant else "."
    listing = f" Choose from {', '.join(choices)}." if len(choices) <= 40 else ""
    flag = _flags.get(name.removeprefix("value of "))
    place = f" for {flag}" if flag else ""
    raise ValueError(f"unknown {name} {brief(value)}{place}{hint}{listing}")


def _meant(typed: str, choices: Collection[str]) -> str | None:
    """The one choice that differs by no more than a slip of the keyboard, if there is one."""

    def slips(choice: str) -> int:
        ours, theirs = (re.sub(r"-v\d+$|[\W_]", "", text) for text in (choice.lower(), typed))
        if [*map(int, re.findall(r"\d+", ours))] != [*map(int, re.findall(r"\d+", theirs))]:
            return 99  # Another number is another thing.
        blocks = difflib.SequenceMatcher(None, ours, theirs).get_matching_blocks()
        return max(len(ours), len(theirs)) - sum(block.size for block in blocks)

    near = [x for x in choices if slips(x) <= min(2, len(x) // 4)]
    best = [x for x in near if slips(x) == min(map(slips, near))]
    return best[0] if len(best) == 1 else None


def integer(name: str, value: Any, low: int, high: int) -> int:
    try:
        whole = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        whole = None
    if whole is None:
        raise ValueError(
            f"{named(name)} must be an integer from {low} to {high}, not {brief(value)}"
        )
    return _within(name, whole, low, high)


def number(
    name: str, value: Any, low: float = -_LARGEST_FLOAT32, high: float = _LARGEST_FLOAT32
) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise ValueError(f"{named(name)} must be a finite number, not {brief(value)}")
    return float(_within(name, value, low, high))


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {brief(value)}")
    return value


def pair(name: str, value: Any, low: int, high: int) -> tuple[int, int]:
    """Check two integers, of which a single one stands for both."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    values = value if isinstance(value, list | tuple) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{name} must be one integer or two, not {brief(value)}")
    return integer(name, values[0], low, high), integer(name, values[1], low, high)


def optional(check: Callable[..., Any]) -> Callable[..., Any]:
    """Make a check that also lets None pass."""
    return lambda name, value, *limits: None if value is None else check(name, value, *limits)


def extra(module: str, name: str) -> ModuleType:
    """Import an optional package, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is missing: install mars-jax's {name!r} extra "
            f'(in a clone, `uv run --extra {name} ...` or `pip install ".[{name}]"`)',
            name=error.name,
        ) from error


def refuse_unused(name: str, why: str) -> NoReturn:
    raise ValueError(f"{named(name)} has no effect, so leave it out: {why}")


def _within(name: str, value: Any, low: float, high: float) -> Any:
    if not low <= value <= high:
        nearest = low if value < low else high
        raise ValueError(
            f"{named(name)} must be from {low} to {high}, not {brief(value)}; "
            f"the nearest is {nearest}"
        )
    return value
