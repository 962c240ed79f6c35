"""Users' own maps: text, tables, arrays, images, ROS maps and heights, as levels."""

import abc
import io
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from mars_jax._host import checks, reading
from mars_jax._host.files import StrPath
from mars_jax.core import _pytree
from mars_jax.core.level import Level
from mars_jax.tasks import _image_maps, _text_maps
from mars_jax.tasks._image_maps import MAX_PIXELS
from mars_jax.tasks._text_maps import START, WALL
from mars_jax.variants.config import MAX_SIDE

MAX_MAP_BYTES = 16 * 2**20
MAX_IMAGE_BYTES = 512 * 2**20

_IMAGE_SUFFIXES: tuple[str, ...] = (
    ".png",
    ".pgm",
    ".pbm",
    ".ppm",
    ".pnm",
    ".bmp",
    ".gif",
    ".jpg",
    ".jpeg",
)
_IMAGE_SUFFIXES += (".tif", ".tiff", ".npy")
_YAML_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (".txt", ".map", ".csv", ".tsv", *_YAML_SUFFIXES, *_IMAGE_SUFFIXES)
_NOTABLE_LOSS = 0.02


class _AnyLevel(abc.ABCMeta):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Level)


class Map(Level, metaclass=_AnyLevel):
    """Calling it gives an ordinary `Level`, but one whose `start` reads as a tuple."""

    def __new__(cls, obstacles: Any = None, start: Any = (0, 0)) -> Any:
        if obstacles is None:  # A pickle, which fills it in.
            return object.__new__(Level)
        level = Level(obstacles, start)
        return _pytree.changed(level, start=tuple(level.start.tolist()))


def load_map(
    path: StrPath,
    start: tuple[int, int] | None = None,
    cell_size: int = 1,
    threshold: float | None = None,
    max_slope: float | None = None,
    metres_per_cell: float | None = None,
) -> Level:
    """Read a map of 2 to 1024 cells a side. The content, not the name, tells the format.

    Args:
        start: (x, y) in cells. By default the file's own, or else the first cell of the largest
            free region.
        cell_size: pixels to a cell's side. A cell is a wall if any of its pixels is.
        threshold: from 0 to 255; darker pixels are walls.
        max_slope: in degrees. The file then holds heights in metres, and steeper ground is wall.
        metres_per_cell: the distance between the file's heights, whatever `cell_size` is.
    """
    cell_size = checks.integer("cell_size", cell_size, 1, 4096)
    threshold = checks.optional(checks.number)("threshold", threshold, 0, 255)
    if (max_slope is None) != (metres_per_cell is None):
        raise ValueError("heights need both max_slope and metres_per_cell")
    if max_slope is not None and threshold is not None:
        raise ValueError("give threshold for a picture or max_slope for heights, not both")

    def check_size(height: int, width: int) -> None:
        if height * width > MAX_PIXELS:
            raise ValueError(f"{height}×{width} is past the limit of {MAX_PIXELS:,} pixels")
        shape = -(-height // cell_size), -(-width // cell_size)
        if min(shape) < 2 or max(shape) > MAX_SIDE:
            hint = f"; try cell_size={-(-max(height, width) // MAX_SIDE)}" * (max(shape) > MAX_SIDE)
            raise ValueError(
                "the map is {}×{}, but a side must be from 2 to {}{}".format(*shape, MAX_SIDE, hint)
            )

    content = _read(path)
    try:
        if max_slope is None:
            kinds = _kinds(content, Path(path).expanduser(), check_size, threshold)
        else:
            heights = _heights(content, path, check_size)
            check_size(*heights.shape)
            kinds = _too_steep(heights, max_slope, metres_per_cell)
        check_size(*kinds.shape)
        return _coarsened(kinds, cell_size, start, path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}".replace(f"{path}: {path} ", f"{path} ")) from None


def load_maps(folder_or_paths: StrPath | Iterable[StrPath], **options: Any) -> dict[str, Level]:
    """`load_map` on files and on the map files in folders -> {name: level}, in order of name.

    The names are the files' own, with as much of their folders as tells them apart.
    """
    given = [folder_or_paths] if isinstance(folder_or_paths, str | os.PathLike) else folder_or_paths
    paths: dict[Path, Path] = {}
    for path in (Path(path).expanduser() for path in given):
        for file in _maps_in(path) if path.is_dir() else [path]:
            paths.setdefault(Path(os.path.abspath(file)), file)  # noqa: PTH100
    if not paths:
        raise ValueError("no map was given")
    clash = len({path.name for path in paths}) < len(paths)
    root = os.path.commonpath(paths)
    return {
        whole.relative_to(root).as_posix() if clash else whole.name: load_map(path, **options)
        for whole, path in paths.items()
    }


def _maps_in(folder: Path) -> list[Path]:
    found = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in _SUFFIXES
        and not path.is_dir()
        and not path.name.lower().startswith((".", "readme", "license", "licence"))
    ]
    named = set()
    for path in (path for path in found if path.suffix.lower() in _YAML_SUFFIXES):
        try:
            named.add(
                _image_maps.read_ros(reading.lines_of(_read(path), path), path).image.resolve()
            )
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    if not found:
        raise ValueError(f"{folder} holds no map: no file in it ends in {' '.join(_SUFFIXES)}")
    return [path for path in found if path.resolve() not in named]


