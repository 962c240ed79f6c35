"""The few nodes that are worth a closer look as the rover's next goal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.agents.waypoints.nearest import with_last_resort
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.routes import Routes

_PEAKS = 27
# A peak is at least as good as the nodes in so many of its first slots.
_RIVALS = 8


class Shortlist(NamedTuple):
    """K viewpoints: the end of each move, and then the best peaks of utility for the distance.

    Attributes:
        nodes: int32[K].
        is_listed: bool[K]. The other places hold a node that is no goal.
        rates: float32[K], the utility for the distance.
    """

    nodes: jax.Array
    is_listed: jax.Array
    rates: jax.Array


def shortlist_of(graph: Graph, found: Routes) -> Shortlist:
    """List the viewpoints, given the routes to all nodes. `utility`'s goal is always among them."""
    rates = stored(with_last_resort(graph, graph.utility) / found.distances)
    rivals = graph.neighbours[:, :_RIVALS]
    is_peak = rates >= stored(jnp.where(rivals >= 0, rates[rivals], 0)).max(1)
    ends = move_ends(graph)
    peak_rates, peaks = lax.top_k(
        stored((rates * is_peak).at[ends].set(0)), min(_PEAKS, len(rates))
    )

    nodes = stored(jnp.concatenate([ends, peaks]))
    rates = jnp.concatenate([rates[ends], peak_rates])
    is_useful = (graph.utility[nodes] > 0) | (rates == rates.max())
    return Shortlist(nodes, is_useful & (rates > 0), rates)


def move_ends(graph: Graph) -> jax.Array:
    """The int32[slots] node that each move leads to, with the rover's own for an empty slot."""
    return jnp.where(graph.moves >= 0, graph.moves, graph.current)
