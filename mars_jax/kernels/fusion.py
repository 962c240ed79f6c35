"""Telling XLA what not to compute twice, or at all."""

from typing import TypeVar

import jax
import numpy as np
from jax import lax

Tree = TypeVar("Tree")


@jax.jit(inline=True)
def stored(values: Tree) -> Tree:
    """Have a pytree's arrays written to memory before anything reads them.

    On a CPU, XLA would work each element out again inside every gather that reads it, one at a
    time, and JAX 0.10 fuses across `optimization_barrier`. Nothing fuses across a loop, even one
    that never runs. The barriers keep XLA from seeing that, and leave no kernel to compile.
    """

    def through_a_loop(values: Tree) -> Tree:
        never = lax.optimization_barrier(np.False_)
        return lax.while_loop(lambda _: never, lax.optimization_barrier, values)

    return lax.platform_dependent(values, cpu=through_a_loop, default=lambda values: values)


def take(values: jax.Array, places: jax.Array | np.ndarray) -> jax.Array:
    """Give `values[places]`, without the tests that negative or excessive places would need."""
    return values.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
