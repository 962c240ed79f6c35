"""Write files so that a failure or a kill never leaves half of one."""

import contextlib
import csv
import json
import os
import platform
import re
import shutil
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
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
    """Until `release_outputs`, refuse to read this file, or to claim it again."""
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


def write_rows(path: StrPath, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write JSON Lines or CSV, as the name says."""
    path = check_output(path, ROW_SUFFIXES)
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        if path.suffix.lower() == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
            return
        rows = list(rows)
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)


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
