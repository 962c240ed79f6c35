"""Reading the map, the heading and the teammates from an observation of the grid."""

import jax
import jax.numpy as jnp

from mars_jax.agents.navigation.bare import read_bare
from mars_jax.kernels import bitmap
from mars_jax.mapping.known_map import FACING, TEAMMATE, KnownMap


def read_map(observation: jax.Array) -> KnownMap:
    """Read the known map from one rover's observation, of any type."""
    return KnownMap.of(read_bare(observation))


def read_heading(cells: jax.Array) -> jax.Array:
    """The action that would drive ahead, or a negative number if any would (int32[])."""
    return jnp.int32(cells.max()) - FACING


def read_teammates(cells: jax.Array) -> jax.Array:
    """The packed cells on which others of the rover's group stand."""
    return bitmap.pack(cells == TEAMMATE)
