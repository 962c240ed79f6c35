"""Users' own maps: drawn text, Moving AI `.map`, 0/1 CSV and black-and-white PNG."""

import dataclasses
import io
import re

import jax
import numpy as np
from scipy import ndimage

from mars_jax._host import checks, reading
from mars_jax._host.files import StrPath
from mars_jax.core import lidar
from mars_jax.core.level import Level
from mars_jax.variants.config import MAX_SIDE

MAX_MAP_BYTES = 16 * 2**20

_FREE, _WALL, _START = range(3)
_DRAWN = {".": _FREE, "#": _WALL, "@": _START, "0": _FREE, "1": _WALL}
_SPELLED = {**_DRAWN, "false": _FREE, "true": _WALL}
_MOVING_AI = dict.fromkeys(".GS", _FREE) | dict.fromkeys("@OTW", _WALL)
_MOVING_AI_HEADER = re.compile(r"(type|height|width)\s+(\S+)|map", re.IGNORECASE)

# A line's number, and for each of its cells the column and the text.
_Row = tuple[int, list[tuple[int, str]]]


@Level.register
@dataclasses.dataclass(frozen=True, eq=False)
class Map:
    """A level as a file gives it: NumPy bool[H, W] `obstacles`, and the `start` as a tuple."""

    obstacles: np.ndarray
    start: tuple[int, int]

    def attainable_coverage(self, lidar_range: int = 8, lidar_channels: int = 32) -> float:
        """The share of all cells in sight from somewhere that the rover can drive to."""
        reach = checks.integer("lidar_range", lidar_range, 1, 32)
        sensor = lidar.Lidar(reach, checks.integer("lidar_channels", lidar_channels, 1, 360))
        regions, _ = ndimage.label(~self.obstacles)
        reachable = regions == regions[self.start[1], self.start[0]]
        return float(lidar.seen_from_any(sensor, self.obstacles, reachable).mean())


# Under a transformation it becomes an ordinary level.
jax.tree_util.register_pytree_node(
    Map,
    lambda found: jax.tree.flatten(Level(found.obstacles, found.start)),
    lambda structure, leaves: structure.unflatten(leaves),
)


def load_map(path: StrPath) -> Map:
    """Read a map of 2 to 1024 cells a side. The content, not the name, tells the format.

    Without an `@`, the start is the first cell of the largest free region: (0, 0) if that is in it.
    """
    content = reading.read_bytes(path, MAX_MAP_BYTES)
    is_png = content.startswith(b"\x89PNG")
    lines = [] if is_png else reading.lines_of(content, path)
    try:
        kinds = _from_png(content) if is_png else _from_text(lines)
        _check_size(*kinds.shape)
        return Map(kinds == _WALL, _start(kinds))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _start(kinds: np.ndarray) -> tuple[int, int]:
    candidates = kinds == _START
    if not candidates.any():
        regions, count = ndimage.label(kinds == _FREE)
        if not count:
            raise ValueError("the map has no free cell")
        candidates = regions == 1 + np.bincount(regions.ravel())[1:].argmax()
    y, x = divmod(int(candidates.argmax()), kinds.shape[1])
    return x, y


def _check_size(height: int, width: int) -> None:
    if not (2 <= height <= MAX_SIDE and 2 <= width <= MAX_SIDE):
        raise ValueError(f"the map is {height}×{width}, but a side must be from 2 to {MAX_SIDE}")


def _from_png(content: bytes) -> np.ndarray:
    from PIL import Image, PngImagePlugin

    try:
        picture = PngImagePlugin.PngImageFile(io.BytesIO(content))
        _check_size(picture.height, picture.width)  # From the header, before any decoding.
        if picture.mode.startswith("I"):
            lightness = np.asarray(picture) >> 8
        else:
            paper = Image.new("RGBA", picture.size, "white")
            lightness = np.asarray(
                Image.alpha_composite(paper, picture.convert("RGBA")).convert("L")
            )
    except (OSError, SyntaxError) as error:
        raise ValueError(f"the PNG is damaged ({error})") from None
    for y, x in np.argwhere((lightness >= 64) & (lightness < 192))[:1]:
        raise ValueError(f"the pixel at ({x}, {y}) is neither black (a wall) nor white (free)")
    return np.where(lightness < 64, _WALL, _FREE)


