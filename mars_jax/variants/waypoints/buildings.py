"""Terrain at a LIDAR's resolution: dungeons, and any of the families enlarged."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.terrain import Terrain
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.noise import Noise, scaled

DUNGEON_TILE = 16

_ROOMS = 5, 12
_ROOM_SIDES = 3, 7
_CORRIDOR = 2


@dataclasses.dataclass(frozen=True)
class Dungeon(Terrain):
    """A terrain of rooms that may overlap, each joined to the last by a bent corridor."""

    connected: ClassVar[bool] = True

    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        noise = Noise.of(key)
        least, most = _ROOMS
        room_for = np.array(shape[::-1], np.int32)[:, None]
        sides = _between(noise.words(0, (2, most)), *_ROOM_SIDES).clip(max=room_for)
        corners = scaled(noise.words(1, (2, most)), room_for - sides + 1)
        middles = corners + (sides - _CORRIDOR) // 2

        earlier = jnp.concatenate([middles[:, :1], middles[:, :-1]], 1)
        across_first = noise.words(2, (most,)) >> 31 == 1
        bends = jnp.where(across_first == np.array([[True], [False]]), middles, earlier)
        lows = [corners, jnp.minimum(earlier, bends), jnp.minimum(bends, middles)]
        highs = [jnp.maximum(earlier, bends), jnp.maximum(bends, middles)]
        highs = [corners + sides, *(high + _CORRIDOR for high in highs)]

        is_dug = np.tile(np.arange(most), 3) < _between(noise.words(3, ()), least, most)
        left, top = jnp.concatenate(lows, 1)
        right, bottom = jnp.concatenate(highs, 1)
        y, x = np.indices((*shape, 1), np.int32, sparse=True)[:2]
        return ~(is_dug & (x >= left) & (x < right) & (y >= top) & (y < bottom)).any(-1)


@dataclasses.dataclass(frozen=True)
class Enlarged(Terrain):
    """A connected terrain in tiles of so many cells a side, inside a wall of one tile or more."""

    terrain: Terrain
    tile: int

    connected: ClassVar[bool] = True

    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        rows, columns = (side // self.tile - 2 for side in shape)
        if min(rows, columns) < _CORRIDOR:
            raise ValueError(f"a map of {shape} cells is too small to generate a building on")
        tiles = self.terrain(key, (rows, columns))
        tiles = tiles if tiles.dtype == bool else bitmap.unpack(tiles, columns)
        walled = jnp.pad(tiles, (1, 2), constant_values=True)
        stretched = bitmap.pack(walled.repeat(self.tile, 1)[:, : shape[1]])
        return stretched.repeat(self.tile, 0)[: shape[0]]


def _between(bits: jax.Array, least: int, most: int) -> jax.Array:
    return least + scaled(bits, most - least + 1)