def _read(path: StrPath) -> bytes:
    is_binary = Path(path).suffix.lower() in _IMAGE_SUFFIXES
    return reading.read_bytes(path, MAX_IMAGE_BYTES if is_binary else MAX_MAP_BYTES)


def _kinds(
    content: bytes, path: Path, check: _image_maps.SizeCheck, threshold: float | None
) -> np.ndarray:
    if _image_maps.SIGNATURES.match(content):
        return _image_maps.read_kinds(content, check, threshold)
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        values = _array(content, check)
        if threshold is None and not np.isin(values, (0, 1)).all():
            raise ValueError("the array holds more than 0 and 1; give threshold= or max_slope=")
        return (values if threshold is None else ~(values >= threshold)).astype(np.uint8)
    lines = reading.lines_of(content, path)
    if any(map(_image_maps.ROS_KEY.match, lines[:200])):
        ros = _image_maps.read_ros(lines, path)
        return _image_maps.ros_kinds(_read(ros.image), check, ros, threshold)
    if threshold is not None:
        warnings.warn(f"threshold has no effect on {path}, which is text", stacklevel=3)
    return _text_maps.read_kinds(lines)


def _heights(content: bytes, path: StrPath, check: _image_maps.SizeCheck) -> np.ndarray:
    if _image_maps.SIGNATURES.match(content):
        return _image_maps.read_heights(content, check)
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return _array(content, check).astype(float)
    return _text_maps.read_heights(reading.lines_of(content, path))


def _array(content: bytes, check: _image_maps.SizeCheck) -> np.ndarray:
    stream, formats = io.BytesIO(content), np.lib.format
    old = formats.read_magic(stream) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(
        stream
    )
    if len(shape) != 2 or dtype.kind not in "biuf":
        raise ValueError(f"a map is a 2-D array of numbers, not {dtype}{list(shape)}")
    check(*shape)
    return np.load(io.BytesIO(content), allow_pickle=False)


def _too_steep(heights: np.ndarray, max_slope: Any, metres_per_cell: Any) -> np.ndarray:
    """Ground of unknown height or slope is wall too."""
    spacing = checks.number("metres_per_cell", metres_per_cell, 1e-9, 1e9)
    heights = np.where(np.isfinite(heights), heights, np.nan)
    slopes = np.degrees(np.arctan(np.hypot(*np.gradient(heights, spacing))))
    gentle = slopes <= checks.number("max_slope", max_slope, 0, 90)
    return (~gentle | np.isnan(heights)).astype(np.uint8)


def _coarsened(kinds: np.ndarray, size: int, start: Any, path: StrPath) -> Level:
    walls = fine = kinds == WALL
    for axis in (0, 1) if size > 1 else ():
        walls = np.logical_or.reduceat(walls, np.arange(0, walls.shape[axis], size), axis)
    if walls.all():
        raise ValueError("the map has no free cell" + f" at cell_size={size}" * (not fine.all()))
    regions = ndimage.label(~walls)[0]
    if start is not None:
        x, y = Level(walls, start).start.tolist()
    else:
        if len(marked := np.argwhere(kinds == START)):  # The free cell nearest to their middle.
            free = np.argwhere(~walls)
            y, x = free[np.square(free - (marked.mean(0) + 0.5) // size).sum(1).argmin()].tolist()
        else:
            largest = 1 + np.bincount(regions.ravel())[1:].argmax()
            y, x = divmod(int((regions == largest).argmax()), walls.shape[1])
    if size > 1:
        before = ndimage.label(~fine)[0][::size, ::size]
        kept = (regions == regions[y, x]).sum() / ((before == before[y, x]) & ~walls).sum()
        if kept < 1 - _NOTABLE_LOSS:
            warnings.warn(
                f"{path}: cell_size={size} closes passages, which cuts the reachable area "
                f"by {1 - kept:.0%}; try a smaller one",
                stacklevel=3,
            )
    return Map(walls, (x, y))
