"""The shapes and ranges of observations, whether they are one array or a pytree of them."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from flax import serialization


@dataclasses.dataclass(frozen=True)
class Box:
    """The bounds, the shape and the type of one array of an observation."""

    low: float
    high: float
    shape: tuple[int, ...]
    dtype: type


def as_boxes(declared: Any) -> Any:
    """Turn the short form of one array's space into a `Box`. A pytree of those stays as it is."""
    is_short = type(declared) is tuple and not isinstance(declared[0], Box)
    return Box(0, *declared) if is_short else declared


def as_space(declared: Any, box: Callable[..., Any], group: Callable[[dict], Any]) -> Any:
    """Convert what a game's `observation_space` returns to another library's space.

    Args:
        box: that library's class for one array. It takes the fields of `Box`.
        group: its class for spaces by name.
    """
    declared = as_boxes(declared)
    if isinstance(declared, Box):
        return box(declared.low, declared.high, declared.shape, declared.dtype)
    return group({name: as_space(part, box, group) for name, part in by_name(declared).items()})


def arrays_of(observation: Any) -> list[Any]:
    """The arrays that make up a flat observation, in the order of its pytree.

    A named tuple gives only its fields, so that a `Graph` leaves out its map.
    """
    arrays = []
    for part in jax.tree.leaves(observation, is_leaf=lambda node: isinstance(node, tuple)):
        arrays += arrays_of(list(part)) if isinstance(part, tuple) else [part]
    return arrays


def by_name(observation: Any) -> Any:
    """A pytree as nested dicts. An array stays as it is."""
    return serialization.to_state_dict(observation)
