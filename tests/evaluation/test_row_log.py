"""No finished row is lost to another writer, a full disk or a kill."""

import contextlib
import errno
import multiprocessing.pool
import os

import pytest
from helpers import python

from mars_jax import Results, TextEpisode
from mars_jax.evaluation import row_files
from mars_jax.evaluation.row_log import RowLog


@pytest.fixture(scope="module")
def row():
    episode = TextEpisode("mars_small_0000")
    episode.drive("RRU")
    return episode.row() | {"agent": 'a "quoted",\nname'}


@pytest.fixture(params=[".csv", ".jsonl"])
def path(request, tmp_path):
    return tmp_path / f"rows{request.param}"


def epochs(path):
    return [row["epoch"] for row in Results.load(path).rows()]


def test_several_writers_keep_all_rows_and_number_them_apart(row, path):
    logs = [RowLog(path) for _ in range(3)]
    rows = [row | ({"stopped": True} if i == 20 else {}) for i in range(60)]
    with multiprocessing.pool.ThreadPool(3) as pool:
        pool.starmap(lambda i, row: logs[i % 3].add(row), enumerate(rows), chunksize=1)
    assert epochs(path) == list(range(1, 61))
    assert sum("stopped" in row for row in Results.load(path).rows()) == 1


@pytest.mark.parametrize("failure", [None, errno.ENOLCK, errno.EOPNOTSUPP])
def test_they_need_no_flock(row, path, monkeypatch, failure):
    def flock(*_):
        if failure:
            raise OSError(failure, os.strerror(failure))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    logs = [RowLog(path) for _ in range(2)]
    with multiprocessing.pool.ThreadPool(2) as pool:
        pool.map(lambda log: [log.add(row) for _ in range(20)], logs)
    assert epochs(path) == list(range(1, 41))


def test_a_row_that_gets_past_the_lock_is_never_cut_off(row, path, monkeypatch):
    first, second = RowLog(path), RowLog(path)
    first.add(row)
    second._file_lock = contextlib.nullcontext()
    append = first._append
    monkeypatch.setattr(first, "_append", lambda line: (second.add(row), append(line)))
    for _ in range(3):
        first.add(row)
    assert len(epochs(path)) == 7


@pytest.mark.slow
def test_so_do_several_processes(path):
    program = f"""
import mars_jax
from mars_jax.evaluation.row_log import RowLog
log = RowLog({str(path)!r})
for _ in range(200):
    mars_jax.TextEpisode("mars_small_0000", on_end=log.add).move("up")
"""
    with multiprocessing.pool.ThreadPool(2) as pool:
        pool.map(lambda _: python("-c", program), range(2))
    assert epochs(path) == list(range(1, 401))


def test_a_row_is_appended_without_reading_or_writing_the_rest(row, path, monkeypatch):
    first, second = RowLog(path), RowLog(path)
    for log in first, second, first, second:
        log.add(row)
    sizes = []
    parse = row_files.parse
    monkeypatch.setattr(row_files, "write", None)
    monkeypatch.setattr(row_files, "parse", lambda *x: sizes.append(len(y := parse(*x))) or y)
    for log in [first, second] * 10:
        log.add(row)
    assert sizes == [1] * 20


def test_a_full_disk_is_an_error_and_the_row_is_saved_once_there_is_room(row, path, monkeypatch):
    def full(descriptor):
        os.truncate(descriptor, os.fstat(descriptor).st_size - 100)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    log = RowLog(path)
    log.add(row)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"No space.*rows\."):
            log.add(row)
    assert epochs(path) == [1]
    log.add(row)
    assert epochs(path) == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*half a row")
def test_a_kill_at_any_byte_loses_no_earlier_row(row, path):
    log = RowLog(path)
    log.add(row)
    size = path.stat().st_size
    log.add(row)
    content = path.read_bytes()
    for end in [*range(size + 1, len(content), 23), *range(len(content) - 30, len(content))]:
        path.write_bytes(content[:end])
        kept = epochs(path)
        assert kept == [1] or (kept == [1, 2] and end >= len(content) - 2)
        RowLog(path).add(row)
        assert Results.load(path).rows() == [row | {"epoch": i + 1} for i in range(len(kept) + 1)]


def test_half_a_row_is_never_left_out_in_silence(row, path):
    Results([row, row]).save(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.warns(UserWarning, match="half a row"):
        assert Results.load(path).rows() == [row]


def test_a_file_that_was_saved_again_is_added_to(row, tmp_path):
    log = RowLog(path := tmp_path / "rows.csv")
    log.add(row)
    Results.load(path).to_frame().to_csv(path, sep=";", encoding="utf-16")
    log.add(row)
    assert epochs(path) == [1, 2]
