"""A time series from a file: one column, a table, or any of ECA&D's daily elements."""

import collections
import itertools
import re

import numpy as np

from mars_jax.host import checks, reading
from mars_jax.host.files import StrPath
from mars_jax.host.reading import TableRow
from mars_jax.variants.forager.schedules import Series

_DATE = re.compile(
    r"\d{1,4}([-/])\w{1,3}\1\d{1,4}|\d\d?\.\d\d?\.(\d\d|\d{4})\b|\d{4}\.\d\d\.\d\d\b|\d{4}-\d\d$"
    r"|\d\d? \w{3,9} \d{4}|[a-z]{3,9}\.? \d\d?,? \d{4}|\d\d?:\d\d",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"[12]\d{3}(0[1-9]|1[0-2])[0-3]\d")
_LABELS = ("", "index", "id", "step", "year", "month", "day", "date", "time", "timestamp")
_LARGEST_FILE = 64 * 2**20
_IN_TENTHS = ("tg", "tn", "tx", "rr", "pp", "ss", "fg", "fx")  # ECA&D's other elements are whole.


def load_series(
    path: StrPath,
    column: str | int | None = None,
    hold: int = 1,
    amplitude: float = 1.0,
    no_data: float | None = None,
) -> Series:
    """Read the values in file order, leaving out the missing ones.

    Args:
        column: the values' header, or their column's number from 1, if several could be meant.
        no_data: a value, such as -9999, that marks a missing one.
    """
    lines = reading.lines_of(reading.read_bytes(path, _LARGEST_FILE), path)
    lines = ["" if re.match(r"\s*#(?!N/A)", line) else line for line in lines]
    with reading.blaming(path):
        delimiter = _delimiter(lines, column)
        table = reading.without_margins(reading.table_rows(lines, delimiter))
        header, rows = _header_and_body([_trimmed(row) for row in table if any(row.cells)], column)
        elements = [name for name in header if f"q_{name}" in header and "date" in header]
        wanted = next(iter(elements), None) if column is None else column
        index = _value_column(header, rows, wanted)
        name = "".join(header[index : index + 1])
        if name in elements:  # ECA&D's layout, with a quality code for each value.
            valid = [row for row in rows if _cell(row, header.index(f"q_{name}")) == "0"]
            unit = 10 if name in _IN_TENTHS else 1
            values = [x / unit for x in _numbers(valid, index, None) if x not in (-9999, no_data)]
        else:
            values = [x for x in _numbers(rows, index, delimiter) if x != no_data]
        if name and rows and not values:
            raise ValueError(
                f"the column {checks.brief(name)} has no values, so the series is empty"
            )
        if no_data is None and (filler := reading.suspected_filler(np.array(values))):
            raise ValueError(
                f"the value {filler:.10g} looks like a mark for a missing one; if it is, give "
                f"no_data={filler:.10g}, and if not, give any other value"
            )
        return Series(tuple(values), hold, amplitude)


def _trimmed(row: TableRow) -> TableRow:
    """Drop the empty cells at a row's end, which a spreadsheet adds to a title."""
    last = max(i for i, cell in enumerate(row.cells) if cell)
    return TableRow(row.line, row.cells[: last + 1])


def _delimiter(lines: list[str], column: str | int | None) -> str | None:
    """The table's own, unless lines such as `12,5` are single numbers."""
    filled = [line.strip() for line in lines if reading.is_filled(line)]
    first = next((i for i, line in enumerate(filled) if re.match(r'[-+−"]?\d', line)), 0)
    above = filled[max(0, first - 1) : first]
    body = filled[first:]
    delimiter = reading.delimiter_of(body[-1000:])
    numbers = [line for line in body if line.lower() not in reading.MISSING]
    if delimiter not in (",", " ") or not all(map(reading.marks_of, numbers)):
        return delimiter
    if any(delimiter not in line for line in numbers):
        return None
    firsts = [line.partition(delimiter)[0] for line in numbers]
    headed = above and delimiter in above[0]
    if headed or isinstance(column, int) or all(map(_COMPACT_DATE.fullmatch, firsts)):
        return delimiter
    if above and not _counts(firsts):
        return None
    raise ValueError(
        f"the {'commas could be decimal' if delimiter == ',' else 'spaces could be digit groups'} "
        "or between two columns; give each column a header, or write the numbers plainly"
    )


def _kind(cell: str) -> str | None:
    if cell.lower() in reading.MISSING:
        return None
    return "date" if _DATE.match(cell) else "number" if reading.marks_of(cell) else "text"


