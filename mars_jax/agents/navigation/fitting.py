"""Fitting a shipped agent to a game, or saying why it cannot play it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from mars_jax.core.observations import View
from mars_jax.core.policy import Agent, Policy, SizedPolicy, without_memory
from mars_jax.core.rules import Game
from mars_jax.core.sensor import Lidar
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels.rays import ray_masks
from mars_jax.variants.rovers import HeadingGame, steering


def for_one_rover(build: Callable[[Any], Policy], default: Any, steers: bool = True) -> Agent:
    """An agent that reads one rover's map. Unless it `steers`, it refuses a heading.

    Args:
        build: game -> a policy that reads uint8[h, w] cells, whatever the game's encoding is.
        default: (key, observation) -> action, for a direct call.
    """
    return Agent(functools.partial(_build_checked, build, steers), default)


def bind_map_size(function: Callable, game: Game, limits: Iterable[float] = ()) -> Policy:
    """Pass the unpadded height and width to `function(key, cells, size=)`, if that helps."""
    if game.view.aperture or game.sensor.feels_edges:
        return without_memory(function)
    size = np.array(game.shape, np.int32)
    return SizedPolicy(Partial(_with_size, function), size, size_limits=tuple(limits))


def _with_size(function: Callable, key: jax.Array, cells: jax.Array, size: Any) -> tuple:
    return function(key, cells, size=size), size


def _build_checked(build: Callable[[Any], Policy], steers: bool, game: Game) -> Policy:
    if isinstance(game, HeadingGame):
        if not steers:
            raise ValueError(
                "this agent was trained without a field_of_view, and cannot turn; "
                "use frontier or utility, or train one"
            )
        check_sees_ahead(game.sensor, game.field_of_view)
    policy = build(game)
    decoding = functools.partial(_decoding, game.view, game.view.scale(game.shape))
    return dataclasses.replace(policy, step=Partial(decoding, policy.step))


def _decoding(
    view: View, scale: int, step: Callable, key: jax.Array, observation: jax.Array, memory: Any
) -> Any:
    return step(key, view.decode(observation, scale), memory)


def check_sees_ahead(sensor: Any, field_of_view: int | None) -> None:
    """A planner that stops at a frontier must be sure to see the cell beyond it."""
    if not isinstance(sensor, Lidar):
        return
    x, y = (sensor.reach + DIRECTIONS).T
    words = np.ascontiguousarray(ray_masks(sensor)[:, y, x].T, "<u4")
    through = np.unpackbits(words.view(np.uint8), 1, sensor.rays, "little")
    if not (through & steering.rays_in_view(sensor, field_of_view or 360)).any(1).all():
        raise ValueError(
            f"with lidar_channels={sensor.rays} and field_of_view={field_of_view}, a rover cannot "
            "always see the cell ahead of it, which this agent needs; use a multiple of 4 rays"
        )
