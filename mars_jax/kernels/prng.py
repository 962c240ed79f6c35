"""JAX's default generator, written out. On a CPU JAX rolls it into a loop, which cannot fuse."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def threefry(key_data: Any, high: Any, low: Any) -> tuple[Any, Any]:
    """Make two random words for each counter, from a uint32[2] key and the counters' two halves.

    With NumPy arrays it stays on the host. With `high` zero, the words are `fold_in`'s key.
    """
    keys = key_data[0], key_data[1], key_data[0] ^ key_data[1] ^ np.uint32(0x1BD11BDA)
    x = keys[0] + high.astype(np.uint32)
    y = keys[1] + low.astype(np.uint32)
    for turn in range(1, 6):
        for bits in _ROTATIONS[(turn - 1) % 2]:
            x = x + y
            y = (y << bits | y >> 32 - bits) ^ x
        x = x + keys[turn % 3]
        y = y + keys[(turn + 1) % 3] + np.uint32(turn)
    return x, y


def fold_all(key: jax.Array, numbers: np.ndarray) -> np.ndarray:
    """The data of `fold_in(key, n)` for each uint32 n. JAX would compile for each count of them."""
    if jax.random.key_impl(key) == "threefry2x32":
        return np.stack(threefry(np.asarray(jax.random.key_data(key)), 0 * numbers, numbers), 1)
    return np.asarray(jax.random.key_data(jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)))


@jax.jit(static_argnums=1)
def words(key: jax.Array, count: int) -> jax.Array:
    """Draw uint32[count] words, equal to `jax.random.bits` and quicker in a batch on a CPU."""

    def usual(key: jax.Array) -> jax.Array:
        return jax.random.bits(key, (count,), jnp.uint32)

    def unrolled(key: jax.Array) -> jax.Array:
        def draw(counters: jax.Array) -> jax.Array:
            return jnp.bitwise_xor(*threefry(jax.random.key_data(key), np.uint32(0), counters))

        # A loop over two halves keeps XLA from repeating the rounds for each use of a word.
        halves = np.arange(count + -count % 16, dtype=np.uint32).reshape(2, -1)
        return lax.map(draw, halves).ravel()[:count]

    if jax.random.key_impl(key) != "threefry2x32" or not jax.threefry_partitionable.value:
        return usual(key)
    return lax.platform_dependent(key, cpu=unrolled, default=usual)


def of_default_kind(key: jax.Array) -> jax.Array:
    """The key itself, or else one made from it whose bare data JAX still takes for a key."""
    default = jax.random.key(0)
    if jax.random.key_impl(key) == jax.random.key_impl(default):
        return key
    return functools.reduce(jax.random.fold_in, jax.random.key_data(key), default)