def _from_text(lines: list[str]) -> np.ndarray:
    filled = [
        (number, line) for number, line in enumerate(lines, 1) if re.search(r'[^\s,;|"]', line)
    ]
    if len(filled) > 2 * MAX_SIDE:
        raise ValueError(
            f"the map has {len(filled)} lines, but a side must be from 2 to {MAX_SIDE}"
        )
    header, body = {}, 0
    for i, (_, line) in enumerate(filled[:20]):
        if match := _MOVING_AI_HEADER.fullmatch(line.strip()):
            header[(match[1] or "map").lower()], body = match[2], i + 1
    if not {"height", "width"} <= header.keys():
        rows = [(number, _cells(number, line)) for number, line in filled]
        while rows and _is_title(rows[0]):
            del rows[0]
        return _kinds(rows, _SPELLED, "#, . and @, or 0 and 1")
    kinds = _kinds(
        [(number, _cells(number, line)) for number, line in filled[body:]],
        {symbol.lower(): kind for symbol, kind in _MOVING_AI.items()},
        " ".join(_MOVING_AI),
    )
    if [header["height"], header["width"]] != [str(side) for side in kinds.shape]:
        promised = checks.brief(f"{header['height']}×{header['width']}")
        raise ValueError(
            f"line {filled[-1][0]}: the map ends at {len(kinds)}×{kinds.shape[1]}, "
            f"but its header says {promised}"
        )
    return kinds


def _cells(number: int, line: str) -> list[tuple[int, str]]:
    """A line's cells: its fields if it has separators, else its characters."""
    if len(line) > 32 * MAX_SIDE:
        raise ValueError(f"line {number} is too long for a map of at most {MAX_SIDE} cells a side")
    bare = line.strip().strip(",;|").strip()
    delimiter = next((mark for mark in ";\t|," if mark in bare), None)
    if delimiter:
        fields = list(enumerate(reading.split_cells(line, delimiter), 1))
        used = [i for i, (_, field) in enumerate(fields) if field]
        fields = fields[used[0] : used[-1] + 1]
    elif len(words := bare.split()) > 1 and all(_plain(word) in _SPELLED for word in words):
        fields = list(enumerate(words, 1))
    else:
        bare = bare.strip('"')
        fields = list(enumerate(bare, 1 + line.index(bare)))
    return fields


def _plain(cell: str) -> str:
    """`1.0`, `1,00` and `1e+00` -> `1`."""
    if len(cell) == 1:
        return cell.lower()
    return re.sub(r"^([01])([.,]0+)?(e[-+]?0+)?$", r"\1", cell.lower())


def _is_title(row: _Row) -> bool:
    """Whether a leading line is mostly words, or numbers the columns, as spreadsheets do."""
    texts = [text for _, text in row[1] if text.strip()]
    numbered = len(texts) > 2 and any(
        texts == [str(first + i) for i in range(len(texts))] for first in (0, 1)
    )
    strange = [text for text in texts if _plain(text) not in _SPELLED]
    wordy = bool(re.search(r"[^\W\d]{2}", "".join(strange)))
    return numbered or (wordy and (2 * len(strange) > len(texts) or len(set(strange)) > 3))


def _kinds(rows: list[_Row], meanings: dict[str, int], expected: str) -> np.ndarray:
    if not rows:
        raise ValueError(f"no line looks like a row of a map; rows are made of {expected}")
    first, width, starts = rows[0][0], len(rows[0][1]), 0
    kinds = np.zeros((len(rows), width), np.uint8)
    for y, (number, cells) in enumerate(rows):
        for x, (column, text) in enumerate(cells):
            if (kind := meanings.get(_plain(text))) is None:
                raise ValueError(
                    f"line {number}, column {column}: unknown cell {checks.brief(text)}; "
                    f"use {expected}"
                )
            if (starts := starts + (kind == _START)) > 1:
                raise ValueError(f"line {number}, column {column}: a second @; a map has one start")
            if x < width:
                kinds[y, x] = kind
        if len(cells) != width:
            column = cells[0][0] + min(width, len(cells))
            raise ValueError(
                f"line {number}, column {column}: the row has {len(cells)} cells, "
                f"but line {first} has {width}"
            )
    return kinds
