"""The one reader of text and delimited files. What a file leaves unclear is an error."""

import contextlib
import csv
import itertools
import math
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mars_jax.host import checks, files
from mars_jax.host.files import StrPath

MAX_TABLE_BYTES = 2**30
DELIMITERS = "\t;|, "
"""The delimiters by precedence. A later one may be part of a cell, as a decimal comma is."""
MISSING = ("", "na", "n/a", "nan", "null", "none", "-", "#n/a")

_FILLERS = (-999, -999.9, -9999, -9999.9, -99999, -999999, -32767, -32768, 9999, 32767, 65535)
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
    with opened(path := Path(path).expanduser()) as file:
        # A pipe has no size, so the read is bounded too.
        if path.stat().st_size > limit or len(content := file.read(limit + 1)) > limit:
            raise ValueError(f"{path} is larger than the limit of {limit // 2**20} MB")
    return content


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    files.check_not_output(path)
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error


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


def table_rows(
    lines: Sequence[str], delimiter: str | None, first: int = 1, strip: bool = True
) -> list[TableRow]:
    """Split lines into rows with all their cells, the empty ones too.

    Only blank lines are passed over.
    """
    mark = delimiter or "\0"
    edges = "" if not strip else " " if mark == "\t" else " \t"
    csv.field_size_limit(MAX_TABLE_BYTES)
    stripped = (line.strip(edges) + "\n" for line in lines)
    reader = csv.reader(stripped, delimiter=mark, skipinitialspace=True)
    rows = []
    line = first
    try:
        for cells in reader:
            is_row = len(cells) > 1 or any(map(is_filled, cells))
            if is_row and not re.fullmatch(r"sep=.?", lines[line - first].strip()):
                rows.append(TableRow(line, [cell.strip() for cell in cells] if strip else cells))
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}") from None
    return rows


def without_margins(rows: Sequence[TableRow]) -> list[TableRow]:
    """Drop the empty rows and columns round a table, as a spreadsheet leaves them."""
    filled = [i for i, row in enumerate(rows) if any(row.cells)]
    if not filled:
        return []
    left = min(next(x for x, cell in enumerate(rows[i].cells) if cell) for i in filled)
    right = max(len(list(itertools.dropwhile(operator.not_, rows[i].cells[::-1]))) for i in filled)
    return [TableRow(line, cells[left:right]) for line, cells in rows[filled[0] : filled[-1] + 1]]


def is_filled(line: str) -> bool:
    return bool(line.strip(' \t,;|"'))


@contextlib.contextmanager
def blaming(place: object) -> Iterator[None]:
    """Begin the message of any `ValueError` with the place in a file that it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def suspected_filler(values: np.ndarray) -> float | None:
    """A value that usually marks missing data, if one is there and lies far from all the rest."""
    known = values[np.isfinite(values)]
    for value in (known.min(), known.max()) if known.size else ():
        rest = known[known != value]
        usual = np.isclose(value, _FILLERS, rtol=1e-6).any() or abs(value) >= 2**31 - 1
        if usual and (not rest.size or abs(rest - value).min() > np.clip(np.ptp(rest), 100, 1000)):
            return float(value)
    return None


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
    digits = marks and re.sub(rf"[^\deE+\-{marks[0]}]", "", text.replace("−", "-"))
    if not digits and re.match(r"\W{0,2}\d", text):
        raise ValueError(f"{name} {checks.brief(text)} is not a plain number; remove any unit")
    number = float(digits.replace(",", ".")) if digits else math.nan
    return checks.number(name, number if math.isfinite(number) else value)
