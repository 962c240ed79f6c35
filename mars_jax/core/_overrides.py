"""Keeps overrides working that were written when a game's methods took fewer arguments."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

_GROWN = ("begin", "move", "reset", "restart_if_done")


def adapt(cls: type, base: type) -> None:
    for name in vars(cls).keys() & set(_GROWN):
        method = vars(cls)[name]
        count = _arguments(method)
        if count < _arguments(vars(base)[name]):
            setattr(cls, name, _taking_only(count, method))


def _arguments(method: Callable) -> float:
    kinds = [parameter.kind for parameter in inspect.signature(method).parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return float("inf")
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def _taking_only(count: float, method: Callable) -> Callable:
    @functools.wraps(method)
    def with_fewer(*arguments: Any, **keywords: Any) -> Any:
        return method(*arguments[: int(count)], **keywords)

    return with_fewer
