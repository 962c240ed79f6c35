"""Grids written as text: drawn maps, Moving AI's, and tables of walls or of heights."""

import re
from collections.abc import Callable

import numpy as np

from mars_jax.host import checks, reading
from mars_jax.host.reading import TableRow
from mars_jax.maps.extent import Extent

FREE, WALL, START = range(3)
LABELS = ("none", "header", "index", "both")

_SYMBOLS = {".": FREE, "#": WALL, "@": START, "0": FREE, "1": WALL, "false": FREE, "true": WALL}
_MOVING_AI = dict.fromkeys(".gs", FREE) | dict.fromkeys("@otw", WALL)
_SETTING = re.compile(
    r"\s*([^\W\d][\w ]{0,20}?)[\s:=,;]+[-+]?[\d.]+(e[-+]?\d+)?[\s,;]*", re.IGNORECASE
)
_TELLING = re.compile(r"no[_ ]?data|null|missing|scale|factor|multiplier", re.IGNORECASE)
_COORDINATE = re.compile(r"(x|y|lon|long|longitude|lat|latitude|easting|northing)(\W.*|_.*)?")
_MOVING_AI_HEADER = re.compile(r"(type|height|width)\s+(\S+)|map", re.IGNORECASE)


def read_kinds(lines: list[str], extent: Extent, labels: str | None) -> np.ndarray:
    """Read a grid of text as uint8[H, W] of `FREE`, `WALL` and `START`."""
    header = {}
    body = 0
    for i, line in enumerate(lines[:40]):
        if match := _MOVING_AI_HEADER.fullmatch(line.strip(" \t,;")):
            header[(match[1] or "map").lower()] = match[2]
            body = i + 1
    _check_size(lines, extent)
    if not {"height", "width"} <= header.keys():
        lines = ["" if re.match(r"# .*[^\W\d]{2}", line) else line for line in lines]
        rows, are_fields = _rows(lines, 1)
        rows = reading.without_margins(_without_title(rows, lambda x: _plain(x) in _SYMBOLS, lines))
        if are_fields or labels:
            rows = _without_labels(rows, labels, lambda x: _plain(x) in _SYMBOLS, of_map=True)
        expected = f"#, . and @, or 0 and 1 (for heights, give {checks.argument('max_slope')})"
        return _kinds(rows, _SYMBOLS, expected)
    rows, _ = _rows(lines[body:], body + 1)
    kinds = _kinds(rows, _MOVING_AI, " ".join(_MOVING_AI).upper())
    if [header["height"], header["width"]] != [str(side) for side in kinds.shape]:
        promised = checks.brief(f"{header['height']}×{header['width']}")
        raise ValueError(
            f"line {rows[-1].line}: the map ends at {len(kinds)}×{kinds.shape[1]}, "
            f"but its header says {promised}"
        )
    return kinds


def read_heights(lines: list[str], extent: Extent, labels: str | None) -> np.ndarray:
    """Read a table of heights as float[H, W], with NaN where a value is missing."""
    _check_size(lines, extent)
    lines = ["" if line.startswith("# ") else line for line in lines]
    delimiter = reading.delimiter_of(lines)
    table = _without_title(reading.table_rows(lines, delimiter), _is_height, lines)
    rows = _without_labels(table, labels, _is_height, of_map=False)
    if not any(reading.marks_of(cell) for row in rows for cell in row.cells):
        raise ValueError("no line looks like a row of heights")
    mark = reading.decimal_mark((cell for row in rows for cell in row.cells), delimiter)
    heights = np.full((len(rows), max(len(row.cells) for row in rows)), np.nan)
    for y, (line, cells) in enumerate(rows):
        if len(cells) < heights.shape[1]:
            raise ValueError(f"line {line}: the row has {len(cells)} cells, not {heights.shape[1]}")
        for x, cell in enumerate(cells):
            name = f"line {line}, column {x + 1}: the height"
            heights[y, x] = reading.to_number(name, cell, mark)
    if labels is None:
        _check_no_margin(rows)
    _check_is_grid(heights, table[0].cells)
    return heights


