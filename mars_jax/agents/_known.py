"""An observation as packed maps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.agents import _bits
from mars_jax.core import bitmap, observations
from mars_jax.core.contract import off_map
from mars_jax.core.observations import Cell
from mars_jax.core.state import DIRECTIONS


class KnownMap(NamedTuple):
    """Packed maps of an observation; `free` leaves out the rover's cell."""

    free: jax.Array
    unexplored: jax.Array
    rover: jax.Array
    shape: bitmap.Shape

    @property
    def position(self) -> jax.Array:
        return _bits.only_cell(self.rover)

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
    cells = observations.decode(observation)
    free, unexplored, rover = (
        bitmap.pack(cells == kind) for kind in (Cell.FREE, Cell.UNEXPLORED, Cell.ROVER)
    )
    return KnownMap(free, unexplored, rover, (cells.shape[0], cells.shape[1]))
