"""Observations are what an agent sees of a state. Nothing here reads an unexplored cell."""

import dataclasses
import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.state import EnvState
from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.bitmap import Shape

OBSERVATION_TYPES = ("grid", "gray", "object", "color", "rgb", "image")

# The least side that the usual convolutional networks for Atari take.
_IMAGE_SIDE = 36

Color = tuple[int, int, int]


class Cell(enum.IntEnum):
    """The values of the `"grid"` observation. Only an aperture shows `OFF_MAP`."""

    UNEXPLORED = 0
    FREE = 1
    OBSTACLE = 2
    ROVER = 3
    OFF_MAP = 4


# In `Cell`'s order. The colours differ in lightness, so colour blindness keeps them apart.
GRAYS = (0.0, 0.3, 1.0, 0.6, 0.8)
COLORS: tuple[Color, ...] = (
    (38, 30, 46),
    (222, 152, 96),
    (122, 52, 32),
    (190, 240, 255),
    (0, 0, 0),
)


@dataclasses.dataclass(frozen=True)
class View:
    """A view shows the whole map, or an aperture round the rover, as one of `OBSERVATION_TYPES`.

    Attributes:
        colors: one for each kind of cell.
        has_more_kinds: a variant has added kinds after those of `Cell`, so `OFF_MAP` keeps its
            place even without an aperture.
    """

    encoding: str = "grid"
    aperture: Shape | None = None
    colors: tuple[Color, ...] = COLORS
    has_more_kinds: bool = dataclasses.field(default=False, kw_only=True)

    def __call__(self, state: EnvState) -> jax.Array:
        return self.show(known_cells(state, self.aperture))

    def show(self, cells: jax.Array) -> jax.Array:
        """Turn uint8[h, w] kinds into the observation."""
        scale = self.scale((cells.shape[0], cells.shape[1]))
        return self.encode(cells if scale == 1 else cells.repeat(scale, 0).repeat(scale, 1))

    def scale(self, map_shape: Shape) -> int:
        """The pixels to a cell's side. Only a small `"image"` is enlarged."""
        return -(-_IMAGE_SIDE // min(self.aperture or map_shape)) if self.encoding == "image" else 1

    def encode(self, cells: jax.Array) -> jax.Array:
        """Encode uint8[h, w] kinds as [h, w, channels] by the `table`, but not for `"grid"`."""
        if self.encoding == "grid":
            return cells
        table = self.table()
        encoded = jnp.zeros((*cells.shape, table.shape[1]), table.dtype)
        for kind, row in enumerate(table):  # Selects vectorise; a gather would not.
            encoded = jnp.where(cells[..., None] == kind, row, encoded)
        return encoded

    def decode(self, observation: jax.Array, scale: int = 1) -> jax.Array:
        """The inverse of `show`, for an observation with `scale` pixels to a cell's side."""
        if self.encoding == "grid":
            is_ours = observation.ndim == 2 and jnp.issubdtype(observation.dtype, jnp.integer)
        else:
            is_ours = observation.shape[2:] == self.table().shape[1:]
        if not is_ours:
            raise ValueError(
                f"an observation of shape {observation.shape} and type {observation.dtype} is "
                f"not of one exploring rover, in the type {self.encoding!r}"
            )
        if self.encoding == "grid":
            return observation
        pixels = jnp.float32(observation[::scale, ::scale, None])
        return jnp.abs(pixels - self.table()).sum(-1).argmin(-1).astype(jnp.uint8)

    @property
    def kinds(self) -> int:
        """How many kinds of cell can appear."""
        if self.aperture or self.has_more_kinds:
            return len(self.colors)
        return len(self.colors) - 1  # All but `OFF_MAP`.

    def space(self, map_shape: Shape) -> tuple[int, tuple[int, ...], type]:
        """An observation's highest value (the lowest is 0), its shape and its dtype."""
        shape = self.aperture or map_shape
        if self.encoding == "grid":
            return self.kinds - 1, shape, np.uint8
        if self.encoding == "image":
            return 255, (*(side * self.scale(map_shape) for side in shape), 3), np.uint8
        return 1, (*shape, self.table().shape[1]), np.float32

    def table(self) -> np.ndarray:
        """The encoding of each kind of cell, as float32[kinds, channels], or uint8 for an image."""
        colors = self.colors[: self.kinds]
        if self.encoding == "image":
            return np.array(colors, np.uint8)
        distinct = list(dict.fromkeys(colors))
        rgb = np.array(colors) / 255
        tables = {
            "gray": np.array([*GRAYS, *rgb[len(GRAYS) :].mean(1)])[: self.kinds, None],
            "object": np.eye(self.kinds),
            "color": np.eye(len(distinct))[[distinct.index(color) for color in colors]],
            "rgb": rgb,
        }
        return tables[self.encoding].astype(np.float32)


def known_cells(state: EnvState, aperture: Shape | None = None) -> jax.Array:
    """Unpack the whole map, or the aperture round the rover, to uint8[h, w] of `Cell` values."""
    if aperture:
        return _in_aperture(state, aperture)
    is_padded = jnp.any(state.size != np.array(state.shape))
    return batching.shortcut_unless(is_padded, _unpadded, _padded, state)


def _unpadded(state: EnvState) -> jax.Array:
    return bitmap.unpack_kinds(
        state.explored_bits, state.obstacle_bits, state.position, state.width
    )


def _padded(state: EnvState) -> jax.Array:
    """Unpack a padded map. A whole map has no kind for padding, so it shows as wall."""
    y, x = np.indices(state.shape, np.int32, sparse=True)
    on_map = (y < state.size[0]) & (x < state.size[1])
    return jnp.where(on_map, _unpadded(state), np.uint8(Cell.OBSTACLE))


def _in_aperture(state: EnvState, shape: Shape) -> jax.Array:
    centre = np.array([shape[1] // 2, shape[0] // 2], np.int32)
    corner = state.position - centre
    maps = state.explored_bits, state.obstacle_bits
    explored, obstacles = (bitmap.crop(bits, corner, shape) for bits in maps)
    cells = bitmap.unpack_kinds(explored, obstacles, centre, shape[1])
    y, x = np.indices(shape, np.int32, sparse=True)
    y = y + corner[1]
    x = x + corner[0]
    on_map = (y >= 0) & (y < state.size[0]) & (x >= 0) & (x < state.size[1])
    return jnp.where(on_map, cells, np.uint8(Cell.OFF_MAP))


def aperture_of(cells: Any, position: Any, aperture: Shape | None, off_map: Any, wrap: bool) -> Any:
    """Cut [H, W, ...] unpacked cells to the aperture round (x, y), if there is one."""
    if aperture is None:
        return cells
    height, width = cells.shape[:2]
    y = (position[1] + np.arange(aperture[0], dtype=np.int32) - aperture[0] // 2)[:, None]
    x = position[0] + np.arange(aperture[1], dtype=np.int32) - aperture[1] // 2
    shown = wrap | (y >= 0) & (y < height) & (x >= 0) & (x < width)
    shown = shown.reshape(*aperture, *[1] * (cells.ndim - 2))
    return jnp.where(shown, cells[y % height, x % width], off_map)
