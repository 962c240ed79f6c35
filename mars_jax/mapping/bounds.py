"""The box round some cells."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from mars_jax.kernels import bitmap


class Bounds(NamedTuple):
    """The least and the greatest int32[2] (x, y) of some cells. With no cells, they cross."""

    low: jax.Array
    high: jax.Array

    @classmethod
    def of(cls, cells: jax.Array, corner: Any = 0) -> Self:
        """Bound the packed cells of a window, whose top left is at this corner of the map."""
        low, high = bitmap.bounds(cells)
        return cls(low + corner, high + corner)

    def grown(self, cells: int) -> "Bounds":
        return Bounds(self.low - cells, self.high + cells)

    def including(self, places: jax.Array, counts: jax.Array) -> "Bounds":
        """Grow it to hold those of some int32[n, 2] places that bool[n] `counts`."""
        both = jnp.concatenate([-places, places], 1)
        own = jnp.concatenate([-self.low, self.high])
        furthest = jnp.maximum(own, jnp.where(counts[:, None], both, own).max(0))
        return Bounds(-furthest[:2], furthest[2:])

    def gaps(self, places: jax.Array) -> jax.Array:
        """How far outside it each of int32[n, 2] places lies along each axis, as int32[2, n]."""
        below = self.low[:, None] - places.T
        above = places.T - self.high[:, None]
        return jnp.maximum(jnp.maximum(below, above), 0)

    def distances(self, places: jax.Array) -> jax.Array:
        """Do as `gaps`, in a straight line (float32[n])."""
        x, y = jnp.float32(self.gaps(places))
        return jnp.sqrt(x**2 + y**2)
