"""Timing that a machine's changing load falls on evenly."""

import os
import statistics
import time
from collections.abc import Callable, Sequence

import jax


def keep_to_one_core() -> None:
    """Pin this process and those that it starts. Call it before JAX starts its threads."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def in_turns(works: Sequence[Callable[[], object]], runs: int = 7) -> list[float]:
    """The median seconds of each, after one run to warm up."""

    def timed(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        jax.block_until_ready(work())
        return time.perf_counter() - began

    rounds = [[timed(work) for work in works] for _ in range(runs + 1)]
    return [statistics.median(each) for each in zip(*rounds[1:], strict=True)]
