"""Adding a scan to what a state has explored. Of a large map, only a window is touched."""

from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core import _pytree, bitmap
from mars_jax.core.bitmap import EMPTY, WORD, Shape
from mars_jax.core.sensor import Sensor

if TYPE_CHECKING:
    from mars_jax.core.state import EnvState

State = TypeVar("State", bound="EnvState")

_WORDS_WORTH_A_WINDOW = 256


def is_large(shape: Shape) -> bool:
    return shape[0] * bitmap.words(shape[1]) > _WORDS_WORTH_A_WINDOW


def uncover(state: State, sensor: Sensor, place: jax.Array, fires: jax.Array) -> State:
    """The state with what a scan from int32[2] `place` shows, if the sensor `fires`."""
    if state.tally is None or not sensor.local:
        seen = sensor.within(state.obstacle_bits, place, state.shape, state.size)
        return state.replace(explored_bits=state.explored_bits | jnp.where(fires, seen, EMPTY))
    window = _Window.around(place, sensor.reach, state.explored_bits.shape)
    size = jnp.minimum(state.size - window.corner[::-1], np.array(window.shape, np.int32))
    seen = sensor.within(window.cut(state.obstacle_bits), place - window.corner, window.shape, size)
    known = window.cut(state.explored_bits)
    new = jnp.where(fires, seen & ~known, EMPTY)
    counted = new if state.counted_bits is None else new & window.cut(state.counted_bits)
    return _pytree.changed(
        state,
        explored_bits=window.put(state.explored_bits, known | new),
        tally=state.tally.at[0].add(bitmap.count(counted)),
    )


class _Window(NamedTuple):
    """Whole words of a packed map, which are a small map of their own."""

    first: tuple[jax.Array, jax.Array]
    block: tuple[int, int]

    @classmethod
    def around(cls, place: jax.Array, reach: int, packed_shape: tuple[int, ...]) -> "_Window":
        """Its top row is an even one, since a sensor may round by parity."""
        rows, words = packed_shape
        block = min(rows, 2 * reach + 2 + rows % 2), min(words, bitmap.words(2 * reach) + 1)
        top = jnp.clip(place[1] - reach, 0, rows - block[0]) & -2
        return cls((top, jnp.clip(place[0] - reach >> 5, 0, words - block[1])), block)

    @property
    def corner(self) -> jax.Array:
        return jnp.stack([WORD * self.first[1], self.first[0]])

    @property
    def shape(self) -> Shape:
        return self.block[0], WORD * self.block[1]

    def cut(self, packed: jax.Array) -> jax.Array:
        return lax.dynamic_slice(packed, self.first, self.block, allow_negative_indices=False)

    def put(self, packed: jax.Array, part: jax.Array) -> jax.Array:
        return lax.dynamic_update_slice(packed, part, self.first, allow_negative_indices=False)
