"""Terrain at a LIDAR's resolution: dungeons, warrens, and any of the families enlarged."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core.terrain import Terrain
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Array, Shape
from mars_jax.kernels.noise import Noise, scaled

DUNGEON_TILE = 16
WARREN_TILE = 12.5

_ROOMS = 5, 12
_ROOM_SIDES = 3, 7
_CORRIDOR = 2

# A warren's rooms and passages, as heights and widths in tiles, either way round.
_CHAMBERS = np.array([(2, 2), (2, 3), (3, 3), (3, 4), (4, 4), (2, 4), (2, 5), (2, 7)], np.int32)
_TRIES_A_TILE = 1.1
_WIDEST_OPENING = 2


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
class Warren(Terrain):
    """A terrain in the style of MARVEL's maps: rooms and passages are dug beside earlier ones."""

    connected: ClassVar[bool] = True

    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        noise = Noise.of(key)
        y, x = np.indices(shape, np.int32, sparse=True)
        room_for = np.array(shape, np.int32)
        chambers = jnp.asarray(np.concatenate([_CHAMBERS, _CHAMBERS[:, ::-1]]).clip(max=room_for))
        lots = noise.words(0, shape) | 1

        def box(corner: Array, sides: Array) -> jax.Array:
            top, left = corner
            return (y >= top) & (y < top + sides[0]) & (x >= left) & (x < left + sides[1])

        def dig(dug: jax.Array, bits: jax.Array) -> tuple[jax.Array, None]:
            """Try a chamber. It needs solid rock, and a narrow opening or else room for a door."""
            sides = chambers[scaled(bits[0], len(chambers))]
            chamber = box(scaled(bits[1:], room_for - sides + 1), sides)
            rim = _beside(chamber) & ~chamber
            opening = (rim & dug).sum()
            doors = lots * (rim & _beside(dug)[::-1]).any(0) * (opening == 0)
            door = (doors > 0) & (doors == doors.max())
            is_joined = door.any() | (opening > 0) & (opening <= _WIDEST_OPENING)
            return dug | is_joined & ~(chamber & dug).any() & (chamber | door), None

        hall = np.minimum((4, 3), room_for)
        corner = (room_for - hall) // 4 + scaled(noise.words(1, (2,)), (room_for - hall) // 2 + 1)
        tries = int(_TRIES_A_TILE * shape[0] * shape[1])
        dug, _ = lax.scan(dig, box(corner, hall), noise.words(2, (tries, 3)))
        return ~dug


@dataclasses.dataclass(frozen=True)
class Enlarged(Terrain):
    """A connected terrain in tiles of so many cells a side, inside a wall of one tile or more."""

    terrain: Terrain
    tile: float

    connected: ClassVar[bool] = True

    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        rows, columns = (int(side / self.tile) - 2 for side in shape)
        if min(rows, columns) < _CORRIDOR:
            raise ValueError(f"a map of {shape} cells is too small to generate a building on")
        tiles = self.terrain(key, (rows, columns))
        tiles = tiles if tiles.dtype == bool else bitmap.unpack(tiles, columns)
        walled = jnp.pad(tiles, (1, 2), constant_values=True)
        # A cell is a wall if it overlaps one.
        top, left = (np.int32(np.arange(side) // self.tile) for side in shape)
        bottom, right = (np.int32((np.arange(side) + 0.5) // self.tile) for side in shape)
        stretched = bitmap.pack(walled[:, left] | walled[:, right])
        return stretched[top] | stretched[bottom]


def _beside(tiles: jax.Array) -> jax.Array:
    """The tiles just below, right of, left of and above some bool[h, w] ones (bool[4, h, w])."""
    padded = jnp.pad(tiles, 1)
    return jnp.stack([padded[:-2, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:], padded[2:, 1:-1]])


def _between(bits: jax.Array, least: int, most: int) -> jax.Array:
    return least + scaled(bits, most - least + 1)
