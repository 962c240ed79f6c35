"""Levels: maps to start on, whether they come from a key, a task, a spec or a file."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mars_jax.core.printing import dimensions, map_lines
from mars_jax.core.sensor import Lidar
from mars_jax.host import checks, pytree
from mars_jax.kernels import bitmap, rays
from mars_jax.kernels.bitmap import Array, Shape


@pytree.register
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Level:
    """A map to start on, which has bool[..., H, W] obstacles and a start.

    Leading axes make a set, which can be indexed.

    All levels of one width have the same pytree structure.

    Attributes:
        bits: uint32[..., H, words], the obstacles, packed. Padding is set.
        start: int32[..., 2], x then y.
        size: int32[..., 2], the height and width without padding.
        index: int32[...], its place in `params.levels` if it was drawn from there, or -1.
        cell_metres: float32[..., 2], a cell's height and width on the ground, or 0 if not known.
        cell_skew: float32[...], the metres by which each row lies to the side of the one above. It
            is 0 unless a projection shears the cells.
        start_is_default: bool[...]. Neither the user nor a file gave the start, so a game whose
            rover would be shut in there may choose another.
    """

    bits: Any
    start: Any
    size: Array
    index: Array
    cell_metres: Array
    cell_skew: Array
    start_is_default: Array
    width: int = pytree.static()

    def __init__(
        self, obstacles: ArrayLike | None = None, start: Any = None, **fields: Any
    ) -> None:
        """Make a level, whose default start is (0, 0).

        `dataclasses.replace` passes `fields` and no `obstacles`.
        """
        if obstacles is None and fields:
            fields["start"] = start
        elif fields:
            raise TypeError(f"Level() got an unexpected keyword argument {min(fields)!r}")
        else:
            fields = _checked_fields(obstacles, start)
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, fields[field.name])

    @staticmethod
    def packed(bits: Array, start: Array, width: int, size: Array | None = None) -> "Level":
        """A level from obstacles that are packed already. Nothing is checked."""
        batch = bits.shape[:-2]
        if size is None:
            size = np.full((*batch, 2), (bits.shape[-2], width), np.int32)
        return Level(
            bits=bits,
            start=start,
            size=size,
            index=np.full(batch, -1, np.int32),
            cell_metres=np.zeros((*batch, 2), np.float32),
            cell_skew=np.zeros(batch, np.float32),
            start_is_default=np.zeros(batch, bool),
            width=width,
        )

    @property
    def obstacles(self) -> Any:
        """The obstacles, as bool[..., H, W]."""
        return bitmap.unpack(self.bits, self.width)

    @property
    def shape(self) -> Shape:
        """The map's (H, W), padding included."""
        return self.bits.shape[-2], self.width

    @property
    def at(self) -> "_Place":
        """`levels.at[i].set(level)` is a copy of a set with that level in place i."""
        return _Place(self)

    def replace(self, *, obstacles: ArrayLike | None = None, start: Any = None) -> "Level":
        """A copy with other obstacles or another start. Padding stays as it is."""
        obstacles = self.obstacles if obstacles is None else obstacles
        new = Level(obstacles, self.start if start is None else start)
        if new.bits.shape != self.bits.shape or new.width != self.width:
            return new
        walled = new.bits | bitmap.padding(self.size, self.shape)
        level = dataclasses.replace(self.without_index(), bits=walled)
        return level if start is None else level.with_start(new.start)

    def with_start(self, start: Array, is_default: bool = False) -> "Level":
        """A copy with another int32[..., 2] start, which is not checked."""
        flags = np.full(self.bits.shape[:-2], is_default)
        return dataclasses.replace(self, start=start, start_is_default=flags)

    def with_scale(self, height: float, width: float, skew: float = 0.0) -> "Level":
        """A copy of one level whose cells have this size on the ground, in metres."""
        metres = np.array([height, width], np.float32)
        return dataclasses.replace(self, cell_metres=metres, cell_skew=np.array(skew, np.float32))

    def without_index(self) -> "Level":
        return dataclasses.replace(self, index=np.full(self.bits.shape[:-2], -1, np.int32))

    def padded_to(self, shape: Shape) -> "Level":
        """Pad the level on the right and below."""
        if self.shape == shape:
            return self
        self.check_fits(shape)
        bits = bitmap.resized(self.bits, shape) | bitmap.padding(self.size, shape)
        return dataclasses.replace(self, bits=bits, width=shape[1])

    def check_fits(self, shape: Shape) -> None:
        if self.shape[0] > shape[0] or self.shape[1] > shape[1]:
            raise ValueError(
                f"the level is {dimensions(self.shape)}, larger than the environment's "
                f"{dimensions(shape)}; make the environment with "
                f"{checks.argument('grid_size', tuple(map(max, self.shape, shape)))}"
            )

    def trimmed(self) -> "Level":
        """Cut off the padding that all its levels have, on the host."""
        level = jax.device_get(self)
        shape = tuple(level.size.reshape(-1, 2).max(0).tolist())
        return dataclasses.replace(level, bits=bitmap.resized(level.bits, shape), width=shape[1])

    def check_starts(self) -> "Level":
        """Return the level, unless a concrete start is off the map or on a concrete obstacle."""
        if not pytree.is_concrete(self.start):
            return self
        x, y = np.asarray(self.start).reshape(-1, 2).T
        of = " of level {}" * (self.start.ndim > 1)
        for axis, places, side in zip("yx", (y, x), self.shape, strict=True):
            for i in np.flatnonzero((places < 0) | (places >= side))[:1]:
                checks.integer(f"the start's {axis}{of.format(i)}", int(places[i]), 0, side - 1)
        if pytree.is_concrete(self.bits):
            for i in np.flatnonzero(bitmap.get_on_host(self.bits, x, y))[:1]:
                raise ValueError(
                    f"the start ({x[i]}, {y[i]}){of.format(i)} is an obstacle; "
                    "free it or pass another start"
                )
        return self

    def attainable_coverage(
        self, lidar_range: int = 8, lidar_channels: int = 32
    ) -> float | np.ndarray:
        """The share of all cells in sight from where the rover can drive; of a set, an array."""
        from scipy import ndimage

        if self.bits.ndim > 2:
            return np.array([x.attainable_coverage(lidar_range, lidar_channels) for x in self])
        reach = checks.integer("lidar_range", lidar_range, 1, 32)
        sensor = Lidar(reach, checks.integer("lidar_channels", lidar_channels, 1, 360))
        level = self.trimmed()
        regions = ndimage.label(~level.obstacles)[0]
        x, y = level.start
        return float(rays.seen_from_any(sensor, level.obstacles, regions == regions[y, x]).mean())

    def __len__(self) -> int:
        if self.bits.ndim == 2:
            raise TypeError("one level has no length; make a set with stack_levels")
        return len(self.bits)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> "Level":
        index = _checked_index(index, len(self))
        source = pytree.on_device(self) if pytree.is_traced(index) else self
        return jax.tree.map(lambda leaf: leaf[index], source)

    def __iter__(self) -> Iterator["Level"]:
        source = self if pytree.is_traced(self) else jax.device_get(self)
        return (source[i] for i in range(len(self)))

    def __repr__(self) -> str:
        if not pytree.has_values(self):
            return f"Level(bits={self.bits!r}, start={self.start!r})"
        if batch := self.bits.shape[:-2]:
            return f"Level({dimensions(batch)} levels of {dimensions(self.shape)})"
        level = self.trimmed()
        return "\n".join(map_lines(np.array(True), level.obstacles, level.start))


