"""Grids written as text: drawn maps, Moving AI's, and tables of walls or of heights."""

import re
from collections.abc import Callable

import numpy as np

from mars_jax._host import checks, reading
from mars_jax._host.reading import TableRow

FREE, WALL, START = range(3)

_SYMBOLS = {".": FREE, "#": WALL, "@": START, "0": FREE, "1": WALL, "false": FREE, "true": WALL}
_MOVING_AI = dict.fromkeys(".gs", FREE) | dict.fromkeys("@otw", WALL)
_SETTING = re.compile(
    r"\s*([^\W\d][\w ]{0,20}?)[\s:=,;]+[-+]?[\d.]+(e[-+]?\d+)?[\s,;]*", re.IGNORECASE
)
_TELLING = re.compile(r"no[_ ]?data|null|missing|scale|factor|multiplier", re.IGNORECASE)
_ESRI = re.compile(r"n(cols|rows)|[xy]ll(corner|center)|cellsize|d[xy]|nodata_value", re.IGNORECASE)
_COORDINATE = re.compile(r"(x|y|lon|long|longitude|lat|latitude|easting|northing)(\W.*|_.*)?")
_MOVING_AI_HEADER = re.compile(r"(type|height|width)\s+(\S+)|map", re.IGNORECASE)


def read_kinds(lines: list[str]) -> np.ndarray:
    """uint8[H, W] of `FREE`, `WALL` and `START`."""
    header, body = {}, 0
    for i, line in enumerate(lines[:40]):
        if match := _MOVING_AI_HEADER.fullmatch(line.strip(" \t,;")):
            header[(match[1] or "map").lower()], body = match[2], i + 1
    if not {"height", "width"} <= header.keys():
        lines = ["" if re.match(r"# .*[^\W\d]{2}", line) else line for line in lines]
        rows = _without_labels(*_rows(lines, 1), lambda cell: _plain(cell) in _SYMBOLS)
        _check_title(lines[: rows[0].line - 1] if rows else [])
        return _kinds(rows, _SYMBOLS, "#, . and @, or 0 and 1 (for heights, give max_slope=)")
    rows, _ = _rows(lines[body:], body + 1)
    kinds = _kinds(rows, _MOVING_AI, " ".join(_MOVING_AI).upper())
    if [header["height"], header["width"]] != [str(side) for side in kinds.shape]:
        promised = checks.brief(f"{header['height']}×{header['width']}")
        raise ValueError(
            f"line {rows[-1].line}: the map ends at {len(kinds)}×{kinds.shape[1]}, "
            f"but its header says {promised}"
        )
    return kinds


def read_heights(lines: list[str]) -> np.ndarray:
    """float[H, W], with NaN where a value is missing."""
    lines, absent = _without_esri_header(lines)
    lines = ["" if line.startswith("# ") else line for line in lines]
    delimiter = reading.delimiter_of(lines)
    rows = _without_labels(
        reading.table_rows(lines, delimiter), True, lambda cell: bool(reading.marks_of(cell))
    )
    if not rows:
        raise ValueError("no line looks like a row of heights")
    _check_title(above := lines[: rows[0].line - 1])
    mark = reading.decimal_mark((cell for row in rows for cell in row.cells), delimiter)
    heights = np.full((len(rows), max(len(row.cells) for row in rows)), np.nan)
    for y, (line, cells) in enumerate(rows):
        given = max(len(cells), lines[line - 1].count(delimiter or "\0") + 1)
        if given < heights.shape[1]:
            raise ValueError(f"line {line}: the row has {given} cells, not {heights.shape[1]}")
        for x, cell in enumerate(cells):
            heights[y, x] = reading.to_number(
                f"line {line}, column {x + 1}: the height", cell, mark
            )
    _check_is_grid(
        heights, [cell for row in reading.table_rows(above, delimiter) for cell in row.cells]
    )
    return np.where(heights == absent, np.nan, heights)


def _without_esri_header(lines: list[str]) -> tuple[list[str], float]:
    """-> the lines with it blanked, and its value for no data."""
    blanked, absent = list(lines), np.nan
    for i, line in enumerate(lines[:10]):
        if (setting := _SETTING.fullmatch(line)) and _ESRI.fullmatch(setting[1]):
            blanked[i] = ""
            if setting[1].lower() == "nodata_value":
                absent = float(line[setting.end(1) :].strip(" \t:=,;"))
    return blanked, absent


def _check_title(above: list[str]) -> None:
    """One line such as `Level 2` is a title. Several, or one about the values, are a header."""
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
    listed = (
        values.shape[1] == 3
        and distinct
        and min(counts) > 1
        and np.prod(counts) < 1.3 * len(values)
    )
    if named or listed:
        raise ValueError(
            "this is a list of points (x, y, z), not a grid with a height in each cell; "
            "make a GeoTIFF of it, for instance with gdal_translate or gdal_grid"
        )


def _rows(lines: list[str], first: int) -> tuple[list[TableRow], bool]:
    """Fields if the lines have delimiters and else characters, and whether they are fields."""
    rows = reading.table_rows(lines, reading.delimiter_of(lines), first)
    if 2 * sum(len(row.cells) == 1 for row in rows) <= len(rows):
        return rows, True
    return [
        TableRow(row.line, list(lines[row.line - first].strip(' \t,;|"'))) for row in rows
    ], False


def _without_labels(
    rows: list[TableRow], fields: bool, is_value: Callable[[str], bool]
) -> list[TableRow]:
    """Drop a title, a header and an index. A row that could be a damaged one is kept."""
    width, indexed = max((len(row.cells) for row in rows[-2:]), default=0), False
    while rows:
        cells = rows[0].cells
        filled = [cell for cell in cells if cell.strip()]
        strange = [cell for cell in filled if not is_value(cell)]
        letters = set(re.findall(r"[^\W\d]", "".join(strange).lower()))
        cornered = cells[0] == "" or len(cells) == width - 1
        numbered = _is_count(filled) and (cornered or len(filled) > 2)
        if (
            fields
            and len(cells) >= width - 1
            and (numbered or (letters and len(set(strange)) == len(filled)))
        ):
            indexed = cornered or len(rows) > 3
        elif not (len(letters) > 2 and (len(cells) != width or " " in "".join(cells))) or 2 * len(
            strange
        ) < len(filled):
            break
        rows = rows[1:]
    if indexed and _is_count([row.cells[0] for row in rows]):
        return [TableRow(line, cells[1:]) for line, cells in rows]
    return rows


def _is_count(cells: list[str]) -> bool:
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def _plain(cell: str) -> str:
    """`1.0`, `1,00` and `1e+00` -> `1`."""
    return re.sub(r"^([01])([.,]0+)?(e[-+]?0+)?$", r"\1", cell.lower())


def _kinds(rows: list[TableRow], meanings: dict[str, int], expected: str) -> np.ndarray:
    if not rows:
        raise ValueError(f"no line looks like a row of a map; rows are made of {expected}")
    known = {cell: meanings.get(_plain(cell)) for cell in set().union(*(row.cells for row in rows))}
    width, starts, kinds = len(rows[0].cells), 0, []
    for line, cells in rows:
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
