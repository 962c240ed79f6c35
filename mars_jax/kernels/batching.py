"""Work that only some episodes of a batch need."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.host import pytree

State = TypeVar("State")

_LEAST_CHUNK = 16
_CHUNK_BYTES = 2**16
# Each round of a loop makes a GPU wait for the host. Below this, that costs more than
# building every state, unless the build is costly.
_BYTES_WORTH_A_LOOP = 2**24


@jax.custom_batching.custom_vmap
def anywhere(needed: jax.Array) -> jax.Array:
    """Whether any is needed, over every enclosing `vmap` too. A `lax.cond` on it stays a branch."""
    return needed.any()


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: list, needed: jax.Array) -> tuple[jax.Array, bool]:
    return anywhere(needed), False


def replace_if(
    needed: jax.Array,
    build: Callable[..., State],
    key: jax.Array,
    state: State,
    *more: Any,
    costly: bool = False,
) -> State:
    """Give `build(key, *more) if needed else state`, for one episode.

    Under `vmap` a `lax.cond` would build for every episode. Where it pays, this builds only for
    those that need it, a chunk at a time, with the same result. A `costly` build gets smaller
    chunks, since the unused part of the last one is wasted.
    """

    @jax.custom_batching.custom_vmap
    def replace(needed: jax.Array, key: jax.Array, state: State, more: tuple) -> State:
        return lax.cond(needed, lambda: build(key, *more), lambda: state)

    @replace.def_vmap
    def replace_in_batch(size: int, batched: list, *arguments: Any) -> tuple[State, State]:
        needed, keys, states = _with_batch_axis(size, tuple(batched[:3]), arguments[:3])
        build_for = _builder(build, keys, arguments[3], batched[3])
        states = _replace(needed, build_for, states, costly) if size else states
        return states, jax.tree.map(lambda _: True, states)

    # `grad` cannot go through the loop over chunks, so floats are chosen again outside it.
    replaced = replace(needed, key, *jax.tree.map(_without_gradient, (state, more)))
    return jax.tree.map(
        lambda new, old: jnp.where(needed, new, old) if _is_float(new) else new, replaced, state
    )


def build_costly(build: Callable[..., State], key: jax.Array, *more: Any) -> State:
    """Call `build(key, *more)`. On a CPU, a batch is built in the chunks that `replace_if` takes.

    XLA compiles equal kernels once, so a program that both resets and steps compiles far sooner.
    """
    build_one = jax.custom_batching.custom_vmap(lambda key, more: build(key, *more))

    @build_one.def_vmap
    def build_batch(size: int, batched: list, keys: jax.Array, more: tuple) -> tuple[State, State]:
        build_for = _builder(build, _with_batch_axis(size, batched[0], keys), more, batched[1])

        def at_once() -> State:
            return build_for(slice(None))

        def in_chunks() -> State:
            chunk = _chunk(size, pytree.nbytes(jax.eval_shape(at_once)), costly=True)
            episodes = np.minimum(np.arange(size + -size % chunk, dtype=np.int32), size - 1)
            built = lax.map(build_for, episodes.reshape(-1, chunk))
            return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:size], built)

        states = lax.platform_dependent(cpu=in_chunks, default=at_once) if size else at_once()
        return states, jax.tree.map(lambda _: True, states)

    return build_one(key, jax.tree.map(_without_gradient, more))


def one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that under `vmap` a CPU calls it for each episode in turn.

    That suits work which fills a core's vectors alone, in loops whose lengths differ widely.
    """
    compiled = jax.jit(function)
    call = jax.custom_batching.custom_vmap(lambda *arguments: compiled(*arguments))

    @call.def_vmap
    def in_batch(size: int, batched: list, *arguments: Any) -> tuple:
        arguments = _with_batch_axis(size, tuple(batched), arguments)
        if size == 1:
            results = pytree.take(call(*pytree.take(arguments, 0)), None)
        else:
            results = lax.platform_dependent(
                *arguments,
                cpu=lambda *batch: lax.map(lambda one: compiled(*one), batch),
                default=jax.vmap(compiled),
            )
        return results, jax.tree.map(lambda _: True, results)

    @functools.wraps(function)
    def without_gradients(*arguments: Any) -> Any:
        return call(*jax.tree.map(_without_gradient, arguments))

    return without_gradients


def _with_batch_axis(size: int, batched: Any, tree: Any) -> Any:
    def with_axis(has_axis: bool, leaf: jax.Array) -> jax.Array:
        return leaf if has_axis else jnp.broadcast_to(leaf, (size, *leaf.shape))

    return jax.tree.map(with_axis, batched, tree)


