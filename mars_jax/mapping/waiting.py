"""The nodes from which a search has yet to go on.

They are dealt into lanes, and the nearest of each lane comes next. Those are nearly as good as the
nearest of all, which would take far longer to find.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels.fusion import stored

# A prime, so that the nodes in a column of any lattice fall in different lanes.
_LANES = 31
_NONE = np.int32(2**31 - 1)


def in_lanes(values: jax.Array, filler: float) -> jax.Array:
    """Deal a value for each node into a table of [rows, lanes]."""
    padded = jnp.pad(stored(values), (0, -len(values) % _LANES), constant_values=filler)
    return padded.reshape(-1, _LANES)


class Waiting(NamedTuple):
    """Each waiting node has a key, with its whole cells of distance above the bits of its row.

    Attributes:
        keys: int32[rows × lanes].
        least: int32[lanes], the least key in each lane.
    """

    keys: jax.Array
    least: jax.Array

    @classmethod
    def of(cls, distances: jax.Array) -> Self:
        """Let the nodes wait whose float32[N] distances are finite."""
        padded = in_lanes(distances, np.inf).ravel()
        keys = _keys(np.arange(len(padded), dtype=np.int32), padded, len(padded))
        return cls._with(jnp.where(padded < jnp.inf, keys, _NONE))

    @property
    def has_next(self) -> jax.Array:
        return self.least < _NONE

    @property
    def next(self) -> jax.Array:
        """The int32[lanes] nodes that come next, with 0 for a lane that has none."""
        rows = self.least & 2 ** _row_bits(len(self.keys)) - 1
        return (rows * _LANES + np.arange(_LANES, dtype=np.int32)) * self.has_next

    @property
    def horizon(self) -> jax.Array:
        """No waiting node is nearer than this. It is infinite if there is none."""
        least = self.least.min()
        return jnp.where(least < _NONE, jnp.float32(least >> _row_bits(len(self.keys))), jnp.inf)

    def after_next(self, nodes: jax.Array, distances: jax.Array) -> Self:
        """Drop the `next` nodes, and add some at these distances. One of -1 is no node."""
        done = jnp.where(self.has_next, self.next, -1)
        keys = self.keys.at[done].set(_NONE, mode="drop", wrap_negative_indices=False)
        added = _keys(nodes, distances, len(keys))
        return self._with(keys.at[nodes].min(added, mode="drop", wrap_negative_indices=False))

    @classmethod
    def _with(cls, keys: jax.Array) -> Self:
        return cls(keys, keys.reshape(-1, _LANES).min(0))


def _row_bits(count: int) -> int:
    return (count // _LANES).bit_length()


def _keys(nodes: jax.Array | np.ndarray, distances: jax.Array, count: int) -> jax.Array:
    """Distances that are too long for a key count as the longest, which only spoils their order."""
    bits = _row_bits(count)
    cells = jnp.int32(jnp.minimum(distances, 2.0 ** (30 - bits)))
    return cells << bits | jnp.int32(jnp.uint32(nodes) // _LANES)
