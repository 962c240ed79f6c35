"""What commands set up round their work: devices, the compilation cache and progress."""

import collections
import contextlib
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import click

from mars_jax.host import checks

Item = TypeVar("Item")

_SECONDS_A_LINE = 60
# Importing and tracing make many objects that last, and Python would search them again and again.
_OBJECTS_A_COLLECTION = 200_000


def start_jax(
    all_cores: bool = False,
    cluster: dict[str, Any] | None = None,
    cache: bool = True,
    cpu_only: bool = False,
) -> None:
    """Turn the compilation cache on and, if asked, make each CPU core a device.

    One episode at a time is quickest on the CPU, and `cpu_only` leaves accelerators alone.
    For the cache and the number of devices, JAX's own environment variables come first.
    """
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    import jax

    from mars_jax.cli import cache as compilation_cache
    from mars_jax.cli import cluster as clusters

    in_cluster = clusters.is_asked_for(cluster or {})
    if cache and not in_cluster:  # Only process 0 would write it, and then alone skip compiling.
        compilation_cache.turn_on()
    if cpu_only:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # A thread hop per move.
    in_flags = "device_count" in os.getenv("XLA_FLAGS", "")
    if all_cores and not in_flags and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):  # JAX is running already, in a caller's process.
            jax.config.update("jax_num_cpu_devices", _cores())
    if in_cluster:
        clusters.join(cluster or {})


def interruptible(work: Callable[[], Item]) -> Item:
    """Run in a thread, since Python hears no Ctrl-C while XLA compiles or runs."""
    pool = ThreadPoolExecutor(1, "work")
    result = pool.submit(work)
    pool.shutdown(wait=False)
    return result.result()


def tell(note: str) -> None:
    """Write one line to standard error. If nobody listens, the work goes on."""
    with contextlib.suppress(BrokenPipeError):
        click.echo(checks.printable(" ".join(note.split()))[:600], err=True)


def is_first_process() -> bool:
    """Whether this process is the one that reports, since all get the same results."""
    import jax

    return jax.process_index() == 0


@contextlib.contextmanager
def progress(items: Sequence[Item], label: Callable[[Item], str]) -> Iterator[Iterator[Item]]:
    """Iterate with a bar."""
    with _bar(len(items)) as show:

        def advancing() -> Iterator[Item]:
            for done, item in enumerate(items):
                show(done, label(item))
                yield item

        yield advancing()


@contextlib.contextmanager
def episode_progress(total: int) -> Iterator[Callable[[int, int], None]]:
    """A bar, and a function to tell it of more episodes that ended and more moves."""
    counts = collections.Counter[str]()
    with _bar(total) as show:

        def add(episodes: int, moves: int) -> None:
            counts.update(episodes=episodes, moves=moves)
            show(counts["episodes"], f"{counts['moves']:,} moves")

        show(0, "compiling")
        yield add


@contextlib.contextmanager
def _bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Make a progress bar on standard error.

    If that is no terminal, a line now and then stands in.
    """
    last = time.monotonic()

    def log(done: int, label: str) -> None:
        nonlocal last
        if time.monotonic() > last + _SECONDS_A_LINE:
            last = time.monotonic()
            tell(f"{done}/{total}: {label}")

    if not sys.stderr.isatty():
        yield log
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns,
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, label: bar.update(task, completed=done, description=label)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
