"""What the floor plans are drawn with: random integers, spans of an axis, and boxes."""

import abc
import dataclasses
import itertools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mars_jax.core.terrain import Terrain
from mars_jax.kernels import bitmap, regions
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.noise import Noise, scaled

TILE_METRES = 0.1


class Dice:
    """Draws integers, each time from a new stream. With no floats, all devices draw one plan."""

    def __init__(self, key: jax.Array) -> None:
        self._noise = Noise.of(key)
        self._streams = itertools.count()

    def between(self, least: ArrayLike, most: ArrayLike, shape: tuple[int, ...] = ()) -> jax.Array:
        count = jnp.int32(most) - least + 1
        return jnp.add(least, scaled(self._noise.words(next(self._streams), shape), count))

    def chance(self, percent: ArrayLike, shape: tuple[int, ...] = ()) -> jax.Array:
        return self.between(0, 99, shape) < percent


class Spans(NamedTuple):
    """Stretches of one axis, from `low` up to `high`. Their arrays broadcast together."""

    low: jax.Array
    high: jax.Array

    @classmethod
    def whole(cls, length: int) -> "Spans":
        return cls(jnp.int32(0), jnp.int32(length))

    @property
    def length(self) -> jax.Array:
        return self.high - self.low

    def first(self, length: ArrayLike) -> "Spans":
        return Spans(self.low, jnp.minimum(self.low + length, self.high))

    def last(self, length: ArrayLike) -> "Spans":
        return Spans(jnp.maximum(self.high - length, self.low), self.high)

    def grown(self, margin: ArrayLike) -> "Spans":
        return Spans(self.low - margin, self.high + margin)

    def indexed(self, index: tuple) -> "Spans":
        return Spans(self.low[index], self.high[index])

    def somewhere(self, dice: Dice, length: jax.Array) -> "Spans":
        """Place a stretch of each length within these, or as much of it as fits."""
        fitting = jnp.minimum(length, self.length)
        low = self.low + dice.between(0, self.length - fitting, fitting.shape)
        return Spans(low, low + fitting)

    def cut(self, lengths: jax.Array, fewest: int = 1) -> "Spans":
        """Fill each with parts of about these int32[..., n] lengths. Those left over are empty."""
        ends = jnp.cumsum(lengths, -1, dtype=jnp.int32)
        room = self.length[..., None]
        is_used = (ends - lengths // 2 <= room) | (np.arange(ends.shape[-1]) < fewest)
        total = (ends * is_used).max(-1, keepdims=True)
        low, high = (jnp.minimum(edge, total) * room // total for edge in (ends - lengths, ends))
        return Spans(self.low[..., None] + low, self.low[..., None] + high)


def choose(condition: jax.Array, if_so: Spans, if_not: Spans) -> Spans:
    return Spans(*(jnp.where(condition, *edges) for edges in zip(if_so, if_not, strict=True)))


class Boxes(NamedTuple):
    """Rectangles, of which only those that are `drawn` count. All the arrays broadcast together."""

    x: Spans
    y: Spans
    drawn: ArrayLike = True

    def listed(self) -> jax.Array:
        """List them as `bitmap.rectangles` takes them."""
        x, y = (Spans(jnp.maximum(low, 0), high) for low, high in (self.x, self.y))
        is_drawn = self.drawn & (x.length > 0) & (y.length > 0)
        rows = x.low, y.low, y.length * is_drawn, x.length * is_drawn
        return jnp.stack(jnp.broadcast_arrays(*rows)).reshape(4, -1)


def painted(shape: Shape, *boxes: Boxes) -> jax.Array:
    """The packed tiles that lie in any of the boxes."""
    listed = jnp.concatenate([each.listed() for each in boxes], 1)
    return bitmap.rectangles(listed, max(shape), shape)


@dataclasses.dataclass(frozen=True)
class FloorPlan(Terrain):
    """A building runs along the map's longer side, or either way on a square.

    Floor that no door leads to becomes solid, as a shaft is.
    """

    connected: ClassVar[bool] = True

    @abc.abstractmethod
    def walls(self, dice: Dice, shape: Shape) -> jax.Array:
        """Draw the packed obstacles of a building that runs along x."""

    @jax.jit(static_argnums=(0, 2))
    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        dice = Dice(key)
        height, width = shape
        lengthwise = min(shape), max(shape)
        free = bitmap.complement(self.walls(dice, lengthwise), max(shape))
        walls = ~bitmap.unpack(regions.largest(free, lengthwise), max(shape))
        if height == width:
            return jnp.where(dice.chance(50), walls, walls.T)
        return walls if height < width else walls.T
