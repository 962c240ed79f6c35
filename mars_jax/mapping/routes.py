"""Shortest routes on a graph, from the rover or to sets of goals.

There is a search for each direction, and `python -m benchmarks.waypoints searches` shows why. The
one from the rover stops once nothing further off could win, which makes it several times as fast
for a planner's move. The one to goals serves many sets of them in one pass.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import batching

# A GPU's roots and quotients may be off in the last place. So that every device finds the same
# routes, lengths are whole numbers of this part of a cell, and rates are compared as products.
_PARTS = 8
_LABELS = 32
_UNREACHED = 2**30
_NODES_AT_ONCE = 16
_CHUNK = 64
# Routes whose float32 lengths differ by less than this share are equally short.
_ROUNDING = 2e-6


class Graph(Protocol):
    """The fields of a `mapping.graph.Graph` that routes depend on."""

    @property
    def nodes(self) -> jax.Array: ...
    @property
    def known(self) -> jax.Array: ...
    @property
    def neighbours(self) -> jax.Array: ...
    @property
    def current(self) -> jax.Array: ...


class Routes(NamedTuple):
    """A search, which may have stopped early.

    Attributes:
        labels: int32[N]. Each holds the length of the best route so far, and its first move.
        pending: bool[N], the nodes whose moves have yet to be tried.
    """

    labels: jax.Array
    pending: jax.Array

    @property
    def distances(self) -> jax.Array:
        """The routes' float32[N] lengths in cells.

        They are infinite for the rover's node and the unreached.
        """
        found = jnp.float32(self.labels // _LABELS) / _PARTS
        return jnp.where((self.labels > 0) & (self.labels < _UNREACHED), found, jnp.inf)

    @property
    def first_moves(self) -> jax.Array:
        """The action with which each route begins, as int32[N]."""
        return self.labels % _LABELS

    @property
    def horizon(self) -> jax.Array:
        """The distances up to this one are final."""
        return jnp.where(self.pending, self.distances, jnp.inf).min()


class Target(NamedTuple):
    """The node to head for, the action to take, and whether there is any such node."""

    goal: jax.Array
    action: jax.Array
    exists: jax.Array


@batching.one_at_a_time
def most_for_the_distance(graph: Graph, worth: jax.Array) -> Target:
    """Head for the first node whose float32[N] worth is greatest for the length of its route.

    The search stops as soon as no node further off could win.
    """
    most = worth.max()

    def has_the_best(routes: Routes) -> jax.Array:
        is_unbeatable = worth * routes.horizon >= most * routes.distances
        return is_unbeatable.any()

    routes = _search(graph, _first_moves(graph), _costs, until=has_the_best)
    distances = routes.distances
    rates = worth / distances
    best = rates.argmax()
    exists = rates[best] > 0
    is_as_good = worth * distances[best] >= worth[best] * distances
    goal = (exists & is_as_good).argmax().astype(jnp.int32)
    return Target(goal, jnp.where(exists, routes.first_moves[goal], 0), exists)


def reaches_any(graph: Graph, wanted: jax.Array) -> jax.Array:
    """Whether a route leads to any of the bool[N] wanted nodes, other than the rover's own."""
    return (wanted & (to_any(graph, wanted).distances < jnp.inf)).any()


@batching.one_at_a_time
def to_any(graph: Graph, wanted: jax.Array) -> Routes:
    """A search that stops once it has found a way to one of the bool[N] wanted nodes."""

    def has_one(routes: Routes) -> jax.Array:
        return (wanted & (routes.distances < jnp.inf)).any()

    return _search(graph, _first_moves(graph), _costs, until=has_one)


@batching.one_at_a_time
def to_all(graph: Graph) -> Routes:
    return _search(graph, _first_moves(graph), _costs)


@batching.one_at_a_time
def distances_from_rover(graph: Graph) -> jax.Array:
    """The shortest route to each node, without the rounding of `to_all` (float32[N])."""
    is_here = np.arange(len(graph.nodes)) == graph.current
    first = Routes(jnp.where(is_here, np.float32(0), np.float32(_UNREACHED)), is_here)
    last = _search(graph, first, lengths_from)
    return jnp.where(last.labels < _UNREACHED, last.labels, jnp.inf)


@batching.one_at_a_time
def first_move_to(graph: Graph, node: jax.Array) -> jax.Array:
    """The slot with which a shortest route to a node begins, or else the first on offer.

    Of equally short routes it takes the one with the longest first move, to spare moves.
    """
    lengths = lengths_from(graph, graph.current)
    totals = lengths + distances_to_node(graph, node)[graph.neighbours[graph.current]]
    has_route = (totals.min() < jnp.inf) & (node != graph.current)
    is_shortest = totals <= totals.min() * (1 + _ROUNDING)
    preference = jnp.where(has_route, jnp.where(is_shortest, lengths, 0), lengths < jnp.inf)
    return preference.argmax().astype(jnp.int32)


