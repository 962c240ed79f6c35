"""Telling XLA what not to compute twice."""

import jax
import jax.numpy as jnp
from jax import lax


def stored(integers: jax.Array) -> jax.Array:
    """Have an array written to memory before anything reads it.

    On a CPU, XLA would work each element out again inside every gather that reads it, one at a
    time, and it ignores `optimization_barrier`. It cannot fuse across a loop, even one that never
    runs.
    """

    def never(values: jax.Array) -> jax.Array:
        return jnp.float32(values[(0,) * values.ndim]) > 1e30

    return lax.platform_dependent(
        integers, cpu=lambda x: lax.while_loop(never, jnp.invert, x), default=lambda x: x
    )
