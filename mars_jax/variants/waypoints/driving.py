"""Driving turns each rover's action into its next pose.

All arrays have a leading axis of rovers.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.mapping import routes
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.poses import Poses, bearings


class Moves(NamedTuple):
    """The moves that R rovers have chosen.

    Attributes:
        is_offered: bool[R], false for an empty slot.
        ends: int32[R, 2], the cells that they lead to.
        lengths: float32[R], in cells.
    """

    is_offered: jax.Array
    ends: jax.Array
    lengths: jax.Array


@jax.vmap
def choose(graph: Graph, slot: jax.Array) -> Moves:
    """Look each rover's slot up in its own graph."""
    target = graph.moves[slot]
    length = routes.lengths_from(graph, graph.current)[slot]
    return Moves(target >= 0, graph.nodes[target], length)


def drive(poses: Poses, moves: Moves, drives: jax.Array) -> Poses:
    """Make the moves of the rovers that bool[R] `drives`. Each then faces the way that it drove."""
    return Poses(
        positions=jnp.where(drives[:, None], moves.ends, poses.positions),
        headings=jnp.where(drives, bearings(moves.ends - poses.positions), poses.headings),
    )
