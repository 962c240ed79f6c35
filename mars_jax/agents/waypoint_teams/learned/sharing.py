"""A rough guess at how a team will share out its goals. Every rover makes the same one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# A goal that is taken leaves the others this share of the rates near it.
_LEFT_OVER = 0.05


class Share(NamedTuple):
    """What one rover's teammates leave it of each goal. All are float32[G].

    Attributes:
        rates: its rates when its turn comes.
        left_by_earlier: the share of those that the rovers before it leave.
        left_by_all: the share that all its teammates together leave.
    """

    rates: jax.Array
    left_by_earlier: jax.Array
    left_by_all: jax.Array


def shared_out(rates: jax.Array, between: jax.Array, apart: float) -> Share:
    """Give the best goal to the rover that has it, lower the rates near that, and repeat.

    Args:
        rates: float32[R, G], whose first row is the rover's own.
        between: float32[G, G], the distances between the goals.
        apart: the distance at which a goal keeps all its rate.
    """
    left_by = _LEFT_OVER + (1 - _LEFT_OVER) * jnp.minimum(between / apart, 1)

    def assign(rates: jax.Array, _: None) -> tuple[jax.Array, tuple]:
        rover, goal = jnp.unravel_index(rates.argmax(), rates.shape)
        is_rover = np.arange(len(rates)) == rover
        rates = jnp.where(is_rover[:, None] | (rates < 0), -1, rates * left_by[goal])
        return rates, (rover == 0, left_by[goal])

    _, (is_own_turn, left) = lax.scan(assign, rates, length=len(rates))
    is_earlier = jnp.cumsum(is_own_turn) == 0
    by_earlier = jnp.where(is_earlier[:, None], left, 1).prod(0)
    by_all = jnp.where(is_own_turn[:, None], 1, left).prod(0)
    return Share(rates[0] * by_earlier, by_earlier, by_all)
