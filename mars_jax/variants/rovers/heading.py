"""A rover that faces one way, sees only ahead, and spends a step to turn."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.contract import Info, jit_method
from mars_jax.core.params import EnvParams
from mars_jax.core.rules import Game, decode_action
from mars_jax.core.sensor import Fan, Lidar, Sensor
from mars_jax.core.state import Action, EnvState
from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.variants.rovers import view

FIRST_HEADING = Action.RIGHT

_DEGREES = np.array([270, 90, 180, 0])  # In the order of the actions.


def rays_in_view(sensor: Sensor, field_of_view: int) -> np.ndarray:
    """bool[4, rays]: for each heading, the rays within half the field of it."""
    if not isinstance(sensor, Lidar):
        raise ValueError("field_of_view needs the LIDAR of the MarsExplorer tiers and families")
    circle = 360 * sensor.rays  # Angles are multiplied by the number of rays, to stay whole.
    angles = (360 * np.arange(sensor.rays) - _DEGREES[:, None] * sensor.rays) % circle
    return 2 * np.minimum(angles, circle - angles) <= field_of_view * sensor.rays


def facing(sensor: Any, field_of_view: int | None, heading: Any) -> Sensor:
    """The part of the sensor that a rover with this heading uses, if it has one."""
    if field_of_view is None:
        return sensor
    return Fan(sensor, jnp.asarray(rays_in_view(sensor, field_of_view))[heading])


def steer(heading: jax.Array, action: jax.Array, direction: jax.Array) -> tuple[jax.Array, ...]:
    """-> the heading after an action, and its int32[2] direction, which is zero for a turn."""
    turns = direction.any() & (action != heading)
    return jnp.where(turns, jnp.int32(action), heading), direction * ~turns


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class HeadingState(EnvState):
    """`heading` is int32[...], the action that would drive ahead."""

    heading: Any = None


@dataclasses.dataclass(frozen=True)
class HeadingGame(Game):
    """`field_of_view` is in degrees."""

    field_of_view: int = 360

    @jit_method
    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> HeadingState:
        state = super().begin(obstacles, position, key)
        sensor = facing(self.sensor, self.field_of_view, FIRST_HEADING)
        seen = jnp.where(state.done, bitmap.EMPTY, sensor(obstacles, position, self.shape))
        fields = pytree.fields_of(state.replace(explored_bits=seen))
        return HeadingState(**fields, heading=jnp.int32(FIRST_HEADING))

    @jit_method
    def move(
        self, state: HeadingState, action: Any, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[EnvState, jax.Array, Info]:
        self.check_state(state)
        direction, valid = decode_action(action)
        heading, direction = steer(state.heading, action, direction)
        sensor = facing(self.sensor, self.field_of_view, heading)
        turned = state.replace(heading=jnp.where(state.done, state.heading, heading))
        sensor = sensor.with_dropout(key, params.ray_dropout)
        return self.drive(turned, direction, valid, sensor, params)

    @jit_method
    def observe(self, state: HeadingState) -> jax.Array:
        self.check_state(state)
        return view.observe(self.view, state, state.heading)

    @jit_method
    def action_mask(self, state: HeadingState) -> jax.Array:
        """bool[4]: a turn cannot crash."""
        return super().action_mask(state) | (np.arange(len(Action)) != state.heading)

    def check_state(self, state: Any) -> None:
        super().check_state(state)
        if not isinstance(state, HeadingState):
            raise ValueError("the state is of an environment without a field_of_view")
