"""A rover that faces one way, sees only ahead, and spends a step to turn."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax.core.contract import Info, jit_method
from mars_jax.core.params import EnvParams
from mars_jax.core.rules import Game, decode_action
from mars_jax.core.state import EnvState
from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.variants.rovers import steering, view


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class HeadingState(EnvState):
    """The state of a rover with an int32[...] `heading`, the action that would drive ahead."""

    heading: Any = None


@dataclasses.dataclass(frozen=True)
class HeadingGame(Game):
    """The game of one rover with a `field_of_view`, in degrees."""

    field_of_view: int = 360

    @jit_method
    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> HeadingState:
        state = super().begin(obstacles, position, key)
        heading = steering.first_headings(self.field_of_view)
        sensor = steering.facing(self.sensor, self.field_of_view, heading)
        seen = jnp.where(state.done, bitmap.EMPTY, sensor(obstacles, position, self.shape))
        fields = pytree.fields_of(state.replace(explored_bits=seen))
        return HeadingState(**fields, heading=heading)

    @jit_method
    def move(
        self, state: HeadingState, action: Any, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[EnvState, jax.Array, Info]:
        self.check_state(state)
        direction, valid = decode_action(action)
        heading, direction = steering.steer(state.heading, action, direction)
        sensor = steering.facing(self.sensor, self.field_of_view, heading)
        turned = state.replace(heading=jnp.where(state.done, state.heading, heading))
        sensor = sensor.with_dropout(key, params.ray_dropout)
        return self.drive(turned, direction, valid, sensor, params)

    @jit_method
    def observe(self, state: HeadingState) -> jax.Array:
        self.check_state(state)
        return view.observe(self.view, state, state.heading)

    @jit_method
    def action_mask(self, state: HeadingState) -> jax.Array:
        return steering.with_turns(super().action_mask(state), state.heading)

    def check_state(self, state: Any) -> None:
        super().check_state(state)
        if not isinstance(state, HeadingState):
            raise ValueError("the state is of an environment without a field_of_view")
