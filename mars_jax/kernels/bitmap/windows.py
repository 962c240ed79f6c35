"""The part of a large packed map that one scan can touch."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import WORD, Shape

_WORDS_WORTH_A_WINDOW = 256


def is_large(shape: Shape) -> bool:
    return shape[0] * bitmap.words(shape[1]) > _WORDS_WORTH_A_WINDOW


@pytree.register
@dataclasses.dataclass(frozen=True)
class Window:
    """Whole words of a packed map, which are a small map of their own."""

    first: tuple[jax.Array, jax.Array]
    block: tuple[int, int] = pytree.static()

    @classmethod
    def around(cls, place: jax.Array, reach: int, packed_shape: tuple[int, ...]) -> "Window":
        """Find the window round a position.

        Its top row is an even one, since a sensor may round by parity.
        """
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
