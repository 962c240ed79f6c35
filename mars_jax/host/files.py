"""Write files so that a failure or a kill never leaves half of one."""

import contextlib
import csv
import io
import json
import os
import platform
import re
import shutil
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

ROW_SUFFIXES = (".jsonl", ".csv")

StrPath = str | os.PathLike[str]

_RISKY = re.compile(r"'*[-=+@\s]")
_SCRATCH = f".partial-{zlib.crc32(platform.node().encode()):08x}-"
_outputs: list[Path] = []


def check_output(path: StrPath, suffixes: Collection[str]) -> Path:
    """Raise now, before any long work, if the file could not be written later."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: the name must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    try:
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"cannot write {path}: it is read-only")
        probe = _scratch_beside(path.resolve())
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from error
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which takes the file's place if all goes well."""
    target = path.resolve()  # Write through a link, not over it.
    scratch = _scratch_beside(target, path.suffix)
    try:
        _sweep(target.parent)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, scratch, str(scratch)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def claim_output(path: Path) -> None:
    """Refuse to read this file, or to claim it again, until `release_outputs`."""
    if any(_is_same(path, other) for other in _outputs):
        raise ValueError(f"two outputs need different files, but both are {path}")
    _outputs.append(path)


def release_outputs() -> None:
    _outputs.clear()


def check_not_output(path: Path) -> None:
    for output in _outputs:
        if path.exists() and _is_same(path, output):
            raise ValueError(
                f"writing {output} would overwrite the input {path}; choose another name"
            )


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def write_rows(path: StrPath, rows: Iterable[Mapping[str, Any]], last: str | None = None) -> None:
    """Write JSON Lines or CSV, as the name says. A CSV has any column `last` at its end."""
    path = check_output(path, ROW_SUFFIXES)
    with replacing(path) as scratch, scratch.open("wb") as file:
        columns = None
        if path.suffix.lower() == ".csv":
            rows = list(rows)
            names = dict.fromkeys(name for row in rows for name in row)
            columns = sorted(names, key=lambda name: name == last)
            file.write(_csv_line(columns))
        file.writelines(line_of(row, columns) for row in rows)


def line_of(row: Mapping[str, Any], columns: Sequence[str] | None) -> bytes:
    """A row in a CSV with these columns, or without any in JSON Lines."""
    if columns is None:
        return f"{json.dumps(row)}\n".encode()
    return _csv_line(_inert(row.get(name)) for name in columns)


def _csv_line(cells: Iterable[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode(errors="backslashreplace")


def _inert(value: Any) -> Any:
    """A cell that no spreadsheet runs as a formula."""
    if isinstance(value, Mapping | list):
        return json.dumps(value)
    return f"'{value}" if isinstance(value, str) and _RISKY.match(value) else value


def from_inert(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _RISKY.match(cell) else cell


def _scratch_beside(path: Path, suffix: str = "") -> Path:
    return path.with_name(f"{_SCRATCH}{os.getpid()}-{uuid.uuid4().hex[:8]}{suffix}")


def is_scratch(path: Path) -> bool:
    return bool(re.match(r"\.partial-|\.[0-9a-f]{32}\.", path.name))


def _sweep(folder: Path) -> None:
    """Remove what this machine's processes were writing when they were killed."""
    for path in folder.glob(f"{_SCRATCH}*"):
        writer = path.name.removeprefix(_SCRATCH).partition("-")[0]
        if writer.isdigit() and not psutil.pid_exists(int(writer)):
            with contextlib.suppress(OSError):
                path.unlink()