def distances_to_node(graph: Graph, node: jax.Array) -> jax.Array:
    """The length of each node's shortest route to one node, as float32[N]."""
    is_goal = np.arange(len(graph.nodes)) == node
    return distances_to(graph, is_goal[:, None])[:, 0]


def distances_to(graph: Graph, goals: jax.Array) -> jax.Array:
    """Find each node's float32[N, G] shortest route to each of bool[N, G] sets of goals.

    It goes round the known nodes a chunk at a time, until a whole round shortens nothing.
    """
    room = len(graph.nodes) + -len(graph.nodes) % _CHUNK
    (known,) = jnp.nonzero(graph.known, size=room, fill_value=graph.current)
    chunks = jnp.int32(known).reshape(-1, _CHUNK)
    used = -(-graph.known.sum(dtype=jnp.int32) // _CHUNK)
    lengths = lengths_from(graph, chunks)
    targets = jnp.maximum(graph.neighbours[chunks], 0)

    def relax(carry: tuple) -> tuple:
        distances, turn, unchanged = carry
        before = distances[chunks[turn]]
        onward = distances.at[targets[turn]].get(mode="clip", wrap_negative_indices=False)
        after = jnp.minimum(before, (onward + lengths[turn, ..., None]).min(1))
        unchanged = jnp.where((after < before).any(), 0, unchanged + 1)
        return distances.at[chunks[turn]].set(after), (turn + 1) % used, unchanged

    zero = 0 * used  # Under `shard_map`, it must vary between devices as later counts do.
    first = jnp.where(goals, np.float32(0), np.float32(np.inf)), zero, zero
    found, _, _ = lax.while_loop(lambda carry: carry[2] < used, relax, first)
    return found


def lengths_from(graph: Graph, sources: jax.Array) -> jax.Array:
    """The length of each move from some nodes; infinite for an empty slot (float32[..., slots])."""
    lengths = jnp.sqrt(jnp.float32(_squared_lengths(graph, sources)))
    return jnp.where(graph.neighbours[sources] >= 0, lengths, jnp.inf)


def _squared_lengths(graph: Graph, sources: jax.Array) -> jax.Array:
    targets = graph.neighbours[sources]
    x, y = graph.nodes.T
    squares = jnp.square(x[targets] - x[sources][..., None])
    return squares + jnp.square(y[targets] - y[sources][..., None])


def _first_moves(graph: Graph) -> Routes:
    count = len(graph.nodes)
    moves = graph.neighbours[graph.current]
    labels = _costs(graph, graph.current) + np.arange(len(moves), dtype=np.int32)
    blank = jnp.full(count, _UNREACHED, jnp.int32).at[graph.current].set(0)
    found = blank.at[moves].min(labels, mode="drop", wrap_negative_indices=False)
    return Routes(found, found < blank)


def _search(graph: Graph, first: Routes, costs: Callable, until: Callable | None = None) -> Routes:
    """Search outwards while any node is pending, or `until` that holds of the routes so far."""

    def goes_on(routes: Routes) -> jax.Array:
        is_pending = routes.pending.any()
        return is_pending if until is None else is_pending & ~until(routes)

    return lax.while_loop(goes_on, lambda routes: _advanced(graph, routes, costs), first)


def _advanced(graph: Graph, routes: Routes, costs: Callable) -> Routes:
    """Try the moves from the nearest few pending nodes. `costs` is like `lengths_from`."""
    closeness = jnp.where(routes.pending, -jnp.float32(routes.labels), -jnp.inf)
    _, sources = lax.top_k(closeness, min(_NODES_AT_ONCE, len(closeness)))
    so_far = jnp.where(routes.pending, routes.labels, _UNREACHED)[sources]
    offers = so_far[:, None] + costs(graph, sources)
    targets = graph.neighbours[sources]
    labels = routes.labels.at[targets].min(offers, mode="drop", wrap_negative_indices=False)
    return Routes(labels, routes.pending.at[sources].set(False) | (labels < routes.labels))


def _costs(graph: Graph, sources: jax.Array) -> jax.Array:
    """The labels that moves add. Rounding up makes one long move cheaper than several in line."""
    parts = _whole_root(_PARTS**2 * _squared_lengths(graph, sources))
    parts = jnp.where(graph.neighbours[sources] >= 0, parts, _UNREACHED // _LABELS // 2)
    return _LABELS * (parts + 1)


def _whole_root(squares: jax.Array) -> jax.Array:
    """The square root of int32 values, rounded down exactly."""
    nearest = jnp.int32(jnp.sqrt(jnp.float32(squares)) + 0.5)
    return nearest - (nearest * nearest > squares)
