"""A time series from a file: one column, a dated CSV, or ECA&D's daily temperatures."""

import itertools
import re

from mars_jax._host import checks, reading
from mars_jax._host.files import StrPath
from mars_jax.variants.forager.schedules import Series

_Row = tuple[int, list[str]]

_NUMBER = re.compile(r"(?!.*\..*\.)[-+−]?\.?\d[\d., ]*(e[-+]?\d+)?", re.IGNORECASE)
_DATE = re.compile(
    r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}|\d{4}-\d\d$"
    r"|\d{1,2} \w{3,9} \d{4}|[a-z]{3,9}\.? \d{1,2},? \d{4}",
    re.IGNORECASE,
)


def load_series(
    path: StrPath, column: str | None = None, hold: int = 1, amplitude: float = 1.0
) -> Series:
    """Read the values in file order, leaving out the missing ones.

    Args:
        column: the header of the values, if the file has several columns beside its dates.
    """
    lines = reading.lines_of(reading.read_bytes(path, reading.MAX_TABLE_BYTES), path)
    filled = [
        (number, line.strip(" "))
        for number, line in enumerate(lines, 1)
        if re.search(r'[^\s,;|"]', line)
    ]
    try:
        header, rows = _table(filled)
        if {"souid", "date", "tg", "q_tg"} <= set(header):
            quality = header.index("q_tg")
            values = _numbers(
                [row for row in rows if _cell(row, quality) == "0"], header.index("tg")
            )
            values = [tenths / 10 for tenths in values if tenths != -9999]
        else:
            values = _numbers(rows, _value_column(header, rows, column))
        return Series(tuple(values), hold, amplitude)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _table(lines: list[tuple[int, str]]) -> tuple[list[str], list[_Row]]:
    """The lower-case header, if there is one, and the rows from the first that is data."""
    start = next((i for i, (_, line) in enumerate(lines) if _is_data(line)), len(lines))
    body = [(number, line) for number, line in lines[start:] if not line.startswith("#")]
    above = lines[start - 1][1] if start else ""
    delimiter = next((mark for mark in ";\t|" if any(mark in line for _, line in body[:20])), ",")
    if (
        delimiter == ","
        and "," not in above.rstrip(",")
        and _has_decimal_commas([line for _, line in body])
    ):
        delimiter = ";"
    rows = [(number, reading.split_cells(line[:10_000], delimiter)) for number, line in body]
    return [cell.lower() for cell in reading.split_cells(above[:10_000], delimiter)], rows


def _is_data(line: str) -> bool:
    """Whether its first cell is a number or a date."""
    cells = [cell.strip(' "') for cell in re.split(r"[,;\t|]", line[:10_000]) if cell.strip(' "')]
    return bool(cells and (_NUMBER.fullmatch(cells[0]) or _DATE.match(line.lstrip(' ",;\t'))))


def _has_decimal_commas(lines: list[str]) -> bool:
    """Whether lines such as `12,5` are single numbers, and not a rising index and a value."""
    values = [line for line in lines if line.lower() not in reading.MISSING]
    if not all(re.fullmatch(r"[-+−]?\d+(,\d+)?", line) for line in values):
        return False
    if not all(re.fullmatch(r"\d+,\d+", line) for line in values):
        return True
    firsts = [int(line.partition(",")[0]) for line in values]
    if all(a < b for a, b in itertools.pairwise(firsts)):
        if firsts and firsts[0] < 10**7:  # Not dates such as 20240131.
            raise ValueError(
                "the commas could be decimal or between two columns; "
                "add a header to each column, or use points"
            )
        return False
    return True


def _value_column(header: list[str], rows: list[_Row], column: str | None) -> int:
    if column is not None:
        if not any(header):
            raise ValueError(f"there is no header to find the column {checks.brief(column)} in")
        return header.index(checks.choice("column", column.lower(), header))
    numeric = {i for _, cells in rows for i, cell in enumerate(cells) if _NUMBER.fullmatch(cell)}
    dated = any(_DATE.match(cell) for _, cells in rows[:1] for cell in cells)
    if len(numeric) > (1 if dated else 2):  # Without dates, the first may be an index.
        raise ValueError("several columns hold numbers; name the values' with column=")
    for number, cells in rows:
        if dated and not any(map(_DATE.match, cells)):
            raise ValueError(f"line {number}: the row has no date; is it a total?")
    return max(numeric, default=len(rows[0][1]) - 1 if rows else 0)


def _numbers(rows: list[_Row], column: int) -> list[float]:
    values = []
    for row in rows:
        try:
            values.append(reading.to_number("the value", _cell(row, column)))
        except ValueError as error:
            raise ValueError(f"line {row[0]}: {error}") from None
    return [value for value in values if value is not None]


def _cell(row: _Row, column: int) -> str:
    return "".join(row[1][column : column + 1])
