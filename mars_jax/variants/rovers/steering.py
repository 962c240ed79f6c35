"""The rules of a heading on the grid, for a lone rover and for a team alike.

There a heading is the action that would drive ahead. It is None without a field of view.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.sensor import Fan, Lidar, Sensor
from mars_jax.core.state import Action
from mars_jax.mapping.poses import in_view

_DEGREES = np.array([270, 90, 180, 0])  # In the order of the actions.


def first_headings(field_of_view: int | None, rovers: tuple[int, ...] = ()) -> Any:
    """The int32[*rovers] headings at the start, when all face right."""
    return None if field_of_view is None else jnp.full(rovers, Action.RIGHT, jnp.int32)


def steer(headings: Any, actions: Any, directions: jax.Array) -> tuple[Any, jax.Array]:
    """Give the headings after some actions, and their int32[..., 2] directions, zero for a turn."""
    if headings is None:
        return None, directions
    turns = directions.any(-1) & (actions != headings)
    return jnp.where(turns, jnp.int32(actions), headings), directions * ~turns[..., None]


def with_turns(safe: jax.Array, headings: Any) -> jax.Array:
    """Add the turns, which cannot crash, to bool[..., 4] safe actions."""
    return safe if headings is None else safe | (np.arange(len(Action)) != headings[..., None])


def facing(sensor: Any, field_of_view: int | None, heading: Any) -> Sensor:
    """The part of the sensor that a rover with this heading uses."""
    if field_of_view is None:
        return sensor
    return Fan(sensor, jnp.asarray(rays_in_view(sensor, field_of_view))[heading])


def rays_in_view(sensor: Sensor, field_of_view: int) -> np.ndarray:
    """For each heading, the rays within half the field of it (bool[4, rays])."""
    if not isinstance(sensor, Lidar):
        raise ValueError("field_of_view needs the LIDAR of the MarsExplorer tiers and families")
    rays = sensor.rays  # Angles are multiplied by this, to stay whole.
    bearings = 360 * np.arange(rays)
    return in_view(bearings, rays * _DEGREES[:, None], rays * field_of_view, circle=rays * 360)
