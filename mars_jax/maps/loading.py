"""Users' own maps: text, tables, arrays, images, ROS maps and heights, as levels."""

import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax.core.level import Level
from mars_jax.host import checks
from mars_jax.host.files import StrPath
from mars_jax.kernels.regions import start_label
from mars_jax.maps import formats, rasters, slopes
from mars_jax.maps.extent import Extent, check_window
from mars_jax.maps.ground import Spacing
from mars_jax.maps.slopes import Heights
from mars_jax.maps.text_grids import LABELS, START, WALL
from mars_jax.variants.config import MAX_BUILDING_SIDE
from mars_jax.variants.waypoints.buildings import DUNGEON_TILE
from mars_jax.variants.waypoints.starts import ARIADNE_START

_NOTABLE_LOSS = 0.02
_MARVELS_START = 10


def load_map(
    path: StrPath,
    start: tuple[int, int] | str | None = None,
    cell_size: int = 1,
    threshold: float | None = None,
    max_slope: float | None = None,
    metres_per_cell: float | None = None,
    *,
    window: tuple[int, int, int, int] | None = None,
    no_data: float | None = None,
    height_unit: str | None = None,
    labels: str | None = None,
    max_side: int = MAX_BUILDING_SIDE,
) -> Level:
    """Read a map of 2 to 2048 cells a side. The content, not the name, tells the format.

    Args:
        start: (x, y) in cells. By default the file's own, or else the first cell of the largest
            free region, which for a floor plan with a margin is inside the building. A rover
            with a radius moves that cell to where it can drive. "ariadne" and "marvel" are
            where those benchmarks start on their maps. MARVEL has a `cell_size` of 2.
        cell_size: pixels to a cell's side. A cell is a wall if any of its pixels is.
        threshold: from 0 to 255; darker pixels are walls. Where the values are occupancies,
            those from this one up are.
        max_slope: in degrees. The file then holds heights, and steeper ground is wall.
        metres_per_cell: the side of one of the file's pixels, whatever `cell_size` is. By default
            it is the file's own, if it gives one, as measured on the ground.
        window: (x, y, width, height) in the file's pixels, to read that part alone.
        no_data: a stored height that marks missing ground, if the file does not say so itself.
        height_unit: such as "ft". By default it is the file's, or metres if that names none.
        labels: whether a table has a "header" row, an "index" column, "both" or "none". It is
            needed only where those could be data.
        max_side: a lower limit on the cells a side. Most games play up to 1024.
    """
    extent = Extent(
        cell_size=checks.integer("cell_size", cell_size, 1, 4096),
        window=check_window(window),
        max_side=checks.integer("max_side", max_side, 2, MAX_BUILDING_SIDE),
    )
    number = checks.optional(checks.number)
    threshold = number("threshold", threshold, 0, 255)
    max_slope = number("max_slope", max_slope, 0, 90)
    metres_per_cell = number("metres_per_cell", metres_per_cell, 1e-9, 1e9)
    no_data = number("no_data", no_data, -sys.float_info.max, sys.float_info.max)
    of_heights = {
        "no_data": no_data,
        "height_unit": height_unit,
    }
    for name, value in of_heights.items():
        if value is not None and max_slope is None:
            raise ValueError(
                f"{checks.named(name)} is for heights, which need {checks.named('max_slope')} too"
            )
    if max_slope is not None and threshold is not None:
        raise ValueError(
            f"give {checks.named('threshold')} for a picture "
            f"or {checks.named('max_slope')} for heights, not both"
        )
    labels = checks.optional(checks.choice)("labels", labels, LABELS)
    file = Path(path).expanduser()
    try:
        if max_slope is None:
            kinds, metres = formats.read_kinds(file, extent, threshold, labels)
            kinds = extent.cut(kinds)
            metres = metres_per_cell or metres or 0
            spacing: Any = Spacing(metres, metres)
        else:
            heights = formats.read_heights(file, extent, no_data, labels)
            if no_data is None:
                slopes.check_no_filler(heights.values)
            spacing = (
                Spacing(metres_per_cell, metres_per_cell) if metres_per_cell else heights.spacing
            )
            heights = Heights(heights.values, height_unit or heights.unit, spacing)
            kinds = slopes.too_steep(heights, max_slope)
        level = _coarsened(kinds, extent.cell_size, start, path)
        return level.with_scale(*(extent.cell_size * np.array(spacing.mean_cell(), np.float32)))
    except ValueError as error:
        named = str(error).startswith((f"{file} ", f"cannot read {file}", "writing "))
        raise ValueError(str(error) if named else f"{path}: {error}") from None


