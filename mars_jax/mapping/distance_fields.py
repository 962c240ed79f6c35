"""Every node's distance to some goals. One search serves many sets of them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import batching
from mars_jax.kernels.fusion import stored, take
from mars_jax.mapping.routes import Graph, lengths_from

_CHUNK = 32
# Two of the furthest distances that are counted in parts must add up within uint16.
_MOST_PARTS = 2**15 - 1
# Routes whose float32 lengths differ by less than this share are equally short.
_ROUNDING = 2e-6


@batching.one_at_a_time
def first_move_to(graph: Graph, node: jax.Array) -> jax.Array:
    """The slot with which a shortest route to a node begins, or else the first on offer.

    Of equally short routes it takes the one with the longest first move, to spare moves.
    """
    lengths = lengths_from(graph, graph.current)
    totals = lengths + to_node(graph, node)[graph.neighbours[graph.current]]
    has_route = (totals.min() < jnp.inf) & (node != graph.current)
    is_shortest = totals <= totals.min() * (1 + _ROUNDING)
    preference = jnp.where(has_route, jnp.where(is_shortest, lengths, 0), lengths < jnp.inf)
    return preference.argmax().astype(jnp.int32)


def to_node(graph: Graph, node: jax.Array) -> jax.Array:
    """The length of each node's shortest route to one node, as float32[N]."""
    is_goal = np.arange(len(graph.nodes)) == node
    return to_goals(graph, is_goal[:, None])[:, 0]


def to_goals(graph: Graph, goals: jax.Array) -> jax.Array:
    """Find each node's float32[N, G] shortest route to each of bool[N, G] sets of goals."""
    first = jnp.where(goals, np.float32(0), np.float32(np.inf))
    return _shortened(graph, first, lambda lengths: lengths)


def roughly_to_goals(graph: Graph, goals: jax.Array, furthest: jax.Array) -> jax.Array:
    """Do as `to_goals` sooner, in 16 bits. The result is a share of `furthest`, up to 1."""

    def in_parts(lengths: jax.Array) -> jax.Array:
        """Rounding up makes one long move cheaper than several in line, which saves sweeps."""
        return jnp.uint16(jnp.ceil(jnp.minimum(lengths / furthest, 1) * _MOST_PARTS))

    first = jnp.where(goals, np.uint16(0), np.uint16(_MOST_PARTS))
    return jnp.float32(_shortened(graph, first, in_parts)) / _MOST_PARTS


class _Moves(NamedTuple):
    """The moves of the known nodes, which are numbered afresh and listed in chunks.

    Attributes:
        targets: int32[chunks, slots, _CHUNK].
        costs: the same shape.
    """

    targets: jax.Array
    costs: jax.Array


def _shortened(graph: Graph, first: jax.Array, cost_of: Callable) -> jax.Array:
    """Sweep to and fro over the known nodes, until none of [N, G] distances gets any shorter.

    Args:
        cost_of: float32 lengths -> what they add to a distance.
    """
    ranks = jnp.cumsum(graph.known, dtype=jnp.int32) - 1
    room = len(ranks) + -len(ranks) % _CHUNK
    listed = jnp.full(room, graph.current).at[jnp.where(graph.known, ranks, room)]
    chunks = listed.set(np.arange(len(ranks), dtype=np.int32), mode="drop").reshape(-1, _CHUNK)
    used = ranks[-1] // _CHUNK + 1

    def list_moves(chunk: jax.Array, moves: _Moves) -> _Moves:
        targets = ranks[graph.neighbours[chunks[chunk]]].clip(0)
        costs = cost_of(lengths_from(graph, chunks[chunk]))
        return _Moves(moves.targets.at[chunk].set(targets.T), moves.costs.at[chunk].set(costs.T))

    shape = len(chunks), graph.neighbours.shape[1], _CHUNK
    blank = _Moves(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, first.dtype))
    moves = lax.fori_loop(0, used, list_moves, batching.vary_with(used, blank))

    def sweep(carry: tuple) -> tuple:
        distances, way, _ = carry
        distances, has_shortened = _swept(moves, distances, used, way)
        return distances, -way, has_shortened

    start = batching.vary_with(used, (first[chunks], jnp.int32(1), jnp.bool_(True)))
    distances, _, _ = lax.while_loop(lambda carry: carry[2], sweep, start)
    return jnp.where(graph.known[:, None], stored(lax.collapse(distances, 0, 2)[ranks]), first)


def _swept(
    moves: _Moves, distances: jax.Array, used: jax.Array, way: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Try the moves of the first `used` chunks, in rising order if `way` is 1, or else falling.

    Returns:
        The [chunks, _CHUNK, G] distances, and whether any is shorter.
    """

    def relax(carry: tuple) -> tuple:
        chunk, distances, is_shorter = carry
        of_chunk = functools.partial(lax.dynamic_index_in_dim, index=chunk, keepdims=False)
        before = stored(of_chunk(distances))
        onward = stored(take(lax.collapse(distances, 0, 2), of_chunk(moves.targets)))
        after = stored(jnp.minimum(before, (onward + of_chunk(moves.costs)[..., None]).min(0)))
        distances = lax.dynamic_update_index_in_dim(distances, after, chunk, 0)
        return chunk + jnp.uint32(way), distances, is_shorter | (after < before)

    first_chunk = jnp.uint32(jnp.where(way > 0, 0, used - 1))
    start = first_chunk, distances, distances[0] != distances[0]
    _, distances, is_shorter = lax.while_loop(
        lambda carry: carry[0] < jnp.uint32(used), relax, start
    )
    return distances, is_shorter.any()
