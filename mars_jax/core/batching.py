"""Work that only some episodes of a batch need."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

State = TypeVar("State")


def replace_if(
    needed: jax.Array, build: Callable[..., State], key: jax.Array, state: State, *more: Any
) -> State:
    """`build(key, *more) if needed else state`, for one episode.

    Under `vmap` a `lax.cond` would build for every episode. This builds only for those that
    need it, a chunk at a time, with the same result.
    """

    @jax.custom_batching.custom_vmap
    def replace(needed: jax.Array, key: jax.Array, state: State, more: tuple) -> State:
        return lax.cond(needed, lambda: build(key, *more), lambda: state)

    @replace.def_vmap
    def replace_in_batch(size: int, batched: list, *arguments: Any) -> tuple[State, State]:
        needed, keys, states = jax.tree.map(
            lambda has_axis, leaf: (
                leaf if has_axis else jnp.broadcast_to(leaf, (size, *leaf.shape))
            ),
            tuple(batched[:3]),
            arguments[:3],
        )

        def build_for(episode: jax.Array) -> State:
            # A set of levels that all episodes share must not be copied for each.
            more = jax.tree.map(
                lambda has_axis, leaf: leaf[episode] if has_axis else leaf, batched[3], arguments[3]
            )
            return build(keys[episode], *more)

        states = _replace_in_chunks(needed, build_for, states) if size else states
        return states, jax.tree.map(lambda _: True, states)

    return replace(needed, key, state, more)


def _replace_in_chunks(
    needed: jax.Array, build_for: Callable[[jax.Array], State], states: State
) -> State:
    size = len(needed)
    chunk = min(size, max(16, size // 16))  # Little waste if few end, few rounds if many do.
    rank = jnp.cumsum(needed, dtype=jnp.int32)
    # The episodes to replace come first. The rest of the list points past the batch.
    queue = jnp.full(size + chunk, size, jnp.int32)
    queue = queue.at[jnp.where(needed, rank - 1, len(queue))].set(
        jnp.arange(size, dtype=jnp.int32), mode="drop"
    )

    def replace_chunk(carry: tuple[jax.Array, State]) -> tuple[jax.Array, State]:
        first, states = carry
        episodes = lax.dynamic_slice_in_dim(queue, first, chunk)
        fresh = jax.vmap(build_for)(jnp.minimum(episodes, size - 1))
        return first + chunk, jax.tree.map(
            lambda old, new: old.at[episodes].set(new, mode="drop"), states, fresh
        )

    start = jnp.int32(0), states
    return lax.while_loop(lambda carry: carry[0] < rank[-1], replace_chunk, start)[1]
