"""A file of rows that grows as episodes end, and that several processes may write at once."""

import collections
import os
import re
import threading
import time
from collections.abc import Callable
from typing import BinaryIO

import filelock

from mars_jax.evaluation import row_files
from mars_jax.evaluation.measures import Row
from mars_jax.host import files, reading

_CSV_HEADER = re.compile(rb"task(,[\w.]+)+,format\r\n")
# Half a row that stays as it is for this long has no writer any more.
_SECONDS_TO_FINISH_A_ROW = 0.05


class RowLog:
    """Appends rows to a `.jsonl` or a `.csv`, after any that it has.

    Each row costs the same, however long the file is: a writer reads only what others have added
    since it last looked. A row that cannot be written is kept, and tried again with the next.
    """

    def __init__(self, path: files.StrPath) -> None:
        self.path = files.check_output(path, files.ROW_SUFFIXES)
        target = self.path.resolve()
        # A cluster's file system may have no `flock`, or one that holds only within a node.
        self._file_lock = filelock.SoftFileLease(target.with_name(f".{target.name}.lease"))
        self._thread_lock = threading.Lock()
        self._unsaved = collections.deque[Row]()
        self._forget()
        if self.path.exists():  # A file that is not of rows is refused before any work.
            self.rows()

    def rows(self) -> list[Row]:
        """Read all the rows that the file holds now."""
        with self._thread_lock, self._file_lock:
            return self._read_all()

    def add(self, row: Row) -> None:
        """Append a row. A row without an `epoch` gets the next one of its task."""
        with self._thread_lock, self._file_lock:
            self._unsaved.append(row)
            while self._unsaved:
                self._catch_up()
                self._drop_torn_row()
                self._write(self._unsaved[0])
                self._unsaved.popleft()

    def add_missing(self, rows: list[Row], identity: Callable[[Row], str]) -> None:
        """Add those of some rows that the file lacks."""
        saved = set(map(identity, self.rows()))
        for row in rows:
            if identity(row) not in saved:
                self.add(row)

    def _forget(self) -> None:
        self._epochs = collections.Counter[str]()
        self._header = b""
        """The first line, if rows can be appended under it."""
        self._size = 0
        self._inode = 0

    def _read_all(self) -> list[Row]:
        self._forget()
        if not self.path.exists():
            return []
        content = reading.read_bytes(self.path, reading.MAX_TABLE_BYTES)
        content = row_files.without_torn_row(content)
        first_line = content[: content.find(b"\n") + 1]
        is_empty = not content.strip() or _CSV_HEADER.fullmatch(content)
        rows = [] if is_empty else row_files.parse(content, self.path)
        self._count(rows)

        is_ours = _CSV_HEADER.fullmatch(first_line) if self._is_csv else content.startswith(b'{"')
        if is_ours and content.endswith(b"\n"):
            self._header = first_line
            self._size = len(content)
            self._inode = self.path.stat().st_ino
        return rows

    def _catch_up(self) -> None:
        """Count the rows that other writers have added."""
        if not self._header or not self.path.exists():
            self._read_all()
            return
        with self.path.open("rb") as file:
            if not self._is_same_file(file):
                self._read_all()
                return
            file.seek(self._size)
            added = file.read()
        content = row_files.without_torn_row(self._header + added)
        if not content.endswith(b"\n"):
            self._read_all()
        elif added := content.removeprefix(self._header):
            self._count(row_files.parse(content if self._is_csv else added, self.path))
            self._size += len(added)

    def _is_same_file(self, file: BinaryIO) -> bool:
        status = os.fstat(file.fileno())
        if status.st_ino != self._inode or status.st_size < self._size:
            return False
        return file.read(len(self._header)) == self._header

    def _drop_torn_row(self) -> None:
        """Cut off what a killed writer has left. Even if the lock has failed, no whole row goes."""
        while self._header and (size := self.path.stat().st_size) > self._size:
            time.sleep(_SECONDS_TO_FINISH_A_ROW)
            self._catch_up()
            if self._header and self._size < size == self.path.stat().st_size:
                os.truncate(self.path, self._size)

    def _write(self, row: Row) -> None:
        row = {**row, "epoch": row.get("epoch", self._epochs[row["task"]] + 1)}
        columns = self._header.decode().strip().split(",") if self._is_csv else None
        if not self._header or (columns and row.keys() - columns):
            row_files.write(self.path, [*self._read_all(), row])
            self._read_all()
            return
        line = files.line_of(row, columns)
        self._append(line)
        if self.path.stat().st_size == self._size + len(line):  # If not, it is read with the rest.
            self._size += len(line)
            self._count([row])

    def _append(self, line: bytes) -> None:
        """Write a line at the file's end. If that fails, take back what was written of it."""
        try:
            with self.path.open("ab") as file:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            with self.path.open("rb+") as file:
                file.seek(self._size)
                if line.startswith(file.read()):
                    file.truncate(self._size)
            raise OSError(error.errno, error.strerror, str(self.path)) from error

    def _count(self, rows: list[Row]) -> None:
        for row in rows:
            self._epochs[row["task"]] = max(self._epochs[row["task"]], row.get("epoch", 1))

    @property
    def _is_csv(self) -> bool:
        return self.path.suffix.lower() == ".csv"