def _check_size(lines: list[str], extent: Extent) -> None:
    """Refuse a grid far past the limits before its cells are read."""
    filled = list(filter(reading.is_filled, lines))
    if not filled:
        return
    middle = filled[len(filled) // 2]
    delimiter = reading.delimiter_of([middle])
    fields = len(middle.split(None if delimiter == " " else delimiter) if delimiter else middle)
    most = extent.max_side * extent.cell_size
    is_far_past = max(len(filled), fields) > 2 * most or len(filled) * fields > 1.25 * most**2
    if is_far_past and not extent.window:
        extent.check(len(filled), fields)


def _is_height(cell: str) -> bool:
    return bool(reading.marks_of(cell)) or cell.lower() in reading.MISSING


def _check_no_margin(rows: list[TableRow]) -> None:
    """Refuse empty cells that are missing heights to pandas, but a margin to a spreadsheet."""
    edges = {
        f"line {rows[0].line}": rows[0].cells,
        f"line {rows[-1].line}": rows[-1].cells,
        "the first column": [row.cells[0] for row in rows],
        "the last column": [row.cells[-1] for row in rows],
    }
    for place, cells in edges.items():
        if not any(cells):
            raise ValueError(
                f"{place} is empty. If it is missing ground, "
                f"give {checks.argument('labels', 'none')}; if it is a margin, delete it"
            )


def _check_title(above: list[str]) -> None:
    """Refuse a header above a grid.

    One line such as `Level 2` is a title. Several, or one about the values, are a header.
    """
    settings = [(i, line) for i, line in enumerate(above, 1) if _SETTING.fullmatch(line)]
    for i, line in settings:
        if len(settings) > 1 or _TELLING.search(line):
            raise ValueError(
                f"line {i}: the header {checks.brief(line.strip())} is not understood; "
                "remove it if the grid means the same without it"
            )


def _check_is_grid(values: np.ndarray, header: list[str]) -> None:
    named = sum(bool(_COORDINATE.fullmatch(name.lower())) for name in header) >= 2
    places = values[:, :2]
    counts = [len(np.unique(column)) for column in places.T]
    distinct = len(np.unique(places, axis=0)) == len(values)
    on_lattice = min(counts) > 1 and np.prod(counts) < 1.3 * len(values)
    listed = values.shape[1] == 3 and distinct and on_lattice
    if named or listed:
        raise ValueError(
            "this is a list of points (x, y, z), not a grid with a height in each cell; "
            "make a GeoTIFF of it, for instance with gdal_translate or gdal_grid"
        )


def _rows(lines: list[str], first: int) -> tuple[list[TableRow], bool]:
    """Split lines into fields if they have delimiters and else characters, and say which."""
    rows = reading.without_margins(reading.table_rows(lines, reading.delimiter_of(lines), first))
    if 2 * sum(sum(map(bool, row.cells)) == 1 for row in rows) <= len(rows):
        return rows, True
    drawn = ((row.line, lines[row.line - first].strip(' \t,;|"')) for row in rows)
    return [TableRow(line, list(text)) for line, text in drawn if text], False


def _without_title(
    rows: list[TableRow], is_value: Callable[[str], bool], lines: list[str]
) -> list[TableRow]:
    """Drop the lines of words above a grid. A row that could be a damaged one is kept."""
    width = max((len(row.cells) for row in rows[-2:]), default=0)
    first = 0
    for number, (_, cells) in enumerate(rows):
        filled = [cell for cell in cells if cell.strip()]
        strange = [cell for cell in filled if not is_value(cell)]
        letters = set(re.findall(r"[^\W\d]", "".join(strange).lower()))
        unlike_grid = len(filled) < width - 1 or len(cells) > width or " " in "".join(cells)
        unlike_grid |= len(cells) < width and bool(_SETTING.fullmatch(" ".join(cells)))
        if filled and not (len(letters) > 2 and unlike_grid and 2 * len(strange) >= len(filled)):
            break
        first = number + 1 if filled or first else 0
    _check_title(lines[: rows[first].line - 1] if first < len(rows) else [])
    return rows[first:]


def _without_labels(
    rows: list[TableRow], labels: str | None, is_value: Callable[[str], bool], of_map: bool
) -> list[TableRow]:
    """Drop the header and the index that `labels` names, or else those that cannot be data."""
    if len(rows) < 2:
        return rows
    labels = labels or _find_labels(rows, is_value, of_map)
    rows = rows[1:] if labels in ("header", "both") else rows
    return [TableRow(line, x[1:]) for line, x in rows] if labels in ("index", "both") else rows


def _find_labels(rows: list[TableRow], is_value: Callable[[str], bool], of_map: bool) -> str:
    top = rows[0].cells
    side = [row.cells[0] for row in rows[1:]]
    if len(top) == len(rows[1].cells) - 1 and (_is_count(top) or _are_names(top, is_value)):
        top = ["", *top]  # R leaves the corner out.
    no_corner = top[0] == "" or not is_value(top[0])
    has_header = _are_names(top[no_corner:], is_value)
    has_header |= _is_count(top[no_corner:]) and (no_corner or (of_map and len(top) > 2))
    has_index = _are_names(side, is_value) and len(side) > 1
    has_index |= has_header and _is_count(side) and (top[0] == "" or (of_map and len(side) > 2))
    if has_header and (has_index or not (_is_evenly_spaced(side) and not of_map)):
        return "both" if has_index else "header"
    if has_index:
        return "index"
    below = rows[1].cells
    beside = [row.cells[1] for row in rows if row.cells[1:]]
    if has_header or (no_corner and _is_evenly_spaced(top[1:]) and _is_evenly_spaced(side)):
        place = "the first row and the first column"
        meaning = "both"
    elif _is_count(top) and top[0] == "0" and (of_map or not _is_evenly_spaced(below, whole=True)):
        place = f"line {rows[0].line}"
        meaning = "header"
    elif _is_count([top[0], *side]) and (of_map or not _is_evenly_spaced(beside, whole=True)):
        place = "the first column"
        meaning = "index"
    else:
        return "none"
    raise ValueError(
        f"{place} could be labels or part of the grid; give {checks.argument('labels', meaning)} "
        f"to leave that out, or {checks.argument('labels', 'none')} to keep it"
    )


def _are_names(cells: list[str], is_value: Callable[[str], bool]) -> bool:
    distinct = len(set(cells)) == len(cells) > 0
    return distinct and all(not is_value(x) and re.search(r"[^\W\d]", x) for x in cells)


def _is_count(cells: list[str]) -> bool:
    counts = ([str(first + i) for i in range(len(cells))] for first in (0, 1))
    return len(cells) > 1 and cells in counts


def _is_evenly_spaced(cells: list[str], whole: bool = False) -> bool:
    """Whether they rise or fall by equal steps, as coordinates do."""
    if len(cells) < 2 or not all(x.isdecimal() if whole else reading.marks_of(x) for x in cells):
        return False
    steps = np.diff([reading.to_number("a label", x, reading.marks_of(x)[0]) or 0 for x in cells])
    return bool(steps[0]) and np.allclose(steps, steps[0], rtol=0.01)


def _plain(cell: str) -> str:
    """Write `1.0`, `1,00` and `1e+00` as `1`."""
    return re.sub(r"^([01])([.,]0+)?(e[-+]?0+)?$", r"\1", cell.lower())


def _kinds(rows: list[TableRow], meanings: dict[str, int], expected: str) -> np.ndarray:
    if not rows:
        raise ValueError(f"no line looks like a row of a map; rows are made of {expected}")
    known = {cell: meanings.get(_plain(cell)) for cell in set().union(*(row.cells for row in rows))}
    width = len(rows[0].cells)
    starts = 0
    kinds = []
    for line, cells in rows:
        if "" in cells:
            raise ValueError(
                f"line {line}, column {cells.index('') + 1}: the cell is empty; fill it with "
                f"{expected}, or delete the row if it is not part of the map"
            )
        kinds.append(row := [known[cell] for cell in cells])
        if None in row:
            raise ValueError(
                f"line {line}, column {row.index(None) + 1}: "
                f"unknown cell {checks.brief(cells[row.index(None)])}; use {expected}"
            )
        if (starts := starts + row.count(START)) > 1:
            column = len(row) - row[::-1].index(START)
            raise ValueError(f"line {line}, column {column}: a second @; a map has one start")
        if len(cells) != width:
            raise ValueError(
                f"line {line}, column {1 + min(width, len(cells))}: the row has {len(cells)} "
                f"cells, but line {rows[0].line} has {width}"
            )
    return np.array(kinds, np.uint8)