def _header_and_body(
    rows: list[TableRow], column: str | int | None
) -> tuple[list[str], list[TableRow]]:
    """The lower-case header, if there is one, and all that lies below it and its title."""
    kinds = [tuple(map(_kind, row.cells)) for row in rows[:1000]]
    counts = collections.Counter(kind for kind in kinds if "number" in kind)
    if not counts:
        return [cell.lower() for row in rows[:1] for cell in row.cells], rows[1:]
    usual = max(reversed(counts), key=counts.__getitem__)
    start = next(i for i, kind in enumerate(kinds) if "number" in kind and _fits(kind, usual))
    first = rows[start].cells
    if first == ["", *map(str, range(len(first) - 1))] or first == [str(column)] == ["0"]:
        return first, rows[start + 1 :]  # As pandas names columns that have no names.
    if first == ["0"] and all("." in row.cells[0] for row in rows[start + 1 :]):
        raise ValueError(f'line {rows[start].line}: is 0 a header? Write 0.0, or pass column="0"')

    def is_damaged(i: int) -> bool:
        """Whether a row above the first sound one belongs to the data all the same."""
        cells = rows[i].cells
        before = rows[i - 1] if i else None
        if not any(kinds[i]):
            return True
        if len(cells) <= len(usual) and ("date", "date") in zip(kinds[i], usual, strict=False):
            return True
        if len(cells) != len(usual) or rows[i].line + 1 != rows[i + 1].line:
            return False
        if any(re.match(r"[-+−]?[.,]?\d(?!.*[^\W\d]{3})", cell) for cell in cells):
            return True
        if not before or before.line + 1 != rows[i].line or len(before.cells) != len(cells):
            return False
        return set(kinds[i - 1]) == {"text"} and " " not in before.cells[0]

    while start and is_damaged(start - 1):
        start -= 1
    header = [cell.lower() for cell in rows[start - 1].cells] if start else []
    body = [row for row in rows[start:] if [cell.lower() for cell in row.cells] != header]
    return header if len(header) >= min(2, len(usual)) else [], body


def _fits(kinds: tuple, usual: tuple) -> bool:
    return all(not a or not b or a == b for a, b in itertools.zip_longest(kinds, usual))


def _value_column(header: list[str], rows: list[TableRow], column: str | int | None) -> int:
    columns = list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))
    kinds = [collections.Counter(filter(None, map(_kind, cells))) for cells in columns]
    for row in rows:
        undated = any(
            2 * kind["date"] > len(rows) and _kind(_cell(row, i)) != "date"
            for i, kind in enumerate(kinds)
        )
        if undated or re.fullmatch(r"(total|sum|mean|average):?", row.cells[0].lower()):
            raise ValueError(f"line {row.line}: the row has no date; is it a total?")
        if header and len(row.cells) > len(header) and reading.marks_of(row.cells[len(header)]):
            raise ValueError(f"line {row.line}: more cells than columns; is a comma decimal?")
    if isinstance(column, int):
        return checks.integer("column", column, 1, max(1, len(columns))) - 1
    if column is not None:
        if not any(header):
            raise ValueError(f"there is no header to find the column {checks.brief(column)} in")
        return header.index(checks.choice("column", column.lower(), header))
    columns += [()] * (len(header) - len(columns))
    candidates = [i for i, cells in enumerate(columns) if _could_hold_values(cells)]
    values = [
        i
        for i in candidates
        if not (header[i : i + 1] and header[i] in _LABELS)
        and not (columns[i] and all(map(_COMPACT_DATE.fullmatch, columns[i])))
        and not (i == 0 and _counts(columns[0]))
    ]
    values = [i for i in values if any(map(_kind, columns[i]))] or values
    if len(values) == 1 or len(columns) <= 1:
        return (values or [0])[0]
    if not values and len(candidates) <= 1 and not header:
        return (candidates or [len(columns) - 1])[0]
    problem = "several columns hold numbers" if values else "no column plainly holds the values"
    raise ValueError(f"{problem}; name the values' with column=")


def _could_hold_values(cells: tuple[str, ...]) -> bool:
    """Numbers, perhaps with a unit, or nothing at all. Names and dates could not."""
    filled = [cell for cell in cells if _kind(cell)]
    return not filled or any(_kind(x) != "date" and re.match(r"\W{0,2}\d", x) for x in filled)


def _counts(cells: tuple[str, ...] | list[str]) -> bool:
    """Whether they go up by one, as an index or the years do."""
    steps = (int(b) - int(a) for a, b in itertools.pairwise(cells))
    return all(map(str.isdecimal, cells)) and all(step == 1 for step in steps)


def _numbers(rows: list[TableRow], column: int, delimiter: str | None) -> list[float]:
    mark = reading.decimal_mark((_cell(row, column) for row in rows), delimiter)
    values = []
    for row in rows:
        with reading.blaming(f"line {row.line}"):
            values.append(reading.to_number("the value", _cell(row, column), mark))
    return [value for value in values if value is not None]


def _cell(row: TableRow, column: int) -> str:
    return "".join(row.cells[column : column + 1])
