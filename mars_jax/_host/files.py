"""Write files so that a failure or a kill never leaves half of one."""

import contextlib
import csv
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

ROW_SUFFIXES = (".jsonl", ".csv")

StrPath = str | os.PathLike[str]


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
    path = path.resolve()  # Write through a link, not over it.
    scratch = _scratch_beside(path)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_rows(path: StrPath, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write JSON Lines or CSV, as the name says."""
    path = check_output(path, ROW_SUFFIXES)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
            return
        rows = list(rows)
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
