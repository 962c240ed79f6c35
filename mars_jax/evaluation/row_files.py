"""Files of rows, as JSON Lines or CSV. What was saved is read back equal."""

import ast
import collections
import contextlib
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mars_jax import tasks
from mars_jax.core.state import Outcome
from mars_jax.evaluation.measures import LENGTHS, MILESTONE, RANKING, STAND_INS, Row, own_measures
from mars_jax.host import checks, files, reading
from mars_jax.migrations.rows import upgrade_row
from mars_jax.tasks import setups

_REQUIRED = ("task", "tier", "termination", "return", "steps", "coverage")
_NAMES = ("task", "level", "agent", "tier")
_FLOATS = (
    "return",
    "coverage",
    "goal",
    "counted_share",
    *LENGTHS,
    "area_m2",
    "mapped_m2",
    *RANKING,
)
_COUNTS = (
    *("steps", "epoch", "repeat", "run", "part", "step_limit", "bin_steps", "collisions"),
    *("input_tokens", "output_tokens", "invalid_calls", "ignored_moves", "terrain_seed", "format"),
    "fallback_moves",
)
_OBJECTS = ("spec", "rules", "protocol")
_LISTS = ("curve", "distances", "areas", "cell_metres")
_FLAGS = ("stopped", "trained_on")
_TEXT = (
    *("termination", "moves", "rewards", "measures", "map", "start", "changed", "model"),
    *("source", "split", "env", "seed", "cut_short", "messages", "tools"),
)
_KNOWN = {*_NAMES, *_FLOATS, *_COUNTS, *_OBJECTS, *_LISTS, *_FLAGS, *_TEXT}
_CUT_OFF = re.compile(r"no_valid_call|max_tokens|context_overflow|(\w+_)?limit")
_HEADER_WITHIN = 50
# A spreadsheet's cell holds 32,767 characters, and Excel saves a few less.
_FULL_CELL = range(32_759, 32_768)


def write(path: files.StrPath, rows: Iterable[Row]) -> None:
    """Write rows atomically.

    In a CSV `format` comes last, which shows that a line was written whole.
    """
    files.write_rows(path, rows, last="format")


def read(path: files.StrPath) -> list[Row]:
    """The rows of some results. What a kill left of a last row is passed over, with a warning."""
    content = reading.read_bytes(path, reading.MAX_TABLE_BYTES)
    whole = without_torn_row(content)
    if len(whole) < len(content):
        warnings.warn(f"{path} ends in half a row, which is left out", stacklevel=3)
    return parse(whole, path)


def parse(content: bytes, path: files.StrPath) -> list[Row]:
    rows = []
    older = set()
    for place, row in _parse_rows(content, path, _REQUIRED):
        with reading.blaming(place):
            _check_complete(row)
            if "format" not in row:  # Without a setup, nothing else tells two of these apart.
                name = tuple(row.get(x) for x in ("task", "epoch", "run", "agent", "part"))
                if name in older:
                    raise ValueError(
                        f"{checks.brief(row['task'])} appears twice, so it cannot be paired"
                    )
                older.add(name)
        rows.append(upgrade_row(row))
    return rows


def read_rows(path: files.StrPath, required: Sequence[str]) -> list[tuple[str, Row]]:
    """Read each row with its place in the file, and our columns under their own names and types."""
    return _parse_rows(reading.read_bytes(path, reading.MAX_TABLE_BYTES), path, required)


def without_torn_row(content: bytes) -> bytes:
    """A file as `write` makes it, less any last row whose writing was cut off."""
    end = content.rfind(b"\n") + 1
    if content.startswith(b'{"'):
        is_whole = not content[end:].startswith(b"{") or _is_json(content[end:])
        return content if is_whole else content[:end]
    if not content[: content.find(b"\n")].endswith(b",format\r"):
        return content
    while content.count(b'"', 0, end) % 2:  # That line end lies inside a cell.
        end = content.rfind(b"\n", 0, end - 1) + 1
    last = reading.table_rows([content[end:].decode(errors="replace")], ",")
    width = content.count(b",", 0, content.find(b"\n")) + 1
    is_whole = not last or (len(last[0].cells) >= width and last[0].cells[-1] != "")
    return content if is_whole else content[:end]


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _check_complete(row: Row) -> None:
    if not row.keys() >= {"task", "tier", "termination"}:
        raise ValueError("task, tier and termination must not be empty; is it a total?")
    of_setup = ("source", "rules") if "format" in row else ()
    for name in *_REQUIRED, *_own_measures(row), *of_setup:
        if row.get(name) is None:
            raise ValueError(f"{name!r} has no value")
    checks.number("coverage", row["coverage"], 0, 1)


