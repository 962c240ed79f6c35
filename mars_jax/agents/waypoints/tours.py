"""`tour` samples sets of viewpoints that cover the frontiers, and begins the shortest tour of any.

It plans again whenever a scan has added to the known map, and otherwise keeps its goal.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.waypoints.nearest import head_for
from mars_jax.agents.waypoints.ordering import short_tour
from mars_jax.core.policy import Policy
from mars_jax.kernels import batching
from mars_jax.kernels.noise import Noise
from mars_jax.mapping import blocks, distance_fields, routes
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.sight import Sight

_SAMPLES = 10
_STOPS = 16
# With more than these, each plan is made for a random choice of them.
_VIEWPOINTS = 64
_FRONTIERS = 512
_GREED = 4.0
_FAR = 1e7


class Memory(NamedTuple):
    """The node that it heads for, and the most free blocks that it has known."""

    goal: jax.Array
    free_blocks: jax.Array


def step(key: jax.Array, graph: Graph, memory: Memory) -> tuple[jax.Array, Memory]:
    return _step(key, graph, memory)  # Unlike that, this can be pickled.


@jax.jit
@batching.one_at_a_time
def _step(key: jax.Array, graph: Graph, memory: Memory) -> tuple[jax.Array, Memory]:
    free_blocks = graph.free_blocks
    found = routes.to_all(graph)
    is_wanted = (graph.utility > 0) & (found.distances < jnp.inf)
    keeps_goal = (free_blocks <= memory.free_blocks) & is_wanted[memory.goal]
    goal = lax.cond(
        keeps_goal, lambda: memory.goal, lambda: _first_stop(key, graph, found.distances, is_wanted)
    )
    action = lax.cond(
        is_wanted[goal], lambda: found.first_moves[goal], lambda: head_for(graph, 0.0).action
    )
    return action, Memory(goal, jnp.maximum(free_blocks, memory.free_blocks))


POLICY = Policy(step, Memory(np.int32(0), np.int32(-1)))  # type: ignore[arg-type]


def _first_stop(
    key: jax.Array, graph: Graph, distances: jax.Array, is_wanted: jax.Array
) -> jax.Array:
    nodes_key, frontiers_key, covers_key = jax.random.split(key, 3)
    viewpoints, is_viewpoint = _some_of(nodes_key, graph.nodes, is_wanted, _VIEWPOINTS)
    y, x = np.indices(graph.blocks.shape, np.int32).reshape(2, -1)
    all_blocks = jnp.stack([x, y], 1)
    are_frontiers = graph.blocks.ravel() == Block.FRONTIER
    frontiers, is_frontier = _some_of(frontiers_key, all_blocks, are_frontiers, _FRONTIERS)
    sight = Sight.of(blocks.opaque(graph.blocks), graph.nodes[viewpoints] // graph.block)
    shows = sight.shows(all_blocks[frontiers]).T & is_frontier[:, None] & is_viewpoint

    is_goal = np.arange(len(graph.nodes))[:, None] == viewpoints
    between = jnp.minimum(distance_fields.to_goals(graph, is_goal)[viewpoints], _FAR)
    from_rover = jnp.minimum(distances[viewpoints], _FAR)

    def sample(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        stops, is_stop = _cover(key, jnp.float32(shows))
        order, length = short_tour(from_rover[stops], between[stops][:, stops], is_stop)
        return stops[order[0]], length

    firsts, lengths = jax.vmap(sample)(jax.random.split(covers_key, _SAMPLES))
    return viewpoints[firsts[lengths.argmin()]]


def _some_of(
    key: jax.Array, places: jax.Array, wanted: jax.Array, most: int
) -> tuple[jax.Array, jax.Array]:
    """Choose some of the wanted at random, and return their int32[most] numbers and which are real.

    Each one's luck comes from its int32[2] place, and so not from the size of a padded map.
    """
    x, y = jnp.uint32(places).T
    luck = 1 + jnp.float32(Noise.of(key).at(0, y << 16 | x))
    padded = jnp.pad(luck * wanted, (0, max(0, most - len(luck))))
    scores, numbers = lax.top_k(padded, most)
    return numbers * (scores > 0), scores > 0


def _cover(key: jax.Array, shows: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Draw viewpoints until their float32[frontiers, viewpoints] `shows` cover all that they can.

    A viewpoint is the likelier, the more it shows of what is left.
    """

    def add(left: jax.Array, noise: jax.Array) -> tuple[jax.Array, tuple]:
        gains = jnp.dot(left, shows, precision="highest")
        stop = (_GREED * jnp.log(gains) + noise).argmax()
        return left * (1 - shows[:, stop]), (stop, gains[stop] > 0)

    noise = jax.random.gumbel(key, (_STOPS, shows.shape[1]), jnp.float32)
    _, (stops, is_stop) = lax.scan(add, shows.max(1), noise)
    return stops, is_stop
