"""What a forager sees: sensors for open and wrapped worlds, and a view with objects."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.observations import Cell, View, aperture_of, known_cells
from mars_jax.core.sensor import Lidar, Sensor
from mars_jax.kernels import bitmap, rays
from mars_jax.kernels.bitmap import Shape


@dataclasses.dataclass(frozen=True)
class Everything(Sensor):
    """A sensor that sees the whole map."""

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        return obstacles | bitmap.pack_on_host(np.ones(shape, bool))


EVERYTHING = Everything()


@dataclasses.dataclass(frozen=True)
class WrappedLidar(Sensor):
    """A LIDAR whose rays cross the edges. It reaches no further than the map's shorter side."""

    lidar: Lidar

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        side = 2 * self.lidar.reach + 1
        copies = np.array(list(itertools.product((-1, 0, 1), repeat=2))) * shape[::-1]
        corners = position - self.lidar.reach + copies.astype(np.int32)
        parts = jax.vmap(lambda at: bitmap.crop(obstacles, at, (side, side)))(corners)
        seen = rays.sweep(self.lidar, bitmap.union(parts))
        return bitmap.union(jax.vmap(lambda at: bitmap.paste(seen, at, shape))(corners))


@dataclasses.dataclass(frozen=True)
class ForagerView(View):
    """The core's kinds of cell, then one for each kind of object.

    Attributes:
        families: for each of those kinds, its value in "grid" and its channel in "object".
    """

    wrap: bool = False
    families: tuple[int, ...] | None = None

    def encode(self, cells: jax.Array) -> jax.Array:
        if self.families and self.encoding == "grid":
            return jnp.array(self.families, jnp.uint8)[cells]
        return super().encode(cells)

    def table(self) -> np.ndarray:
        if self.families and self.encoding == "object":
            return np.eye(max(self.families) + 1, dtype=np.float32)[list(self.families)]
        return super().table()

    def __call__(self, state: Any) -> jax.Array:
        off_map = np.uint8(Cell.OFF_MAP)
        cells = aperture_of(self.cells(state), state.position, self.aperture, off_map, self.wrap)
        if state.colors is None or self.encoding not in ("rgb", "image"):
            return self.show(cells)
        scale = self.scale(state.shape)
        pixels = self.palette(state)[cells]
        if self.encoding == "rgb":
            return jnp.float32(pixels) / 255
        return pixels.repeat(scale, 0).repeat(scale, 1)

    def palette(self, state: Any) -> jax.Array:
        """The uint8[kinds of cell, 3] colours, with those that this life has drawn."""
        usual = jnp.array(self.colors, jnp.uint8)
        return usual if state.colors is None else usual.at[len(Cell) :].set(state.colors)

    def cells(self, state: Any) -> jax.Array:
        """The kinds of cell on the whole map, as uint8[H, W]."""
        cells = known_cells(state)
        objects = state.objects
        shown = (objects > 0) & (cells != Cell.UNEXPLORED) & (cells != Cell.ROVER)
        return jnp.where(shown, objects + np.uint8(len(Cell) - 1), cells)
