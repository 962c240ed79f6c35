"""Fitting a shipped agent to a game, or saying why it cannot play it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from mars_jax.agents._known import read_cells
from mars_jax.core.contract import BaseGame
from mars_jax.core.lidar import Lidar, ray_masks
from mars_jax.core.policy import Recurrent, Tailored, as_pytree
from mars_jax.core.rules import Game
from mars_jax.core.state import DIRECTIONS
from mars_jax.variants.rovers import HeadingGame, heading


def for_one_rover(build: Callable[[Any], Any], default: Any, steers: bool = True) -> Tailored:
    """An agent that reads the map. Unless it `steers`, it refuses a rover with a heading."""
    return Tailored(functools.partial(_built, build, steers), default, takes_size=True)


@functools.lru_cache(maxsize=128)
def _built(build: Callable[[Any], Any], steers: bool, game: BaseGame) -> Any:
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
    if isinstance(policy, Recurrent):
        return Recurrent(jax.tree_util.Partial(on_cells, as_pytree(policy.step)), policy.memory)
    return jax.tree_util.Partial(on_cells, as_pytree(policy))


def _on_cells(
    scale: int, policy: Callable, key: jax.Array, image: jax.Array, *memory: Any, **options: Any
) -> Any:
    return policy(key, read_cells(image, scale), *memory, **options)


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
