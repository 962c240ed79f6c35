"""Kinds of object, and the biomes in which they grow."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.observations import Color
from mars_jax.core.terrain import Terrain, around
from mars_jax.host import checks
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.variants.config import MAX_SIDE, Checked, option
from mars_jax.variants.forager import sowing
from mars_jax.variants.forager.schedules import Constant

LONGEST_WAIT = 10**7


@dataclasses.dataclass(frozen=True)
class Delay(Checked):
    """Steps until an object is back: uniform in [low, high], plus normal noise; at least 1."""

    low: int = option(1, checks.integer, 1, LONGEST_WAIT)
    high: int = option(1, checks.integer, 1, LONGEST_WAIT)
    deviation: float = option(0.0, checks.number, 0, LONGEST_WAIT)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("high", self.high, self.low, LONGEST_WAIT)

    @classmethod
    def fixed(cls, steps: int) -> Self:
        return cls(steps, steps)

    @classmethod
    def uniform(cls, low: int, high: int) -> Self:
        return cls(low, high)

    @classmethod
    def normal(cls, mean: int, deviation: float) -> Self:
        return cls(mean, mean, deviation)


def _color(name: str, value: Any) -> Color:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError(f"{name} must be (red, green, blue), not {checks.brief(value)}")
    red, green, blue = (checks.integer(name, part, 0, 255) for part in value)
    return red, green, blue


def _schedule(name: str, value: Any) -> Any:
    is_schedule = callable(value) and isinstance(value, Hashable)
    return value if is_schedule else Constant(checks.number(name, value))


def _delay(name: str, value: Any) -> Delay:
    if isinstance(value, Delay):
        return value
    return Delay.fixed(checks.integer(name, value, 1, LONGEST_WAIT))


@dataclasses.dataclass(frozen=True)
class Kind(Checked):
    """A kind of object.

    Attributes:
        reward: paid for driving onto it; a number or a `Schedule`.
        respawn: a number of steps, or a `Delay`.
        blocking: it stops the rover and the LIDAR, and so is never collected.
        collectable: it goes when the rover drives onto it, and is back after `respawn`.
        anywhere: once collected, it comes back on any free cell of its biome.
        expiry: after so many steps on the map it goes, and is back in place after `respawn`.
        digestion: steps by which its reward is late.
        random_color: in "rgb" and "image", each life and each renewal gives it a new colour.
        family: kinds of one family share a value in "grid", and a channel in "object".
    """

    name: str
    color: Color = option((255, 255, 255), _color)
    reward: Any = option(0.0, _schedule)
    blocking: bool = option(False, checks.boolean)
    collectable: bool = option(True, checks.boolean)
    respawn: Any = option(100, _delay)
    anywhere: bool = option(False, checks.boolean)
    expiry: int | None = option(None, checks.optional(checks.integer), 1, LONGEST_WAIT)
    digestion: int = option(0, checks.integer, 0, 1024)
    random_color: bool = option(False, checks.boolean)
    family: str | None = None


@dataclasses.dataclass(frozen=True)
class Renewal(Checked):
    """A renewal resows all but a biome's blocking objects, once `after` have been collected in it.

    Its kinds then draw their `random_color` and their `RandomFourier` anew. That happens at most
    so many `times`, or for ever.
    """

    after: int = option(1000, checks.integer, 1, 2**30)
    times: int | None = option(None, checks.optional(checks.integer), 1, 2**30)


def _renewal(name: str, value: Any) -> Renewal | None:
    return value if isinstance(value, Renewal | None) else Renewal(value)


def _by_kind(name: str, value: Any, what: str) -> tuple:
    pairs = tuple(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(pairs, tuple) or not all(
        isinstance(pair, tuple) and isinstance(pair[0], Kind) for pair in pairs
    ):
        raise ValueError(f"{name} must map each Kind to {what}, not {checks.brief(value)}")
    return pairs


def _counts(name: str, value: Any) -> tuple[tuple[Kind, int], ...]:
    return tuple(
        (kind, checks.integer(f"the count of {kind.name}", count, 0, MAX_SIDE**2))
        for kind, count in _by_kind(name, value, "a number of objects")
    )


def _frequencies(name: str, value: Any) -> tuple[tuple[Kind, float], ...]:
    pairs = _by_kind(name, value, "a share of the cells")
    pairs = tuple(
        (kind, checks.number(f"the frequency of {kind.name}", share, 0, 1)) for kind, share in pairs
    )
    if (total := sum(share for _, share in pairs)) > 1 + 1e-9:
        raise ValueError(f"a biome's frequencies may sum to 1 at most, not {total:g}")
    return pairs


@dataclasses.dataclass(frozen=True)
class Biome(Checked):
    """A rectangle from `start` (x, y) up to but not including `stop`, with `{kind: frequency}`.

    Attributes:
        counts: `{kind: number}`, in place of frequencies, for exactly so many objects.
        overlay: it is sown last, on the cells that the other biomes have left vacant.
        renewal: a `Renewal`, or just its number of objects.
    """

    start: tuple[int, int] = option((0, 0), checks.pair, 0, MAX_SIDE)
    stop: tuple[int, int] = option((1, 1), checks.pair, 1, MAX_SIDE)
    frequencies: Any = option((), _frequencies)
    counts: Any = option((), _counts)
    overlay: bool = option(False, checks.boolean)
    renewal: Any = option(None, _renewal)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start[0] >= self.stop[0] or self.start[1] >= self.stop[1]:
            raise ValueError(f"the biome from {self.start} to {self.stop} has no cells")
        if self.frequencies and self.counts:
            raise ValueError("give a biome frequencies or counts, not both")
        cells = (self.stop[0] - self.start[0]) * (self.stop[1] - self.start[1])
        checks.integer("a biome's number of objects", sum(n for _, n in self.counts), 0, cells)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(kind for kind, _ in self.frequencies or self.counts)

    def with_kinds(self, change: Callable[[Kind], Kind]) -> Self:
        frequencies = tuple((change(kind), share) for kind, share in self.frequencies)
        counts = tuple((change(kind), count) for kind, count in self.counts)
        return self.replace(frequencies=frequencies, counts=counts)

    def cells(self, shape: Shape) -> np.ndarray:
        """The biome's rectangle, as bool[H, W]."""
        cells = np.zeros(shape, bool)
        cells[self.start[1] : self.stop[1], self.start[0] : self.stop[0]] = True
        return cells


