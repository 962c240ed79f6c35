"""The planners that head for one node at a time."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mars_jax.mapping import routes
from mars_jax.mapping.graph import Graph

# With no frontier in sight from any node, one that is not visited may still show a few cells.
_LAST_RESORT = 1e-6


@jax.jit
def random(key: jax.Array, graph: Graph) -> jax.Array:
    """Choose any of the moves on offer."""
    scores = (1 + jax.random.uniform(key, graph.moves.shape, jnp.float32)) * (graph.moves >= 0)
    return scores.argmax().astype(jnp.int32)


def frontier(key: jax.Array, graph: Graph) -> jax.Array:
    return _action(graph, by_utility=False)


def utility(key: jax.Array, graph: Graph) -> jax.Array:
    return _action(graph, by_utility=True)


@jax.jit(static_argnames="by_utility")
def _action(graph: Graph, by_utility: bool) -> jax.Array:
    return head_for(graph, graph.utility if by_utility else graph.utility > 0).action


def head_for(graph: Graph, worth: ArrayLike) -> routes.Target:
    """The node with the most worth for its distance."""
    return routes.most_for_the_distance(graph, with_last_resort(graph, worth))


def with_last_resort(graph: Graph, worth: ArrayLike) -> jax.Array:
    """Give every node that is not visited a little worth at least, as float32[N]."""
    return jnp.maximum(worth, _LAST_RESORT * (graph.known & ~graph.visited))