def _checked_fields(obstacles: Any, start: Any) -> dict[str, Any]:
    cells = pytree.array_module(obstacles).asarray(obstacles)
    if cells.ndim < 2 or 0 in cells.shape[-2:]:
        raise ValueError(f"a map is bool[H, W], but this has shape {cells.shape}")
    if pytree.is_concrete(cells) and cells.dtype != bool and not np.isin(cells, (0, 1)).all():
        raise ValueError("the map must hold only True and False, or 1 and 0")

    position = pytree.array_module(start).asarray((0, 0) if start is None else start)
    one_each = (*cells.shape[:-2], 2)
    if position.shape not in ((2,), one_each) or position.dtype.kind not in "iu":
        raise ValueError(f"start must be two integers, (x, y), not {checks.brief(start)}")
    position = pytree.array_module(position).broadcast_to(position, one_each)

    pack: Any = bitmap.pack if pytree.is_traced(cells) else bitmap.pack_on_host
    level = Level.packed(pack(cells != 0), position, cells.shape[-1]).check_starts()
    level = level.with_start(position.astype(np.int32), is_default=start is None)
    is_set = cells.ndim > 2
    return pytree.fields_of(pytree.on_device(level) if is_set else level)


@dataclasses.dataclass(frozen=True)
class _Place:
    levels: Level
    index: Any = ...

    def __getitem__(self, index: Any) -> "_Place":
        return _Place(self.levels, _checked_index(index, len(self.levels)))

    def set(self, level: Level) -> Level:
        new = check_level(level).padded_to(self.levels.shape).without_index()
        return jax.tree.map(lambda old, x: jnp.asarray(old).at[self.index].set(x), self.levels, new)


def _checked_index(index: Any, count: int) -> Any:
    if isinstance(index, int | np.integer):  # JAX would take the nearest level instead.
        return range(count)[index]
    return np.asarray(index) if isinstance(index, list) else index


def check_level(value: object) -> Level:
    """Refuse anything but a level."""
    if not isinstance(value, Level):
        raise ValueError(
            f"a level is a mars_jax.Level(obstacles, start), not {checks.brief(value)}"
        )
    return value


def check_one_level(value: object) -> Level:
    """Refuse a set of levels too."""
    level = check_level(value)
    if level.bits.ndim != 2:
        raise ValueError(
            f"this is a set of {len(level)} levels; pick one with levels[i], or use vmap"
        )
    return level


def stack_levels(levels: Iterable[Level] | Mapping[Any, Level]) -> Level:
    """Stack levels into a set, along a leading axis.

    Smaller levels are padded on the right and below; that is off the map.
    """
    each = list(map(check_level, levels.values() if isinstance(levels, Mapping) else levels))
    if not each:
        raise ValueError("the set of levels is empty")
    if any(level.bits.ndim != 2 for level in each):
        raise ValueError("stack_levels takes single levels; to join sets, pass [*a, *b]")
    height, width = np.max([level.shape for level in each], 0).tolist()
    xp = pytree.array_module(each)
    each = [(x if xp is jnp else jax.device_get(x)).padded_to((height, width)) for x in each]
    stacked = jax.tree.map(lambda *leaves: xp.stack(leaves), *each)
    return pytree.on_device(stacked.without_index())
