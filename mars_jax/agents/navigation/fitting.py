"""Fitting a shipped agent to a game, or saying why it cannot play it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from mars_jax.agents.navigation.known_map import read_cells
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Agent, Policy, bind
from mars_jax.core.rules import Game
from mars_jax.core.sensor import Lidar
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels.rays import ray_masks
from mars_jax.variants.rovers import HeadingGame, heading


def for_one_rover(build: Callable[[Any], Policy], default: Any, steers: bool = True) -> Agent:
    """An agent that reads one rover's map. Unless it `steers`, it refuses a heading."""
    return Agent(functools.partial(_build_checked, build, steers), default)


def bind_map_size(function: Callable, game: BaseGame, limits: Iterable[float] = ()) -> Policy:
    """Pass the unpadded height and width to `function(key, observation, size=)`, if that helps."""
    if isinstance(game, Game) and not game.view.aperture and not game.sensor.feels_edges:
        size = np.array(game.shape, np.int32)
        return Policy(
            Partial(_with_size, function), size, reads_size=True, size_limits=tuple(limits)
        )
    return bind(function, game)


def _with_size(function: Callable, key: jax.Array, observation: jax.Array, size: Any) -> tuple:
    return function(key, observation, size=size), size


def _build_checked(build: Callable[[Any], Policy], steers: bool, game: BaseGame) -> Policy:
    if game.action_shape:
        raise ValueError("this agent plays one rover; agents.each(agent) makes a team of it")
    if isinstance(game, HeadingGame):
        if not steers:
            raise ValueError(
                "this agent was trained without a field_of_view, and cannot turn; "
                "use frontier or utility, or train one"
            )
        check_sees_ahead(game.sensor, game.field_of_view)
    policy = build(game)
    if not isinstance(game, Game) or game.view.encoding != "image":
        return policy
    on_cells = functools.partial(_on_cells, game.view.scale(game.shape))
    return dataclasses.replace(policy, step=Partial(on_cells, policy.step))


def _on_cells(scale: int, step: Callable, key: jax.Array, image: jax.Array, memory: Any) -> Any:
    return step(key, read_cells(image, scale), memory)


def check_sees_ahead(sensor: Any, field_of_view: int | None) -> None:
    """A planner that stops at a frontier must be sure to see the cell beyond it."""
    if not isinstance(sensor, Lidar):
        return
    x, y = (sensor.reach + DIRECTIONS).T
    words = np.ascontiguousarray(ray_masks(sensor)[:, y, x].T, "<u4")
    through = np.unpackbits(words.view(np.uint8), 1, sensor.rays, "little")
    if not (through & heading.rays_in_view(sensor, field_of_view or 360)).any(1).all():
        raise ValueError(
            f"with lidar_channels={sensor.rays} and field_of_view={field_of_view}, a rover cannot "
            "always see the cell ahead of it, which this agent needs; use a multiple of 4 rays"
        )
