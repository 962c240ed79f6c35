"""Read text and tables as people really save them. Where a file could mean two things, ask."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mars_jax._host import checks, files
from mars_jax._host.files import StrPath

MAX_TABLE_BYTES = 64 * 2**20
DELIMITERS = "\t;|, "
"""In order of precedence: a later one may be part of a cell, as a decimal comma is."""
MISSING = ("", "na", "n/a", "nan", "null", "none", "-", "#n/a")

_HEADER_WITHIN = 50
_GROUPS = r"[1-9]\d{0,2}(?:[%s '\u2019\xa0\u202f]\d{3})+"
_NUMBERS = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d+|{_GROUPS % group})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


class TableRow(NamedTuple):
    line: int
    cells: list[str]


def read_bytes(path: StrPath, limit: int) -> bytes:
    """The file's content. One past the limit is refused unread."""
    path = Path(path).expanduser()
    files.check_not_output(path)
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            if path.stat().st_size > limit or len(content := file.read(limit + 1)) > limit:
                raise ValueError(f"{path} is larger than the limit of {limit // 2**20} MB")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    return content


def lines_of(content: bytes, path: StrPath) -> list[str]:
    """Decode UTF-8, UTF-16 or Windows text, and split at any line ends."""
    from bs4.dammit import UnicodeDammit

    # Given nothing, it would log that it could not decode it.
    text = UnicodeDammit(content or b" ", user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError(f"{path} is not a text file; save a spreadsheet as CSV")
    return re.split(r"\r\n|\r|\n", text.replace("\ufeff", "").rstrip("\x1a"))


def delimiter_of(lines: Iterable[str]) -> str | None:
    """The first of `DELIMITERS` that parts cells on most of these lines, if any does."""
    bare = [re.sub(r'"[^"]*"', "x", line[:10_000]).strip(" ") for line in lines if is_filled(line)]
    return next((mark for mark in DELIMITERS if 2 * sum(mark in x for x in bare) > len(bare)), None)


def table_rows(lines: Sequence[str], delimiter: str | None, first: int = 1) -> list[TableRow]:
    """The rows that hold anything, without the columns on the left that none of them uses."""
    marks = delimiter or "\0"
    stripped = (line.strip(" " + "\t" * (marks != "\t")) + "\n" for line in lines)
    reader = csv.reader(stripped, delimiter=marks, skipinitialspace=True)
    rows, line = [], first
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if is_filled("".join(cells)) and not re.fullmatch(
                r"sep=.?", lines[line - first].strip()
            ):
                rows.append(TableRow(line, cells))
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}") from None
    unused = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [TableRow(line, cells[unused:]) for line, cells in rows] if unused else rows


def is_filled(line: str) -> bool:
    return bool(line.strip(' \t,;|"'))


def read_rows(
    path: StrPath,
    required: Sequence[str],
    numbers: Sequence[str] = (),
    more_numbers: Callable[[dict[str, Any]], Iterable[str]] = lambda row: (),
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of a JSON Lines or CSV file, each after its place ("FILE, line N").

    Column names are lower-cased, and the columns in `numbers` become floats, or None if missing.
    So do any that `more_numbers` names for some row. Blank rows are skipped, and so is a title
    above the header.
    """
    lines = lines_of(read_bytes(path, MAX_TABLE_BYTES), path)
    is_json = any(re.match(r"\s*(\{|\[\s*(\{|$))", line) for line in lines[:_HEADER_WITHIN])
    try:
        rows, delimiter = (list(_json_rows(lines)), None) if is_json else _csv_rows(lines, required)
        numbers = list({*numbers, *(name for _, row in rows for name in more_numbers(row))})
        mark = decimal_mark((row.get(name) for _, row in rows for name in numbers), delimiter)
        for line, row in rows:
            try:
                if absent := [name for name in required if row.get(name) is None]:
                    raise ValueError(f"{absent[0]!r} is missing")
                row.update(
                    {name: to_number(name, row[name], mark) for name in numbers if name in row}
                )
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if not rows:
        raise ValueError(f"{path} has no rows")
    return ((f"{path}, line {line}", row) for line, row in rows)


def decimal_mark(cells: Iterable[Any], delimiter: str | None) -> str | None:
    """The mark that some of a file's numbers can only be read with, or "?" if that is unsettled."""
    marked = {cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell)}
    shown = {marks[0] for cell in marked if len(marks := marks_of(cell)) == 1}
    if len(shown) == 1:
        return shown.pop()
    return "?" if shown or delimiter == ";" else None


def marks_of(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number."""
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]


def to_number(name: str, value: Any, mark: str | None = None) -> float | None:
    """A number, perhaps as text with a decimal comma or digit groups; None if it is missing.

    `mark` is its file's decimal mark. Without one, 1.234 has a decimal point and 1,234 is refused.
    """
    if not isinstance(value, str):
        return None if value is None else checks.number(name, value)
    if (text := value.strip()).lower() in MISSING:
        return None
    marks = marks_of(text)
    if len(marks) == 2 and ("," in text or "." in text):
        if mark == "?" or (mark is None and "," in text):
            kind = "comma" if "," in text else "point"
            raise ValueError(
                f"{name} {text!r} could have a decimal {kind} or a digit group; "
                "write it without groups, and with another number of decimals"
            )
        marks = [mark or "."]
    digits = marks and re.sub(rf"[^\deE+\-{marks[0]}]", "", text.replace("−", "-")).replace(
        ",", "."
    )
    number = float(digits) if digits else math.nan
    return checks.number(name, number if math.isfinite(number) else value)


def _json_rows(lines: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg}, column {error.colno}"
                if isinstance(error, json.JSONDecodeError)
                else "too large"
            )
            raise ValueError(f"line {number}: not one JSON object ({cause})") from None
        if not isinstance(row, dict):
            raise ValueError(f"line {number}: each line must hold one JSON object")
        yield number, {name.strip().lower(): value for name, value in row.items()}


def _csv_rows(
    lines: list[str], required: Sequence[str]
) -> tuple[list[tuple[int, dict[str, Any]]], str | None]:
    for start, line in enumerate(lines[:_HEADER_WITHIN]):
        delimiter = delimiter_of([line])
        above = table_rows([line[:10_000]], delimiter)
        if above and set(required) <= {cell.lower() for cell in above[0].cells}:
            header, *body = table_rows(lines[start:], delimiter, start + 1)
            break
    else:
        listing = " and ".join(filter(None, [", ".join(required[:-1]), required[-1]]))
        raise ValueError(f"line 1: no header names the columns {listing}")
    names, rows = [cell.lower() for cell in header.cells], []
    for name in filter(None, names):
        if names.count(name) > 1:
            raise ValueError(f"line {header.line}: two columns are named {checks.brief(name)}")
    for number, cells in body:
        if len(cells) > len(names):
            raise ValueError(
                f"line {number}: more cells than columns; quote a cell that holds {delimiter!r}"
            )
        is_comment = cells[0].startswith("#") and len(cells) < len(names)
        if not is_comment and [cell.lower() for cell in cells] != names:
            # Only a line that has the delimiters has the empty cells; else it was cut short.
            cells += [""] * (lines[number - 1].count(delimiter or "\0") + 1 - len(cells))
            rows.append((number, dict(zip(names, map(files.from_inert, cells), strict=False))))
    return rows, delimiter