def _parse_rows(
    content: bytes, path: files.StrPath, required: Sequence[str]
) -> list[tuple[str, Row]]:
    lines = reading.lines_of(content, path)
    try:
        found, delimiter = _raw_rows(lines, required)
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if not found:
        raise ValueError(f"{path} has no rows")
    rows = [(f"{path}, line {line}", _with_our_names(row)) for line, row in found]
    mark = reading.decimal_mark((row[x] for _, row in rows for x in _numbers(row)), delimiter)
    for i, (place, row) in enumerate(rows):
        with reading.blaming(place):
            if absent := [name for name in required if row.get(name) is None]:
                raise ValueError(f"{absent[0]!r} is missing")
            rows[i] = place, _typed(row, mark)
    return rows


def _raw_rows(
    lines: list[str], required: Sequence[str]
) -> tuple[list[tuple[int, Row]], str | None]:
    """Return each row with its line number, and the delimiter.

    A title above them is passed over.
    """
    for start, line in enumerate(lines[:_HEADER_WITHIN]):
        if re.match(r"\s*(\{|\[\s*(\{|$))", line):
            return list(_json_rows(lines)), None
        delimiter = reading.delimiter_of([line])
        for header in reading.table_rows([line[:10_000]], delimiter, strip=False):
            if set(required) <= set(map(_snake_case, header.cells)):
                is_padded = any(cell != cell.strip() for cell in header.cells)
                table = reading.table_rows(lines[start:], delimiter, start + 1, strip=is_padded)
                return list(_csv_rows(table, delimiter)), delimiter
    listing = " and ".join(filter(None, [", ".join(required[:-1]), required[-1]]))
    raise ValueError(f"line 1: no header names the columns {listing}")


def _json_rows(lines: list[str]) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            with reading.blaming(f"line {number}"):
                row = _from_json(line)
                if not isinstance(row, dict):
                    raise ValueError("each line must hold one JSON object")
            yield number, row


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not one JSON object ({error.msg}, column {error.colno})") from None
    except (ValueError, RecursionError):
        raise ValueError("not one JSON object (too large)") from None


def _csv_rows(table: list[reading.TableRow], delimiter: str | None) -> Iterator[tuple[int, Row]]:
    (line, names), *body = table
    for name, count in collections.Counter(filter(None, map(_snake_case, names))).items():
        if count > 1:
            raise ValueError(f"line {line}: two columns are named {checks.brief(name)}")
    width = max(i for i, name in enumerate(names, 1) if name)
    for number, cells in body:
        filled = [cell for cell in cells if cell.strip()]
        is_comment = cells[0].startswith("#") and (len(filled) == 1 or len(cells) < width)
        if not filled or is_comment or cells == names:  # Joined files repeat their header.
            continue
        if any(cells[width:]):
            raise ValueError(
                f"line {number}: more cells than columns; quote a cell that holds {delimiter!r}"
            )
        row = zip(names, map(files.from_inert, cells), strict=False)
        yield number, {name: cell for name, cell in row if name}


def _snake_case(text: str) -> str:
    """Turn `Moves To 50`, `moves-to-50` and `movesTo50` into `moves_to_50`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[tT]o)(?=\d)", " ", text.strip())
    return re.sub(r"[\s_-]+", "_", words).lower()


def _with_our_names(row: Row) -> Row:
    """A column that is not ours, nor one of the game's measures, keeps its name."""
    plain = {_snake_case(name): value for name, value in row.items()}
    ours = {name: name for name in _KNOWN} | {_snake_case(x): x for x in _own_measures(plain)}
    ours |= {name: name for name in plain if MILESTONE.fullmatch(name)}
    return {ours.get(_snake_case(name), name): value for name, value in row.items()}


def _own_measures(row: Row) -> list[str]:
    names = str(row.get("measures") or "").split()
    return [name for name in names if own_measures([name.lower()])]


