"""An observation as packed maps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.agents.navigation.bare import read_bare
from mars_jax.core.contract import off_map
from mars_jax.core.observations import Cell
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import bitmap
from mars_jax.variants import rovers


class KnownMap(NamedTuple):
    """Packed maps of an observation; `free` leaves out the rover's cell, but not teammates'."""

    free: jax.Array
    unexplored: jax.Array
    rover: jax.Array
    shape: bitmap.Shape

    @classmethod
    def of(cls, cells: jax.Array) -> "KnownMap":
        """From uint8[h, w], as the `"grid"` type has it."""
        return cls(
            free=bitmap.pack((cells == Cell.FREE) | (cells == rovers.TEAMMATE)),
            unexplored=bitmap.pack(cells == Cell.UNEXPLORED),
            rover=bitmap.pack((cells == Cell.ROVER) | (cells >= rovers.FACING)),
            shape=(cells.shape[0], cells.shape[1]),
        )

    @property
    def position(self) -> jax.Array:
        return bitmap.only_cell(self.rover)

    @property
    def obstacles(self) -> jax.Array:
        return bitmap.complement(self.free | self.unexplored | self.rover, self.shape[1])

    @property
    def frontiers(self) -> jax.Array:
        """The free cells beside an unexplored one."""
        return bitmap.grow(self.unexplored) & self.free

    def beside_rover(self, cells: jax.Array) -> jax.Array:
        """bool[4]: whether each move leads to one of the packed cells."""
        neighbours = self.position + DIRECTIONS
        return bitmap.get(cells, neighbours) & ~off_map(neighbours, self.shape)

    def unexplored_share(self, size: jax.Array | None = None) -> jax.Array:
        """float32[], of all cells or of an int32[2] height and width. Both round alike."""
        height, width = self.shape if size is None else size
        return jnp.float32(bitmap.count(self.unexplored)) * (1 / jnp.float32(height * width))

    @property
    def safe_moves(self) -> jax.Array:
        """bool[4]: the moves that are not known to crash."""
        return self.beside_rover(self.free | self.unexplored)


def read_map(observation: jax.Array) -> KnownMap:
    """One rover's observation, of any type."""
    return KnownMap.of(read_bare(observation))


def read_heading(cells: jax.Array) -> jax.Array:
    """int32[]: the action that would drive ahead, or a negative number if any would."""
    return jnp.int32(cells.max()) - rovers.FACING


def read_teammates(cells: jax.Array) -> jax.Array:
    """The packed cells on which others of the rover's group stand."""
    return bitmap.pack(cells == rovers.TEAMMATE)
