"""Work that only some episodes of a batch need."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.host import pytree

State = TypeVar("State")

_LEAST_CHUNK = 16
_CHUNK_BYTES = 2**16
# Each round of a loop makes a GPU wait for the host. Below this, that costs more than
# building every state.
_BYTES_WORTH_A_LOOP = 2**24


@jax.custom_batching.custom_vmap
def anywhere(needed: jax.Array) -> jax.Array:
    """`needed.any()`, over every enclosing `vmap` too. A `lax.cond` on it stays a branch."""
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
    """`build(key, *more) if needed else state`, for one episode.

    Under `vmap` a `lax.cond` would build for every episode. Where it pays, this builds only for
    those that need it, a chunk at a time, with the same result. A `costly` build gets smaller
    chunks, since the unused part of the last one is wasted.
    """

    @jax.custom_batching.custom_vmap
    def replace(needed: jax.Array, key: jax.Array, state: State, more: tuple) -> State:
        return lax.cond(needed, lambda: build(key, *more), lambda: state)

    @replace.def_vmap
    def replace_in_batch(size: int, batched: list, *arguments: Any) -> tuple[State, State]:
        def with_axis(has_axis: bool, leaf: jax.Array) -> jax.Array:
            return leaf if has_axis else jnp.broadcast_to(leaf, (size, *leaf.shape))

        needed, keys, states = jax.tree.map(with_axis, tuple(batched[:3]), arguments[:3])

        def build_for(episodes: jax.Array | slice) -> State:
            # A set of levels that all episodes share must not be copied for each.
            def own(has_axis: bool, leaf: jax.Array) -> jax.Array:
                return leaf[episodes] if has_axis else leaf

            axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, batched[3])
            more = jax.tree.map(own, batched[3], arguments[3])
            return jax.vmap(build, (0, *axes))(keys[episodes], *more)

        states = _replace(needed, build_for, states, costly) if size else states
        return states, jax.tree.map(lambda _: True, states)

    # `grad` cannot go through the loop over chunks, so floats are chosen again outside it.
    replaced = replace(needed, key, *jax.tree.map(_without_gradient, (state, more)))
    return jax.tree.map(
        lambda new, old: jnp.where(needed, new, old) if _is_float(new) else new, replaced, state
    )


def _is_float(leaf: jax.Array) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _without_gradient(leaf: jax.Array) -> jax.Array:
    return lax.stop_gradient(leaf) if _is_float(leaf) else leaf


def _replace(
    needed: jax.Array, build_for: Callable[[jax.Array | slice], State], states: State, costly: bool
) -> State:
    size, total = len(needed), pytree.nbytes(states)
    least = max(1, min(_LEAST_CHUNK, _CHUNK_BYTES * size // max(1, total)))

    def everywhere(states: State) -> State:
        return jax.vmap(pytree.select)(needed, build_for(slice(None)), states)

    def in_rounds(states: State) -> State:
        if size <= least and not costly:
            return lax.cond(anywhere(needed), everywhere, lambda states: states, states)
        chunk = max(least, size // 16) if least > 1 else 1  # Few rounds, and little waste.
        return _replace_in_chunks(needed, build_for, max(1, chunk // (8 if costly else 1)), states)

    def elsewhere(states: State) -> State:
        if total <= _BYTES_WORTH_A_LOOP:
            return everywhere(states)
        return _replace_in_chunks(needed, build_for, max(1, size // 8), states)

    return lax.platform_dependent(states, cpu=in_rounds, tpu=in_rounds, default=elsewhere)


def _replace_in_chunks(
    needed: jax.Array, build_for: Callable[[jax.Array], State], chunk: int, states: State
) -> State:
    size = len(needed)
    rank = jnp.cumsum(needed, dtype=jnp.int32)
    # The episodes to replace come first. The rest of the list points past the batch.
    queue = jnp.full(size + chunk, size, jnp.int32)
    places = jnp.where(needed, rank - 1, len(queue))
    queue = queue.at[places].set(jnp.arange(size, dtype=jnp.int32), mode="drop")

    def replace_chunk(carry: tuple[jax.Array, State]) -> tuple[jax.Array, State]:
        first, states = carry
        episodes = lax.dynamic_slice_in_dim(queue, first, chunk)
        fresh = build_for(jnp.minimum(episodes, size - 1))
        states = jax.tree.map(lambda old, x: old.at[episodes].set(x, mode="drop"), states, fresh)
        return first + chunk, states

    start = jnp.int32(0), states
    return lax.while_loop(lambda carry: carry[0] < rank[-1], replace_chunk, start)[1]


def vary_with(reference: jax.Array, tree: State) -> State:
    """The same values, but dependent on a scalar `reference` as far as JAX can tell.

    Under `shard_map`, a scan's first carry must vary between devices as its later ones do. A
    first state has constants, such as its time, which would not. XLA folds this away.
    """
    return pytree.select(reference == 0, tree, tree)


def shortcut_unless(needed: jax.Array, shortcut: Callable, full: Callable, state: Any) -> jax.Array:
    """`full(state)` for one episode, where `shortcut` gives the same unless `full` is `needed`.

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
