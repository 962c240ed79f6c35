"""JAX's compilation cache, kept so that a kill costs no more than a compile."""

import contextlib
import os
import re
import sys
import warnings
from pathlib import Path

import filelock
import platformdirs

_ENTRY_SECONDS = 0.05
_MOST_BYTES = 2**28
_UNREADABLE = "Error reading persistent compilation cache entry"


def turn_on() -> None:
    """Keep the cache in the user's cache folder, unless JAX's own variables name another."""
    import jax

    warnings.filterwarnings("always", _UNREADABLE)
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # JAX compresses entries differently from Python 3.14 on, but gives them the same keys.
    folder = platformdirs.user_cache_path("mars-jax") / "compiled" / sys.implementation.cache_tag
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_unfinished(folder)
    except OSError:  # Without a cache the command is slower, no worse.
        return
    if not os.access(folder, os.W_OK):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", _ENTRY_SECONDS)
    if jax.config.values["jax_compilation_cache_max_size"] < 0:
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)


def heal(warning: str) -> bool:
    """Remove an entry that JAX warns it cannot read, since it would never replace it."""
    if not (unreadable := re.match(rf"{_UNREADABLE} for '([\w.-]+)'", warning)):
        return False
    import jax

    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    torn = [entry for entry in folder.glob(f"{unreadable[1]}-*-cache") if _is_torn(entry)]
    for entry in torn:
        with contextlib.suppress(OSError):
            entry.unlink()
    return bool(torn)


def _is_torn(entry: Path) -> bool:
    from jax._src.compilation_cache import decompress_executable

    try:
        return not decompress_executable(entry.read_bytes())
    except Exception:  # Each compressor that JAX may use has errors of its own.
        return True


def _remove_unfinished(folder: Path) -> None:
    """Remove the entries that were never finished.

    An entry's time is written last. While one lacks it, JAX fails to write any other.
    """
    with filelock.FileLock(folder / ".lockfile", timeout=10):
        names = {path.name for path in folder.iterdir()}
        for name in names:
            if name.endswith("-cache") and name.replace("-cache", "-atime") not in names:
                (folder / name).unlink()
