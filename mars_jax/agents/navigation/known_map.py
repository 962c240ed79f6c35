"""An observation as packed maps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.core.contract import off_map
from mars_jax.core.observations import Cell, View
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import block_counts as packed
from mars_jax.variants import rovers


class KnownMap(NamedTuple):
    """Packed maps of an observation; `free` leaves out the rover's cell, but not teammates'."""

    free: jax.Array
    unexplored: jax.Array
    rover: jax.Array
    shape: bitmap.Shape

    @property
    def position(self) -> jax.Array:
        return packed.only_cell(self.rover)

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
    cells = read_cells(observation)
    kinds = (
        (cells == Cell.FREE) | (cells == rovers.TEAMMATE),
        cells == Cell.UNEXPLORED,
        (cells == Cell.ROVER) | (cells >= rovers.FACING),
    )
    free, unexplored, rover = map(bitmap.pack, kinds)
    return KnownMap(free, unexplored, rover, (cells.shape[0], cells.shape[1]))


def read_heading(observation: jax.Array) -> jax.Array:
    """int32[]: the action that would drive ahead, or a negative number if any would."""
    return jnp.int32(read_cells(observation).max()) - rovers.FACING


def read_teammates(observation: jax.Array) -> jax.Array:
    """The packed cells on which others of the rover's group stand."""
    return bitmap.pack(read_cells(observation) == rovers.TEAMMATE)


def read_cells(observation: jax.Array, scale: int | None = None) -> jax.Array:
    """uint8[h, w] as the `"grid"` type has it. `scale` is an image's pixels to a cell's side."""
    is_image = observation.ndim == 3 and observation.dtype == jnp.uint8
    if is_image and scale is None and _may_be_enlarged(*observation.shape[:2]):
        raise ValueError(
            f"an image of shape {observation.shape} may have several pixels to a cell, so the "
            "agent must know the game: use its build(env.game)"
        )
    return rovers.decode(observation[::scale, ::scale])


def _may_be_enlarged(height: int, width: int) -> bool:
    scales = (n for n in range(2, min(height, width) + 1) if height % n == width % n == 0)
    return any(View("image").scale((height // n, width // n)) == n for n in scales)
