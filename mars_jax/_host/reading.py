"""Read text and tables as people really save them."""

import codecs
import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mars_jax._host import checks
from mars_jax._host.files import StrPath

MAX_TABLE_BYTES = 64 * 2**20
DELIMITERS = ",;\t|"
MISSING = ("", "na", "n/a", "nan", "null", "none", "-", "#n/a")

_HEADER_WITHIN = 50


def read_bytes(path: StrPath, limit: int) -> bytes:
    """The file's content. One past the limit is refused unread."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            if path.stat().st_size > limit or len(content := file.read(limit + 1)) > limit:
                raise ValueError(f"{path} is larger than the limit of {limit // 2**20} MB")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    return content


def lines_of(content: bytes, path: StrPath) -> list[str]:
    """Decode UTF-8, UTF-16 or Windows text, with or without a BOM, and split any line ends."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    elif b"\0" in content:
        raise ValueError(f"{path} is not a text file; save a spreadsheet as CSV")
    else:
        try:
            text = content.decode("utf-8")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    return re.split(r"\r\n|\r|\n", text.replace("\ufeff", "").rstrip("\x1a"))


def read_rows(path: StrPath, required: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of a JSON Lines or CSV file, each after its place ("FILE, line N").

    Column names are lower-cased. Blank rows, and a title above the header, are skipped.
    """
    lines = lines_of(read_bytes(path, MAX_TABLE_BYTES), path)
    is_json = any(line.lstrip().startswith(("{", "[")) for line in lines[:_HEADER_WITHIN])
    found = False
    for number, row in _json_rows(lines, path) if is_json else _csv_rows(lines, path, required):
        place, found = f"{path}, line {number}", True
        for name in required:
            if row.get(name) is None:
                raise ValueError(f"{place}: {name!r} is missing")
        yield place, row
    if not found:
        raise ValueError(f"{path} has no rows")


def to_number(name: str, value: Any) -> float | None:
    """A number, perhaps as text with a decimal comma or digit groups; None if it is missing."""
    if not isinstance(value, str):
        return None if value is None else checks.number(name, value)
    text = re.sub(r"[\s'\u2019]", "", value).replace("−", "-")
    if text.lower() in MISSING:
        return None
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f"{name} {text!r} could have a decimal comma or a digit group; use a point"
        )
    if text.rfind(",") > text.rfind("."):
        text = text.replace(".", "").replace(",", ".")
    elif "." in text:
        text = text.replace(",", "")
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    return checks.number(name, number if math.isfinite(number) else value)


def split_cells(line: str, delimiter: str) -> list[str]:
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _json_rows(lines: list[str], path: StrPath) -> Iterator[tuple[int, dict[str, Any]]]:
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
            raise ValueError(f"{path}, line {number}: not one JSON object ({cause})") from None
        if not isinstance(row, dict):
            raise ValueError(f"{path}, line {number}: each line must hold one JSON object")
        yield number, {name.strip().lower(): value for name, value in row.items()}


def _csv_rows(
    lines: list[str], path: StrPath, required: Sequence[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    headers = (
        (number, delimiter, [cell.lower() for cell in split_cells(line[:10_000], delimiter)])
        for number, line in enumerate(lines[:_HEADER_WITHIN], 1)
        for delimiter in DELIMITERS
    )
    for start, delimiter, names in headers:  # noqa: B007
        if set(required) <= set(names):
            break
    else:
        raise ValueError(f"{path}, line 1: no header names the columns {' and '.join(required)}")
    for name in filter(None, names):
        if names.count(name) > 1:
            raise ValueError(f"{path}, line {start}: two columns are named {checks.brief(name)}")
    body = io.StringIO("\n".join(line.rstrip(" ") for line in lines[start:]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    number = start + 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells[len(names) :]):
                raise ValueError(
                    f"{path}, line {number}: more cells than columns; "
                    f"quote a cell that holds {delimiter!r}"
                )
            if (
                any(cells)
                and [cell.lower() for cell in cells] != names
                and not cells[0].startswith("#")
            ):
                yield number, dict(zip(names, cells, strict=False))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {number}: {error}") from None