def check_biomes(name: str, value: Any) -> tuple[Biome, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(biome, Biome) for biome in value):
        raise ValueError(f"{name} must be a list of Biome, not {checks.brief(value)}")
    checks.integer("the number of biomes", len(value), 0, 255)
    return tuple(value)


@dataclasses.dataclass(frozen=True)
class Zones(Checked, Terrain):
    """Biomes on a map; where they overlap, the later one holds.

    As a `terrain=` of an exploration env, the blocking kinds become its obstacles.
    """

    biomes: tuple[Biome, ...] = option((), check_biomes)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """The kinds of object, in order of first mention.

        On a map of objects, kind i is i + 1, and 0 is none.
        """
        return tuple(dict.fromkeys(kind for biome in self.biomes for kind in biome.kinds))

    def column(self, read: Callable[[Kind], Any], none: Any, dtype: type) -> jax.Array:
        """List one property of every kind as [kinds + 1], to index with objects."""
        return jnp.array([none, *map(read, self.kinds)], dtype)

    def are_collectable(self, objects: jax.Array) -> jax.Array:
        return self.column(lambda kind: kind.collectable, False, bool)[objects]

    def are_blocking(self, objects: jax.Array) -> jax.Array:
        return self.column(lambda kind: kind.blocking, False, bool)[objects]

    def index(self, shape: Shape) -> np.ndarray:
        """Each cell's biome, from 1; 0 for none (uint8[H, W])."""
        index = np.zeros(shape, np.uint8)
        for number, biome in enumerate(self.biomes, 1):
            left, top = biome.start
            right, bottom = biome.stop
            if bottom > shape[0] or right > shape[1]:
                raise ValueError(
                    f"the biome from {biome.start} to {biome.stop} "
                    f"is off the {shape[0]}×{shape[1]} map"
                )
            index[top:bottom, left:right] = number
        return index

    def sow(self, key: jax.Array, shape: Shape, taken: Any = False) -> jax.Array:
        """Sow uint8[H, W] objects, on the cells that are not bool[H, W] `taken`."""
        vacant = jnp.broadcast_to(~jnp.asarray(taken), shape)
        ground = Zones(tuple(biome for biome in self.biomes if not biome.overlay))
        owners = ground.index(shape)
        tails = np.array([self._tails(()), *(self._tails(x.frequencies) for x in ground.biomes)])
        objects = jnp.zeros(shape, jnp.uint8)
        if tails.any():
            objects = sowing.draw_kinds(key, tails[owners]) * vacant

        def replace(objects: jax.Array, scatter: sowing.Scatter, own: jax.Array) -> jax.Array:
            return jnp.where(own, scatter(vacant), objects)

        def add(objects: jax.Array, scatter: sowing.Scatter, _: None) -> jax.Array:
            return objects + scatter((objects == 0) & vacant)

        counted = [
            (self.seeds(biome, shape), owners == number)
            for number, biome in enumerate(ground.biomes, 1)
            if biome.counts
        ]
        overlays = [(self.seeds(biome, shape), None) for biome in self.biomes if biome.overlay]
        objects = sowing.in_turn(key, counted, replace, objects)
        return sowing.in_turn(key, overlays, add, objects)

    def seeds(
        self, biome: Biome, shape: Shape, walls: bool = True
    ) -> sowing.ByCount | sowing.ByFrequency:
        """Give one biome as arrays, with or without its blocking objects."""
        stream = np.uint32(1 + self.biomes.index(biome))
        allowed = np.array([True, *(walls or not kind.blocking for kind in self.kinds)])
        inside = biome.cells(shape)
        if not biome.counts:
            return sowing.ByFrequency(stream, inside, self._tails(biome.frequencies), allowed)
        kinds = np.array([1 + self.kinds.index(kind) for kind, _ in biome.counts], np.uint8)
        objects = kinds.repeat([count for _, count in biome.counts])
        cells = np.flatnonzero(inside).astype(np.int32)
        return sowing.ByCount(stream, cells, objects[allowed[objects]])

    def _tails(self, frequencies: Iterable[tuple[Kind, float]]) -> np.ndarray:
        """The share of each kind and all after it, as float32[kinds]."""
        shares = np.zeros(len(self.kinds), np.float32)
        for kind, share in frequencies:
            shares[self.kinds.index(kind)] += share
        return shares[::-1].cumsum()[::-1]

    def blocks(self, objects: jax.Array) -> jax.Array:
        """Pack those of uint8[H, W] objects that block."""
        return bitmap.pack(self.are_blocking(objects))

    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        return self.blocks(self.sow(key, shape)) & ~around((0, 0), shape)