def load_maps(folder_or_paths: StrPath | Iterable[StrPath], **options: Any) -> dict[str, Level]:
    """Call `load_map` on files and on the maps in folders, and return the levels by sorted name.

    The names are the files' own, with as much of their folders as tells them apart.
    """
    given = [folder_or_paths] if isinstance(folder_or_paths, str | os.PathLike) else folder_or_paths
    paths: dict[Path, Path] = {}
    of_heights = options.get("max_slope") is not None
    for path in (Path(path).expanduser() for path in given):
        for file in _maps_in(path, of_heights) if path.is_dir() else [path]:
            paths.setdefault(Path(os.path.abspath(file)), file)  # noqa: PTH100
    if not paths:
        raise ValueError("no map was given")
    clash = len({path.name for path in paths}) < len(paths)
    root = os.path.commonpath(paths)
    names = {x: x.relative_to(root).as_posix() if clash else x.name for x in paths}
    return {_as_text(names[whole]): load_map(path, **options) for whole, path in paths.items()}


def _as_text(name: str) -> str:
    """Bytes of a file's name that are not UTF-8 become escapes, which can be saved and drawn."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _maps_in(folder: Path, of_heights: bool) -> list[Path]:
    suffixes = formats.SUFFIXES + rasters.SUFFIXES * of_heights
    found = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not path.name.lower().startswith((".", "readme", "license", "licence"))
    ]
    skipped = {part.resolve() for path in found for part in formats.not_maps(path)}
    if not (maps := [path for path in found if path.resolve() not in skipped]):
        raise ValueError(f"{folder} holds no map: no file in it ends in {' '.join(suffixes)}")
    return maps


def _ariadnes_start(kinds: np.ndarray, size: int) -> np.ndarray:
    marked = np.argwhere(kinds == START)
    if len(marked) != DUNGEON_TILE**2:
        raise ValueError(
            "it has no yellow block, as a DungeonMap has, so ARiADNE's start is not known; give "
            f"another with {checks.named('start')}"
        )
    return (marked.min(0)[::-1] + ARIADNE_START) // size


def _marvels_start(kinds: np.ndarray, size: int) -> np.ndarray:
    """Find the eleventh cell, row by row, that lies wholly in the marked block."""
    marked = np.argwhere(~_any_in_cells(kinds != START, size))
    if len(marked) <= _MARVELS_START:
        raise ValueError(
            "it has no block of grey 208, as MARVEL's maps have, so its start is not known; give "
            f"another with {checks.named('start')}, and the {checks.named('cell_size')} too"
        )
    return marked[_MARVELS_START, ::-1]


_NAMED_STARTS = {"ariadne": _ariadnes_start, "marvel": _marvels_start}


def _any_in_cells(pixels: np.ndarray, size: int) -> np.ndarray:
    for axis in (0, 1) if size > 1 else ():
        pixels = np.logical_or.reduceat(pixels, np.arange(0, pixels.shape[axis], size), axis)
    return pixels


def _coarsened(kinds: np.ndarray, size: int, start: Any, path: StrPath) -> Level:
    from scipy import ndimage

    fine = kinds == WALL
    walls = _any_in_cells(fine, size)
    if walls.all():
        cause = "" if fine.all() else f" at {checks.argument('cell_size', size)}"
        raise ValueError(f"the map has no free cell{cause}")
    regions = ndimage.label(~walls)[0]
    if isinstance(start, str):
        start = _NAMED_STARTS[checks.choice("start", start, _NAMED_STARTS)](kinds, size)
    marked = np.argwhere(kinds == START)
    if start is not None:
        x, y = Level(walls, start).start.tolist()
    elif len(marked):  # The free cell nearest to their middle.
        free = np.argwhere(~walls)
        y, x = free[np.square(free - (marked.mean(0) + 0.5) // size).sum(1).argmin()].tolist()
    else:
        y, x = divmod(int((regions == start_label(regions)).argmax()), walls.shape[1])
    if size > 1:
        before = ndimage.label(~fine)[0][::size, ::size]
        kept = (regions == regions[y, x]).sum() / ((before == before[y, x]) & ~walls).sum()
        if kept < 1 - _NOTABLE_LOSS:
            warnings.warn(
                f"{path}: {checks.argument('cell_size', size)} closes passages, "
                f"which cuts the reachable area by {1 - kept:.0%}; try a smaller one",
                stacklevel=3,
            )
    level = Level(walls, (x, y))
    return level.with_start(level.start, is_default=start is None and not len(marked))
