"""Checks on users' values. Each returns the value in canonical form or raises `ValueError`."""

import difflib
import importlib
import math
import operator
import reprlib
import warnings
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

_LARGEST_FLOAT32 = 3.4e38

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60
_brief.maxlevel = 2


def brief(value: object) -> str:
    """A value as an error message quotes it: short, and with control characters escaped."""
    return _brief.repr(value)[:100]


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    by_lower_case = {option.lower(): option for option in choices}
    (nearest,) = difflib.get_close_matches(str(value)[:100].lower(), by_lower_case, 1, 0)
    listing = f" Choose from {', '.join(choices)}." if len(choices) <= 12 else ""
    raise ValueError(
        f"unknown {name} {brief(value)}; the nearest is {by_lower_case[nearest]!r}.{listing}"
    )


def integer(name: str, value: Any, low: int, high: int) -> int:
    try:
        whole = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        whole = None
    if whole is None:
        raise ValueError(f"{name} must be an integer from {low} to {high}, not {brief(value)}")
    return _within(name, whole, low, high)


def number(
    name: str, value: Any, low: float = -_LARGEST_FLOAT32, high: float = _LARGEST_FLOAT32
) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise ValueError(f"{name} must be a finite number, not {brief(value)}")
    return float(_within(name, value, low, high))


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {brief(value)}")
    return value


def pair(name: str, value: Any, low: int, high: int) -> tuple[int, int]:
    """Two integers; a single one stands for both."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    values = value if isinstance(value, list | tuple) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{name} must be one integer or two, not {brief(value)}")
    return integer(name, values[0], low, high), integer(name, values[1], low, high)


def optional(check: Callable[..., Any]) -> Callable[..., Any]:
    """The same check, but None passes."""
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


def warn_unused(name: str, why: str) -> None:
    """An option that was always accepted cannot be refused now, so it warns."""
    warnings.warn(f"{name} has no effect: {why}", stacklevel=3)


def _within(name: str, value: Any, low: float, high: float) -> Any:
    if not low <= value <= high:
        nearest = low if value < low else high
        raise ValueError(
            f"{name} must be from {low} to {high}, not {brief(value)}; the nearest is {nearest}"
        )
    return value
