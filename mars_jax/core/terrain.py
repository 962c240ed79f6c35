"""Terrains draw obstacles from a key or a seed."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mars_jax.kernels import bitmap, prng
from mars_jax.kernels.bitmap import Shape

FIRST_SEEDS = {"train": 0, "test": 1_000_000}
"""Task i of a split has this seed plus i."""


class Terrain(abc.ABC):
    """A terrain draws obstacles from a key. It must be hashable.

    Attributes:
        connected: its free cells are always one region, which spares each reset a flood.
        thins: it takes `obstacle_share`, in `thinned`.
    """

    connected: ClassVar[bool] = False
    thins: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        """Draw the obstacles, as bool[H, W] or packed."""

    def thinned(self, key: jax.Array, shape: Shape, share: ArrayLike | None) -> jax.Array:
        """Draw only this share of the obstacles."""
        raise ValueError("obstacle_share needs a terrain of rectangles")

    def draw(self, key: jax.Array, shape: Shape, share: ArrayLike | None) -> jax.Array:
        return self(key, shape) if share is None else self.thinned(key, shape, share)


class Thinnable(Terrain):
    """A terrain that writes `thinned` alone, and takes a share of None there for all."""

    thins: ClassVar[bool] = True

    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        return self.thinned(key, shape, None)


@dataclasses.dataclass(frozen=True)
class FunctionTerrain(Terrain):
    """A user's function of (key, shape)."""

    function: Callable[[jax.Array, Shape], jax.Array]

    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        return self.function(key, shape)


def as_terrain(terrain: Callable[[jax.Array, Shape], jax.Array]) -> Terrain:
    return terrain if isinstance(terrain, Terrain) else FunctionTerrain(terrain)


@dataclasses.dataclass(frozen=True)
class Rectangles(Thinnable):
    """A terrain of `count` rectangles that may overlap, with sides from `sides[0]` to `sides[1]`.

    `margins` are the rows and columns without anchors, at the top left and at the bottom right.
    By default they keep (0, 0) and its neighbours free.
    """

    count: int
    sides: tuple[int, int]
    margins: tuple[int, int] = (1, 1)

    def thinned(self, key: jax.Array, shape: Shape, share: ArrayLike | None) -> jax.Array:
        boxes = draw_integers(key, self.ranges(shape), self.count)
        return bitmap.rectangles(first_share(boxes, share), self.sides[1], shape)

    def seeded_boxes(self, seed: int, shape: Shape) -> np.ndarray:
        """int[count, 4]: x, y, height and width."""
        low, high = zip(*((span.start, span.stop) for span in self.ranges(shape)), strict=True)
        return np.random.RandomState(seed).randint(low, high, (self.count, 4))

    def from_seed(self, seed: int, shape: Shape) -> np.ndarray:
        """The bool[H, W] obstacles of a task, from NumPy's frozen legacy stream."""
        obstacles = np.zeros(shape, bool)
        for x, y, tall, wide in self.seeded_boxes(seed, shape).tolist():
            obstacles[y : y + tall, x : x + wide] = True
        return obstacles

    def ranges(self, shape: Shape) -> list[range]:
        """What x, y, height and width are drawn from, in the order of drawing."""
        before, after = self.margins
        y, x = (range(before, max(before + 1, size - after)) for size in shape)
        side = range(self.sides[0], self.sides[1] + 1)
        return [x, y, side, side]


@dataclasses.dataclass(frozen=True)
class Cleared(Thinnable):
    """A packed terrain with the start and its neighbours kept free."""

    terrain: Terrain
    start: tuple[int, int]

    def thinned(self, key: jax.Array, shape: Shape, share: ArrayLike | None) -> jax.Array:
        return self.terrain.draw(key, shape, share) & ~around(self.start, shape)


def first_share(
    boxes: jax.Array, share: ArrayLike | None, order: bitmap.Array | None = None
) -> jax.Array:
    """Keep a share of int32[4, n] rectangles, in some order, and give the rest no size."""
    if share is None:
        return boxes
    order = np.arange(boxes.shape[1]) if order is None else order
    placed = order + 0.5 < jnp.asarray(share, jnp.float32) * boxes.shape[1]
    return jnp.concatenate([boxes[:2], boxes[2:] * placed])


def around(position: tuple[int, int], shape: Shape) -> np.ndarray:
    """The cell at (x, y) and its neighbours, packed."""
    y, x = np.indices(shape)
    return bitmap.pack_on_host(abs(x - position[0]) + abs(y - position[1]) <= 1)


def draw_integers(key: jax.Array, ranges: list[range], count: int) -> jax.Array:
    """Draw int32[len(ranges), count], each row uniform over its range to one part in 65,536."""
    sizes = [len(span) for span in ranges]
    if math.prod(sizes) <= 2**16:
        # Random bits are the dearest part of a reset, so one word serves as all the digits.
        word = prng.words(key, count)
        words = [word // math.prod(sizes[:i]) for i in range(len(sizes))]
    else:
        words = list(jax.random.bits(key, (len(sizes), count), jnp.uint32))
    rows = zip(words, ranges, strict=True)
    return jnp.stack([(word % len(span)).astype(jnp.int32) + span.start for word, span in rows])
