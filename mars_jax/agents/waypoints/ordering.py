"""Short open tours through a few stops, from the distances between them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_LAST = 1e30


def nearest_first(
    from_start: jax.Array, between: jax.Array, is_stop: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Find the tour that always goes on to the nearest stop.

    Args:
        from_start: float32[n] distances to the places.
        between: float32[n, n].
        is_stop: bool[n]. The other places come last, and cost nothing to go to.

    Returns:
        The int32[n] order of the places, and the tour's length.
    """

    def go_on(carry: tuple, _: None) -> tuple[tuple, jax.Array]:
        ahead, is_left, length = carry
        there = jnp.where(is_left, jnp.where(is_stop, ahead, _LAST), jnp.inf).argmin()
        length += jnp.where(is_stop[there], ahead[there], 0)
        return (between[there], is_left.at[there].set(False), length), there.astype(jnp.int32)

    first = from_start, is_stop | True, 0 * from_start[0]
    (_, _, length), order = lax.scan(go_on, first, length=len(is_stop))
    return order, length


def nearest_first_lengths(between: jax.Array, is_stop: jax.Array) -> jax.Array:
    """Find the float32[n] length of `nearest_first` from each stop, through all the others."""
    places = np.arange(len(is_stop), dtype=np.int32)[:, None]

    def go_on(_: jax.Array, carry: tuple) -> tuple:
        here, is_left, lengths = carry
        ahead = jnp.where(is_left, between[here].T, _LAST)
        there = ahead.argmin(0).astype(jnp.int32)
        return there, is_left & (places != there), lengths + ahead.min(0)

    first = places[:, 0] + 0 * is_stop, is_stop[:, None] & (places != places.T), 0 * between[0]
    _, _, lengths = lax.fori_loop(1, is_stop.sum(), go_on, first)
    return lengths


def short_tour(
    from_start: jax.Array, between: jax.Array, is_stop: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Improve `nearest_first` by 2-opt, which reverses stretches. List the stops first."""
    count = len(is_stop)
    start = count
    costs = jnp.concatenate([(between + between.T) / 2, from_start[None]]) * is_stop
    order, _ = nearest_first(costs[start], costs[:start], is_stop)

    costs = jnp.pad(costs, ((0, 0), (0, 1)))  # The way back to the start costs nothing.
    first, last = np.indices((count, count), np.int32)
    places = np.arange(count, dtype=np.int32)

    def reverse_best(_: int, order: jax.Array) -> jax.Array:
        before = jnp.append(start, order[:-1])[first]
        after = jnp.append(order[1:], start)[last]
        saved = costs[before, order[first]] + costs[order[last], after]
        saved -= costs[before, order[last]] + costs[order[first], after]
        saved = jnp.where((first < last) & is_stop[last], saved, 0)
        low, high = jnp.divmod(saved.argmax(), count)
        return order[jnp.where((places >= low) & (places <= high), low + high - places, places)]

    order = lax.fori_loop(0, count // 2, reverse_best, order)
    return order, costs[jnp.append(start, order[:-1]), order].sum()
