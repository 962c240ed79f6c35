"""Shortest routes from the rover.

This search stops once nothing further off could win, which makes it several times as fast for a
planner's move as the one in `distance_fields`: see `python -m benchmarks.waypoints searches`.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import batching
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.waiting import Waiting, in_lanes

# A GPU's roots and quotients may be off in the last place. So that every device finds the same
# routes, lengths are whole numbers of this part of a cell, and rates are compared as products.
_PARTS = 8
_LABELS = 32
_UNREACHED = 2**30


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
    """

    labels: jax.Array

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
    x, y = jnp.float32(graph.nodes - graph.nodes[graph.current]).T
    worths = in_lanes(worth, 0)
    straight = in_lanes(jnp.sqrt(x**2 + y**2), 0)

    def has_the_best(rate: jax.Array, horizon: jax.Array) -> jax.Array:
        """No route that is yet to be found is shorter than the horizon, or than a straight line."""
        rivals = jnp.where(worths >= rate * straight, worths, 0)
        return _greatest(stored(_greatest(rivals))) < rate * horizon

    routes = _search(graph, worth, until=has_the_best)
    distances = routes.distances
    rates = worth / distances
    best = _first(rates == _greatest(rates))
    exists = rates[best] > 0
    is_as_good = worth * distances[best] >= worth[best] * distances
    goal = _first(is_as_good) * exists
    return Target(goal, jnp.where(exists, routes.first_moves[goal], 0), exists)


@batching.one_at_a_time
def to_any(graph: Graph, wanted: jax.Array) -> Routes:
    """A search that stops once it has found a way to one of the bool[N] wanted nodes."""
    return _search(graph, jnp.float32(wanted), until=lambda rate, _: rate > 0)


@batching.one_at_a_time
def to_all(graph: Graph) -> Routes:
    return _search(graph, jnp.zeros(len(graph.nodes), jnp.float32), until=lambda *_: np.False_)


@batching.one_at_a_time
def distances_from_rover(graph: Graph) -> jax.Array:
    """The shortest route to each node, without the rounding of `to_all` (float32[N])."""
    is_here = np.arange(len(graph.nodes)) == graph.current
    first = jnp.where(is_here, np.float32(0), np.float32(np.inf))

    def goes_on(carry: tuple) -> jax.Array:
        _, waiting = carry
        return waiting.horizon < jnp.inf

    def advance(carry: tuple) -> tuple:
        distances, waiting = carry
        return _advanced(graph, distances, waiting, lengths_from, in_cells=lambda labels: labels)

    distances, _ = lax.while_loop(goes_on, advance, (first, Waiting.of(first)))
    return distances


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
    return Routes(blank.at[moves].min(labels, mode="drop", wrap_negative_indices=False))


def _search(graph: Graph, worth: jax.Array, until: Callable) -> Routes:
    """Search outwards while any node is waiting.

    Args:
        until: (the most worth for the distance so far, the horizon) -> whether to stop early.
    """

    def in_cells(labels: jax.Array) -> jax.Array:
        return Routes(labels).distances

    def goes_on(carry: tuple) -> jax.Array:
        _, waiting, rate = carry
        return (waiting.horizon < jnp.inf) & ~until(rate, waiting.horizon)

    def advance(carry: tuple) -> tuple:
        labels, waiting, rate = carry
        rates = worth[waiting.next] / in_cells(labels[waiting.next])
        labels, rate = stored((labels, jnp.maximum(rate, rates.max())))
        return *_advanced(graph, labels, waiting, _costs, in_cells), rate

    first = _first_moves(graph)
    start = first.labels, Waiting.of(first.distances), jnp.float32(0 * graph.current)
    labels, _, _ = lax.while_loop(goes_on, advance, start)
    return Routes(labels)


def _advanced(
    graph: Graph, labels: jax.Array, waiting: Waiting, costs: Callable, in_cells: Callable
) -> tuple[jax.Array, Waiting]:
    """Try the moves from the next few nodes. `costs` is like `lengths_from`."""
    sources = waiting.next
    targets = graph.neighbours[sources]
    offers = labels[sources][:, None] + costs(graph, sources)
    is_better = waiting.has_next[:, None] & (targets >= 0) & (offers < labels[targets])
    labels, bettered, offers = stored((labels, jnp.where(is_better, targets, -1), offers))
    labels = labels.at[bettered].min(offers, mode="drop", wrap_negative_indices=False)
    return labels, waiting.after_next(bettered, in_cells(offers))


def _greatest(values: jax.Array) -> jax.Array:
    """Do as `max(0)` for float32 values of 0 or more. A CPU is quicker to compare their bits."""
    return values.view(jnp.int32).max(0).view(jnp.float32)


def _first(holds: jax.Array) -> jax.Array:
    """Do as `argmax` for bool[N], but sooner."""
    return jnp.where(holds, np.arange(len(holds), dtype=np.int32), len(holds) - 1).min()


def _costs(graph: Graph, sources: jax.Array) -> jax.Array:
    """The labels that moves add. Rounding up makes one long move cheaper than several in line."""
    parts = _whole_root(_PARTS**2 * _squared_lengths(graph, sources))
    parts = jnp.where(graph.neighbours[sources] >= 0, parts, _UNREACHED // _LABELS // 2)
    return _LABELS * (parts + 1)


def _whole_root(squares: jax.Array) -> jax.Array:
    """The square root of int32 values, rounded down exactly."""
    nearest = jnp.int32(jnp.sqrt(jnp.float32(squares)) + 0.5)
    return nearest - (nearest * nearest > squares)
