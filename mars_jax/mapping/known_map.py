"""The one form of a known map, for the grid's planners, the waypoint games and robots."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp

from mars_jax.core.contract import off_map
from mars_jax.core.observations import Cell
from mars_jax.core.state import DIRECTIONS, EnvState
from mars_jax.host import pytree
from mars_jax.kernels import bitmap

TEAMMATE = 5
"""The kind of cell on which an observation shows a teammate."""

FACING = 6
"""With a heading, the rover's cell is this plus the action that it faces."""


@pytree.register
@dataclasses.dataclass(frozen=True)
class KnownMap:
    """What is known of a map, as packed cells. A cell that is in none of its layers is an obstacle.

    Attributes:
        free: uint32[H, words]. It leaves out the `rover`'s cell, but not teammates'.
        unexplored: uint32[H, words], which includes any padding.
        rover: uint32[H, words], the rover's cell; or None, if the map shows no rover.
        shape: (H, W).
    """

    free: jax.Array
    unexplored: jax.Array
    rover: Any
    shape: bitmap.Shape = pytree.static()

    @classmethod
    def of(cls, cells: jax.Array) -> Self:
        """Pack uint8[h, w] cells, as the `"grid"` type of observation has them."""
        return cls(
            free=bitmap.pack((cells == Cell.FREE) | (cells == TEAMMATE)),
            unexplored=bitmap.pack(cells == Cell.UNEXPLORED),
            rover=bitmap.pack((cells == Cell.ROVER) | (cells >= FACING)),
            shape=(cells.shape[0], cells.shape[1]),
        )

    @classmethod
    def of_state(cls, state: EnvState) -> Self:
        """The ground that an episode has seen, with no rover on it."""
        return cls(
            free=state.explored_bits & ~state.obstacle_bits,
            unexplored=bitmap.complement(state.explored_bits, state.width),
            rover=None,
            shape=state.shape,
        )

    def replace(self, **layers: Any) -> Self:
        return dataclasses.replace(self, **layers)

    def ground(self) -> jax.Array:
        """Unpack it to uint8[H, W] of `Cell`, with no rover. NumPy layers stay on the host."""
        width = self.shape[1]
        explored = ~bitmap.unpack(self.unexplored, width)
        is_obstacle = bitmap.unpack(self.obstacles, width)
        return explored.astype("uint8") << is_obstacle.astype("uint8")

    @property
    def obstacles(self) -> jax.Array:
        others = self.free | self.unexplored
        if self.rover is not None:
            others |= self.rover
        return bitmap.complement(others, self.shape[1])

    @property
    def frontiers(self) -> jax.Array:
        """The free cells beside an unexplored one."""
        return bitmap.grow(self.unexplored) & self.free

    def unexplored_share(self, size: jax.Array | None = None) -> jax.Array:
        """The float32 share of all cells, or of an int32[2] height and width. Both round alike."""
        height, width = self.shape if size is None else size
        return jnp.float32(bitmap.count(self.unexplored)) * (1 / jnp.float32(height * width))

    @property
    def position(self) -> jax.Array:
        """The rover's int32[2] (x, y)."""
        return bitmap.only_cell(self.rover)

    def beside_rover(self, cells: jax.Array) -> jax.Array:
        """Whether each move leads to one of the packed cells, as bool[4]."""
        neighbours = self.position + DIRECTIONS
        return bitmap.get(cells, neighbours) & ~off_map(neighbours, self.shape)

    @property
    def safe_moves(self) -> jax.Array:
        """The moves that are not known to crash, as bool[4]."""
        return self.beside_rover(self.free | self.unexplored)
