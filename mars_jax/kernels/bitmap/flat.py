"""Packed maps that are raveled. A row is too short for a CPU's vectors, but a whole map is not."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels.bitmap import EMPTY


class Flat(NamedTuple):
    """Operations on raveled maps that had this `shape`, in rows and words."""

    shape: tuple[int, ...]

    def shifted(self, words: jax.Array, dx: int, dy: int) -> jax.Array:
        """Do as `bitmap.shifted`."""
        across = self.shape[-1]
        padded = jnp.pad(words, across + 1)

        def moved(by: int) -> jax.Array:
            return padded[across + 1 - by :][: len(words)]

        same = moved(dy * across)
        if not dx:
            return same
        word = np.arange(len(words)) % across
        is_inside = (word - dx >= 0) & (word - dx < across)
        carries = moved(dy * across + dx) & np.where(is_inside, ~EMPTY, EMPTY)
        return same << 1 | carries >> 31 if dx > 0 else same >> 1 | carries << 31
