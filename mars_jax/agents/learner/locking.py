"""A run's folder belongs to one process at a time."""

import errno
import warnings
from pathlib import Path

import filelock

from mars_jax.host import files

_LOCK_FILE = ".lock"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


def claim(folder: Path) -> filelock.BaseFileLock:
    """The system releases the lock when its process ends, however that happens."""
    lock = filelock.FileLock(folder.resolve() / _LOCK_FILE, thread_local=False, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"{folder} is in use by another training process") from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
        warnings.warn(
            f"{folder} is on a file system without locks; do not train in it twice at once",
            stacklevel=2,
        )
    return lock


def check_unclaimed(folder: Path) -> None:
    if (folder / _LOCK_FILE).exists():
        claim(folder).release()


def check_empty(folder: Path) -> None:
    """What a kill during the first save leaves behind does not count."""
    if folder.exists() and (not folder.is_dir() or contents(folder)):
        raise ValueError(f"{folder} is in use; resume the run in it, or choose another folder")


def contents(folder: Path) -> list[Path]:
    return [p for p in folder.iterdir() if p.name != _LOCK_FILE and not files.is_scratch(p)]


def tidy(folder: Path) -> None:
    """Remove the scratch files in a run's folder.

    With the lock held, every scratch file is a dead writer's.
    """
    for path in filter(files.is_scratch, folder.iterdir()):
        path.unlink(missing_ok=True)
