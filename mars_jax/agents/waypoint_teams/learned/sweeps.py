"""What a rover's camera would sweep, for each move and each heading."""

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels.fusion import stored
from mars_jax.mapping.blocks import packed
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.poses import COMPASS, in_view, turns
from mars_jax.mapping.sight import Sight

# Further off, a wall that is not known yet is likely to be in the way.
_REACH_BLOCKS = 11


def sweeps_of(graph: TeamGraph) -> jax.Array:
    """Count what comes into view, as float32[6, slots, 36].

    The counts are of unexplored blocks and then of frontiers. For each they are of those in view
    half way, of those in view at the end, and of those round the end that the turn passes over.
    """
    ends = graph.nodes[graph.moves]
    middles = (graph.nodes[graph.current] + ends) // 2
    coarse, frontiers = packed(graph.blocks, margin=_REACH_BLOCKS)
    walls, unexplored, frontiers = stored((coarse.obstacles, coarse.unexplored, frontiers))
    from_middles = Sight.of(walls, middles // graph.block, _REACH_BLOCKS)
    from_ends = Sight.of(walls, ends // graph.block, _REACH_BLOCKS)
    by_bearing = [
        (from_middles.count_by_bearing(unexplored), from_ends.count_by_bearing(unexplored)),
        (from_middles.count_by_bearing(frontiers), graph.directions[graph.moves]),
    ]

    half_way = _in_view_after(graph, 1 / 2)
    at_end = _in_view_after(graph, 1)
    passed = _in_view_after(graph, 1 / 6) | half_way | _in_view_after(graph, 3 / 4) | at_end
    counts = []
    for of_middles, of_ends in by_bearing:
        counts += [_sum(of_middles, half_way), _sum(of_ends, at_end), _sum(of_ends, passed)]
    return jnp.stack(counts)


def _in_view_after(graph: TeamGraph, share: float) -> jax.Array:
    """Which sectors are in view after a share of the turn to each heading, as bool[36, 36]."""
    headings = graph.heading + np.float32(share) * turns(graph.heading, COMPASS)
    return in_view(COMPASS[:, None], headings, graph.field_of_view)


def _sum(by_bearing: jax.Array, sectors: jax.Array) -> jax.Array:
    return jnp.dot(jnp.float32(by_bearing), jnp.float32(sectors), precision="highest")
