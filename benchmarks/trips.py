"""Counting the trips of data-dependent loops that a GPU would make. Each waits for the host."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
from jax import lax


def trips_of(function: Callable, *arguments: Any) -> int:
    """Run a function's branches for a GPU on the CPU, and count the trips of its `while` loops."""
    trips = []
    with _as_on_a_gpu(lambda: trips.append(None)):
        jax.block_until_ready(jax.jit(function)(*arguments))
        jax.effects_barrier()
    return len(trips)


@contextlib.contextmanager
def _as_on_a_gpu(on_trip: Callable[[], None]) -> Iterator[None]:
    while_loop = lax.while_loop
    fori_loop = lax.fori_loop

    def counted_while(goes_on: Callable, advance: Callable, first: Any) -> Any:
        def counted(carry: Any) -> Any:
            jax.debug.callback(on_trip)  # With no arguments, a batch calls it once.
            return advance(carry)

        return while_loop(goes_on, counted, first)

    def counted_fori(low: Any, high: Any, advance: Callable, first: Any, **options: Any) -> Any:
        if isinstance(high, int):
            return fori_loop(low, high, advance, first, **options)
        start = low + 0 * high, first
        _, last = counted_while(lambda x: x[0] < high, lambda x: (x[0] + 1, advance(*x)), start)
        return last

    def gpus_branch(*arguments: Any, default: Any = None, **branches: Callable) -> Any:
        return branches.get("cuda", default)(*arguments)

    patches = {
        "while_loop": counted_while,
        "fori_loop": counted_fori,
        "platform_dependent": gpus_branch,
    }
    jax.clear_caches()
    try:
        with mock.patch.multiple(lax, **patches):
            yield
    finally:
        jax.clear_caches()
