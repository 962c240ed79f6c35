"""Cheap random bits for terrain."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Noise(NamedTuple):
    """Random words from one draw and an integer hash, at a fraction of the cost of more draws."""

    seed: jax.Array

    @classmethod
    def of(cls, key: jax.Array) -> "Noise":
        return cls(jax.random.bits(key, (2,), jnp.uint32))

    def words(self, stream: Any, shape: tuple[int, ...]) -> jax.Array:
        return self.at(stream, np.arange(math.prod(shape), dtype=np.uint32).reshape(shape))

    def at(self, stream: Any, places: np.ndarray | jax.Array) -> jax.Array:
        """The words at some uint32 places of a stream."""
        x = places * np.uint32(0x9E3779B1) + self.seed[0]
        x = (x ^ x >> 16) * np.uint32(0x85EBCA6B) + self.seed[1]
        x += jnp.uint32(stream) * np.uint32(0x632BE5AB)
        x = (x ^ x >> 15) * np.uint32(0xC2B2AE35)
        x = (x ^ x >> 13) * np.uint32(0x27D4EB2F)
        return x ^ x >> 16

    def chance(self, stream: int, shape: tuple[int, ...], share: float) -> jax.Array:
        """Words whose bits are each set with this chance, to the nearest 1/256."""
        level = round(256 * share)
        bits = jnp.zeros(shape, jnp.uint32)
        for digit in range(max(0, (level & -level).bit_length() - 1), 8) if 0 < level < 256 else ():
            word = self.words(256 * stream + digit, shape)
            bits = bits | word if level >> digit & 1 else bits & word
        return ~bits if level == 256 else bits


def scaled(bits: jax.Array, count: Any) -> jax.Array:
    """Turn the low 15 bits into an integer below `count`."""
    return (bits & 0x7FFF).astype(jnp.int32) * count >> 15