def _builder(build: Callable[..., State], keys: jax.Array, more: tuple, batched: Any) -> Callable:
    """Make a function that builds the states of some episodes of a batch."""

    def build_for(episodes: jax.Array | slice) -> State:
        # A set of levels that all episodes share must not be copied for each.
        def own(has_axis: bool, leaf: jax.Array) -> jax.Array:
            return leaf[episodes] if has_axis else leaf

        axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, batched)
        return jax.vmap(build, (0, *axes))(keys[episodes], *jax.tree.map(own, batched, more))

    return build_for


def _least_chunk(size: int, total_bytes: int) -> int:
    return max(1, min(_LEAST_CHUNK, _CHUNK_BYTES * size // max(1, total_bytes)))


def _chunk(size: int, total_bytes: int, costly: bool) -> int:
    """Episodes to build at once: enough for few rounds, and few enough for little waste."""
    least = _least_chunk(size, total_bytes)
    chunk = max(least, size // 16) if least > 1 else 1
    return max(1, chunk // 8) if costly else chunk


def _is_float(leaf: jax.Array) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _without_gradient(leaf: jax.Array) -> jax.Array:
    return lax.stop_gradient(leaf) if _is_float(leaf) else leaf


def _replace(
    needed: jax.Array, build_for: Callable[[jax.Array | slice], State], states: State, costly: bool
) -> State:
    size = len(needed)
    total = pytree.nbytes(states)

    def everywhere(states: State) -> State:
        return jax.vmap(pytree.select)(needed, build_for(slice(None)), states)

    def everywhere_or_nowhere(states: State) -> State:
        return lax.cond(anywhere(needed), everywhere, lambda states: states, states)

    def in_rounds(states: State) -> State:
        # XLA would lift the build of a lone episode out of the loop, and so run it on every step.
        if size == 1 or (size <= _least_chunk(size, total) and not costly):
            return everywhere_or_nowhere(states)
        return replace_in_chunks(needed, build_for, _chunk(size, total, costly), states)

    def elsewhere(states: State) -> State:
        if total <= _BYTES_WORTH_A_LOOP:
            return everywhere_or_nowhere(states) if costly else everywhere(states)
        return replace_in_chunks(needed, build_for, max(1, size // 8), states)

    return lax.platform_dependent(states, cpu=in_rounds, tpu=in_rounds, default=elsewhere)


def replace_in_chunks(
    needed: jax.Array,
    build_for: Callable[[jax.Array], State],
    chunk: int,
    states: State,
    among: jax.Array | None = None,
) -> State:
    """A batch of `states`, with those that are `needed` built anew, so many at a time.

    Args:
        among: the int32 numbers of the states that `needed` speaks of; all of them by default.
    """
    size = len(jax.tree.leaves(states)[0])
    numbers = jnp.arange(size, dtype=jnp.int32) if among is None else among
    rank = jnp.cumsum(needed, dtype=jnp.int32)
    # The episodes to replace come first. The rest of the list points past the batch.
    queue = jnp.full(len(needed) + chunk, size, jnp.int32)
    places = jnp.where(needed, rank - 1, len(queue))
    queue = queue.at[places].set(numbers, mode="drop")

    def replace_chunk(carry: tuple[jax.Array, State]) -> tuple[jax.Array, State]:
        first, states = carry
        episodes = lax.dynamic_slice_in_dim(queue, first, chunk)
        fresh = build_for(jnp.minimum(episodes, size - 1))
        states = jax.tree.map(lambda old, x: old.at[episodes].set(x, mode="drop"), states, fresh)
        return first + chunk, states

    start = jnp.int32(0), states
    _, states = lax.while_loop(lambda carry: carry[0] < rank[-1], replace_chunk, start)
    return states


def vary_with(reference: jax.Array, tree: State) -> State:
    """Make a tree's values depend on a scalar `reference`, as far as JAX can tell.

    Under `shard_map`, a scan's first carry must vary between devices as its later ones do. A
    first state has constants, such as its time, which would not. XLA folds this away.
    """
    return pytree.select(reference == 0, tree, tree)


def shortcut_unless(needed: jax.Array, shortcut: Callable, full: Callable, state: Any) -> jax.Array:
    """Call `full(state)` for one episode. Unless it is `needed`, `shortcut` gives the same.

    On a CPU, a batch in which no episode needs it takes the shortcut.
    """
    compute = jax.custom_batching.custom_vmap(lambda needed, state: full(state))

    @compute.def_vmap
    def in_batch(size: int, batched: list, needed: jax.Array, states: Any) -> tuple:
        axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, batched[1])
        all_full, all_short = (jax.vmap(f, (axes,), axis_size=size) for f in (full, shortcut))
        either = functools.partial(lax.cond, anywhere(needed), all_full, all_short)
        return lax.platform_dependent(states, cpu=either, default=all_full), True

    return compute(needed, jax.tree.map(_without_gradient, state))
