"""What scans have shown, from which any part of the known map can be cut without the rest."""

import dataclasses
from typing import Self

import jax

from mars_jax.core.state import EnvState
from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.bitmap.windows import Window
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.known_map import KnownMap


@pytree.register
@dataclasses.dataclass(frozen=True)
class Scanned:
    """The packed explored cells of a map, and its obstacles. No method shows an unexplored one."""

    explored: jax.Array
    _obstacles: jax.Array
    shape: Shape = pytree.static()

    @classmethod
    def of_state(cls, state: EnvState) -> Self:
        return cls(state.explored_bits, state.obstacle_bits, state.shape)

    @property
    def known(self) -> KnownMap:
        free = self.explored & ~self._obstacles
        return KnownMap(free, bitmap.complement(self.explored, self.shape[1]), None, self.shape)

    def cropped(self, corner: jax.Array, shape: Shape) -> KnownMap:
        """Cut out the known map from an int32[2] cell on. Past the edges it is unexplored."""
        explored, obstacles = (
            stored(bitmap.crop(x, corner, shape)) for x in (self.explored, self._obstacles)
        )
        return Scanned(explored, obstacles, shape).known

    def free_around(self, place: jax.Array, reach: int) -> tuple[Window, jax.Array]:
        """Cut out a window that holds all within reach of an int32[2] cell, and its free cells."""
        window = Window.around(place, reach, self.explored.shape)
        return window, stored(window.cut(self.explored) & ~window.cut(self._obstacles))
