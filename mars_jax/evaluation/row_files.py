"""Files of rows, as JSON Lines or CSV. What was saved is read back equal."""

import collections
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from mars_jax import migrations, tasks
from mars_jax.core.state import Outcome
from mars_jax.evaluation.measures import MILESTONE, Row, own_measures
from mars_jax.host import checks, files, reading

_REQUIRED = ("task", "tier", "termination", "return", "steps", "coverage")
_NAMES = ("task", "level", "agent", "tier")
_FLOATS = ("return", "coverage", "reward_per_step", "goal", "path_m", "area_m2")
_COUNTS: tuple[str, ...] = ("steps", "epoch", "repeat", "run", "part", "step_limit", "bin_steps")
_COUNTS += ("input_tokens", "output_tokens", "invalid_calls", "ignored_moves")
_JSON = {"spec": dict, "rules": dict, "protocol": dict, "curve": list, "distances": list}
_TEXT = ("termination", "moves", "rewards", "measures", "map", "start", "changed", "model")
_KNOWN = {*_NAMES, *_FLOATS, *_COUNTS, *_JSON, *_TEXT, "stopped", "messages", "tools"}
_CUT_OFF = re.compile(r"no_valid_call|max_tokens|context_overflow|(\w+_)?limit")
_HEADER_WITHIN = 50


def read(path: files.StrPath) -> list[Row]:
    """The rows of some results."""
    rows: dict[tuple, Row] = {}
    for place, row in read_rows(path, _REQUIRED):
        with reading.blaming(place):
            if not row.keys() >= {"task", "tier", "termination"}:
                raise ValueError("task, tier and termination must not be empty; is it a total?")
            for name in *_REQUIRED, *_own_measures(row):
                if row.get(name) is None:
                    raise ValueError(f"{name!r} has no value")
            checks.number("coverage", row["coverage"], 0, 1)
            identity = tuple(row.get(name) for name in ("task", "epoch", "run", "agent", "part"))
            if identity in rows:
                raise ValueError(
                    f"{checks.brief(row['task'])} appears twice, so it cannot be paired"
                )
            rows[identity] = migrations.upgrade_row(row)
    return list(rows.values())


def read_rows(path: files.StrPath, required: Sequence[str]) -> list[tuple[str, Row]]:
    """Each row after its place in the file, with our columns under their own names and types."""
    lines = reading.lines_of(reading.read_bytes(path, reading.MAX_TABLE_BYTES), path)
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


class RowLog:
    """Adds rows to a file one at a time, after any that it has, so that a kill loses none."""

    def __init__(self, path: files.StrPath) -> None:
        self.path = files.check_output(path, files.ROW_SUFFIXES)
        self.rows = read(self.path) if self.path.exists() else []
        self._epochs = collections.Counter(row["task"] for row in self.rows)
        self._lock, self._can_append = threading.Lock(), False

    def add(self, row: Row) -> None:
        """A row without an `epoch` gets the next one of its task."""
        with self._lock:
            self._epochs[row["task"]] += 1
            self.rows.append(row := row | {"epoch": row.get("epoch", self._epochs[row["task"]])})
            if not self._can_append:
                files.write_rows(self.path, self.rows)
                self._can_append = self.path.suffix.lower() == ".jsonl"
                return
            with self.path.open("ab", buffering=0) as file:  # One write, so a line is never torn.
                file.write(f"{json.dumps(row)}\n".encode())
                os.fsync(file.fileno())


def _raw_rows(
    lines: list[str], required: Sequence[str]
) -> tuple[list[tuple[int, Row]], str | None]:
    """-> each row with its line number, and the delimiter. A title above them is passed over."""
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
    """`Moves To 50`, `moves-to-50` and `movesTo50` -> `moves_to_50`."""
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
    for name in filter(MILESTONE.fullmatch, numbers):
        if "step_limit" in row:
            row[name] = None if name not in row else int(checks.number(name, row[name], 0))
        elif name in row:
            raise ValueError(f"{name!r} needs 'step_limit', for episodes that fall short")
    row |= {name: int(row[name]) for name in _COUNTS if name in row and row[name] % 1 == 0}
    row |= {name: str(row[name]) for name in _NAMES if name in row}
    for name in _JSON.keys() & row.keys():
        row[name] = _from_json(row[name]) if isinstance(row[name], str) else row[name]
        if not isinstance(row[name], _JSON[name]):
            kind = "object" if _JSON[name] is dict else "list"
            raise ValueError(f"{name} must be a JSON {kind}, not {checks.brief(row[name])}")
    if task := tasks.by_id().get(row.get("task", "").strip().lower()):
        row["task"] = task.id
        row |= {"tier": task.tier} if _snake_case(row.get("tier", "")) == task.tier else {}
    if "measures" in row:
        own = _own_measures(row)
        row["measures"] = " ".join(x if x in own else x.lower() for x in row["measures"].split())
    if "termination" in row:
        row["termination"] = _ending(str(row["termination"]))
    if "stopped" in row and _is_true(row.pop("stopped")):
        row["stopped"] = True
    return row


def _is_true(value: Any) -> bool:
    words = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
    return words[checks.choice("value of stopped", str(value).strip().lower(), words)]


def _ending(text: str) -> str:
    ending = _snake_case(text)
    if _CUT_OFF.fullmatch(ending):
        return ending
    return checks.choice("termination", ending, [outcome.name.lower() for outcome in Outcome])
