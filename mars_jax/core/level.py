"""A map to start on: the one form of it, whether a key, a task, a spec or a file gave it."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax._host import checks
from mars_jax.core import _pytree, bitmap
from mars_jax.core.bitmap import Shape


@_pytree.register
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Level(metaclass=abc.ABCMeta):
    """bool[..., H, W] obstacles and a start. Leading axes make a set, which can be indexed.

    Attributes:
        bits: uint32[..., H, words], the obstacles, packed. Padding is set.
        start: int32[..., 2], x then y.
        size: int32[..., 2], the height and width without padding; None if there is none.
        index: int32[], its place in `params.levels`, if it was drawn from there.
    """

    bits: Any
    start: Any
    size: Any
    index: Any
    width: int = _pytree.static()

    def __init__(self, obstacles: Any, start: Any = (0, 0)) -> None:
        xp: Any = jnp if _pytree.is_traced((obstacles, start)) else np
        cells = jnp.asarray(obstacles) if _pytree.is_traced(obstacles) else np.asarray(obstacles)
        position = jnp.asarray(start) if _pytree.is_traced(start) else np.asarray(start)
        if cells.ndim < 2 or 0 in cells.shape[-2:]:
            raise ValueError(f"a map is bool[H, W], but this has shape {cells.shape}")
        if _pytree.is_concrete(cells) and cells.dtype != bool and not np.isin(cells, (0, 1)).all():
            raise ValueError("the map must hold only True and False, or 1 and 0")
        starts = (*cells.shape[:-2], 2)
        if position.shape not in ((2,), starts) or position.dtype.kind not in "iu":
            raise ValueError(f"start must be two integers, (x, y), not {checks.brief(start)}")
        pack: Any = bitmap.pack if _pytree.is_traced(cells) else bitmap.pack_on_host
        bits, width = pack(cells != 0), cells.shape[-1]
        _check_starts(bits, xp.broadcast_to(position, starts) if xp is np else position, width)
        position = xp.broadcast_to(position, starts).astype(np.int32)
        if cells.ndim > 2:
            bits, position = _pytree.on_device((bits, position))
        vars(self).update(vars(_packed(bits, position, width)))

    @property
    def obstacles(self) -> Any:
        """bool[..., H, W]."""
        return bitmap.unpack(self.bits, self.width)

    @property
    def shape(self) -> Shape:
        """(H, W), padding included."""
        return self.bits.shape[-2], self.width

    def replace(self, *, obstacles: Any = None, start: Any = None) -> "Level":
        """A copy with other obstacles or another start. Padding stays as it is."""
        new = Level(
            self.obstacles if obstacles is None else obstacles,
            self.start if start is None else start,
        )
        if self.size is None or new.shape != self.shape:
            return new
        return _changed(new, size=self.size, bits=new.bits | bitmap.padding(self.size, self.shape))

    def __len__(self) -> int:
        if self.bits.ndim == 2:
            raise TypeError("one level has no length; make a set with stack_levels")
        return len(self.bits)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> "Level":
        len(self)
        if isinstance(index, int | np.integer):  # JAX would take the nearest level instead.
            index = range(len(self))[index]
        index = np.asarray(index) if isinstance(index, list) else index
        source = _pytree.on_device(self) if _pytree.is_traced(index) else self
        return jax.tree.map(lambda leaf: leaf[index], source)

    def __iter__(self) -> Iterator["Level"]:
        source = self if _pytree.is_traced(self) else jax.device_get(self)
        return (source[i] for i in range(len(self)))

    def __repr__(self) -> str:
        if not _pytree.is_concrete(self.bits) or not _pytree.is_concrete(self.start):
            return f"Level(bits={self.bits!r}, start={self.start!r})"
        if self.bits.ndim > 2:
            return "Level({} levels of {}×{})".format(
                "×".join(map(str, self.bits.shape[:-2])), *self.shape
            )
        level = _trimmed(self)
        symbols = np.where(level.obstacles, "#", ".")
        symbols[(level.start[::-1] == np.indices(level.shape).T).all(-1).T] = "@"
        return "\n".join(map("".join, symbols))


def stack_levels(levels: Iterable[Level] | Mapping[Any, Level]) -> Level:
    """Add a leading axis. Smaller levels are padded on the right and below; that is off the map."""
    listed = levels.values() if isinstance(levels, Mapping) else levels
    each = [_as_level(level) for level in listed]
    if not each:
        raise ValueError("the set of levels is empty")
    if any(level.bits.ndim != 2 for level in each):
        raise ValueError("stack_levels takes single levels; to join sets, pass [*a, *b]")
    height, width = (max(sides) for sides in zip(*(level.shape for level in each), strict=True))
    xp: Any = jnp if _pytree.is_traced(each) else np
    each = [
        _fitted(level if xp is jnp else jax.device_get(level), (height, width)) for level in each
    ]
    if any(level.size is not None for level in each):
        each = [_sized(level) for level in each]
    each = [_changed(level, index=None) for level in each]
    return _pytree.on_device(jax.tree.map(lambda *leaves: xp.stack(leaves), *each))


def _packed(bits: Any, start: Any, width: int, size: Any = None) -> Level:
    return _pytree.assemble(Level, bits=bits, start=start, size=size, index=None, width=width)


def _changed(level: Level, **changes: Any) -> Level:
    return _pytree.assemble(Level, **vars(level) | changes)


def _as_level(value: Any) -> Level:
    if not isinstance(value, Level):
        raise ValueError(
            f"a level is a mars_jax.Level(obstacles, start), not {checks.brief(value)}"
        )
    # A map from a file keeps its cells unpacked.
    return value if hasattr(value, "bits") else Level(value.obstacles, value.start)


def _as_set(value: Any) -> Level:
    """A set as it is; a list, a dict or a single level, stacked."""
    if isinstance(value, Level):
        value = _as_level(value)
        return stack_levels([value]) if getattr(value.bits, "ndim", None) == 2 else value
    if not isinstance(value, Iterable) or isinstance(value, str) or hasattr(value, "shape"):
        raise ValueError(
            f"levels must be mars_jax.Level objects, stacked or listed, not {checks.brief(value)}"
        )
    return stack_levels(value)


def _sized(level: Level) -> Level:
    """With a `size` even if it has no padding, so that all such have one structure."""
    if level.size is not None:
        return level
    size = np.broadcast_to(np.array(level.shape, np.int32), level.start.shape).copy()
    on_host = isinstance(level.start, np.ndarray)
    return _changed(level, size=size if on_host else _pytree.on_device(size))


def _fitted(level: Level, shape: Shape) -> Level:
    """Padded to this shape."""
    if level.shape == shape:
        return level
    if level.shape[0] > shape[0] or level.shape[1] > shape[1]:
        raise ValueError(
            "the level is {}×{}, larger than the environment's {}×{}; ".format(*level.shape, *shape)
            + f"make the environment with grid_size={tuple(map(max, level.shape, shape))}"
        )
    level, xp = _sized(level), cast(Any, np if isinstance(level.bits, np.ndarray) else jnp)
    more = [(0, shape[0] - level.shape[0]), (0, bitmap.words(shape[1]) - level.bits.shape[-1])]
    bits = xp.pad(level.bits, [(0, 0)] * (level.bits.ndim - 2) + more)
    return _changed(level, bits=bits | bitmap.padding(level.size, shape), width=shape[1])


def _trimmed(level: Level) -> Level:
    """On the host: one level without its padding."""
    level = jax.device_get(level)
    if level.size is None:
        return level
    height, width = level.size.tolist()
    return _packed(bitmap.pack_on_host(level.obstacles[:height, :width]), level.start, width)


def _check_starts(bits: Any, starts: Any, width: int) -> None:
    """Raise if a concrete start is off the map, or on a concrete obstacle."""
    if not _pytree.is_concrete(starts):
        return
    x, y = np.asarray(starts).reshape(-1, 2).T
    several = np.ndim(starts) > 1

    def of(i: int) -> str:
        return f" of level {i}" * several

    for axis, places, side in ("x", x, width), ("y", y, bits.shape[-2]):
        for i in np.flatnonzero((places < 0) | (places >= side))[:1]:
            checks.integer(f"the start's {axis}{of(i)}", int(places[i]), 0, side - 1)
    if _pytree.is_concrete(bits):
        words = np.asarray(bits).reshape(-1, *bits.shape[-2:])[np.arange(len(x)), y, x >> 5]
        for i in np.flatnonzero(words >> (x & 31).astype(np.uint32) & 1)[:1]:
            raise ValueError(
                f"the start ({x[i]}, {y[i]}){of(i)} is an obstacle; free it or pass another start"
            )