def _numbers(row: Row) -> list[str]:
    ours = {*_FLOATS, *_COUNTS, *_own_measures(row)}
    return [name for name in row if name in ours or MILESTONE.fullmatch(name)]


def _typed(found: Row, mark: str | None) -> Row:
    numbers = {name: reading.to_number(name, found[name], mark) for name in _numbers(found)}
    row: Row = {k: v for k, v in (found | numbers).items() if k == "moves" or v not in ("", None)}
    row |= _milestones(numbers, row)
    row |= {name: int(row[name]) for name in _COUNTS if name in row and row[name] % 1 == 0}
    row |= {name: str(row[name]) for name in _NAMES if name in row}
    for name in row.keys() & {*_OBJECTS, *_LISTS, "moves"}:
        if _is_cut_short(name, row):
            row["cut_short"] = " ".join(sorted([name, *row.get("cut_short", "").split()]))
            del row[name]
        elif name != "moves":
            row[name] = _structure(name, row[name])
    if "format" in row:
        row |= _setup_columns(row)
    if task := tasks.by_id().get(row.get("task", "").strip().lower()):
        row["task"] = task.id
        row |= {"tier": task.tier} if _snake_case(row.get("tier", "")) == task.tier else {}
    if "measures" in row:
        own = _own_measures(row)
        row["measures"] = " ".join(x if x in own else x.lower() for x in row["measures"].split())
    if "termination" in row:
        row["termination"] = _ending(str(row["termination"]))
    for name in row.keys() & _FLAGS:
        if _is_true(name, row.pop(name)):
            row[name] = True
    return row


def _milestones(columns: Iterable[str], row: Row) -> Row:
    """A blank cell is a milestone that was not reached, unless the row cannot have that column."""
    found: Row = {}
    for milestone in filter(None, map(MILESTONE.fullmatch, columns)):
        name = milestone.string
        amount = milestone["amount"]
        stand_in = STAND_INS[amount]
        fell_short = "step_limit" in row and f"moves_to_{milestone['percent']}" not in row
        if name in row:
            if stand_in not in row:
                raise ValueError(f"{name!r} needs {stand_in!r}, for episodes that fall short")
            value = checks.number(name, row[name], 0)
            found[name] = int(value) if amount == "moves" else value
        elif fell_short and stand_in in row:
            found[name] = None
    return found


def _is_cut_short(name: str, row: Row) -> bool:
    cell = row[name]
    if not isinstance(cell, str) or len(cell) not in _FULL_CELL or name in _OBJECTS:
        return False
    if name == "moves":
        rovers = cell.split("/")
        return len(rovers[-1]) < row.get("steps", 0)
    return not cell.endswith("]")


def _structure(name: str, cell: Any) -> Any:
    """An object or a list: JSON as we write it, or Python as pandas does."""
    value = cell
    if isinstance(cell, str):
        try:
            value = _from_json(cell)
        except ValueError:
            with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError):
                value = ast.literal_eval(cell)
    if not isinstance(value, dict if name in _OBJECTS else list):
        kind = "object" if name in _OBJECTS else "list"
        raise ValueError(f"{name} must be a JSON {kind}, not {checks.brief(cell)}")
    return value


def _setup_columns(row: Row) -> Row:
    if row["format"] != setups.FORMAT:
        raise ValueError(
            f"this row has format {row['format']:g}, but this mars-jax reads up to "
            f"{setups.FORMAT}; upgrade it, or delete the row if it is a total"
        )
    columns: Row = {name: row[name].strip().lower() for name in ("source", "split") if name in row}
    if "source" in row:
        checks.choice("source", columns["source"], list(setups.Source))
    if whole := re.fullmatch(r"\s*(\d+)(?:[.,]0+)?\s*", str(row.get("seed"))):
        columns["seed"] = int(whole[1])
    return columns


def _is_true(name: str, value: Any) -> bool:
    words = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
    return words[checks.choice(f"value of {name}", str(value).strip().lower(), words)]


def _ending(text: str) -> str:
    ending = _snake_case(text)
    if _CUT_OFF.fullmatch(ending):
        return ending
    return checks.choice("termination", ending, [outcome.name.lower() for outcome in Outcome])
