"""Keeping a network from circling: once it makes no progress, `utility` drives until there is some.

`utility` cannot circle, since each of its moves raises the worth of its goal for the distance left.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.waypoints.nearest import head_for
from mars_jax.variants.waypoints.graph import Graph

_REMEMBERED = 32


class Watch(NamedTuple):
    """Progress is to know more free blocks than ever before.

    Attributes:
        recent: int32[32], the last nodes that the rover has driven to since then, or -1.
        idle: the moves since then.
        taken_over: `utility` is driving.
    """

    free_blocks: Any
    recent: Any
    idle: Any
    taken_over: Any


FIRST_WATCH = Watch(np.int32(-1), np.full(_REMEMBERED, -1, np.int32), np.int32(0), np.False_)


def guarded(graph: Graph, proposal: jax.Array, watch: Watch) -> tuple[jax.Array, Watch]:
    """The proposed action, unless it leads back to a node or the rover has wandered too long."""
    free_blocks = graph.free_blocks
    is_stalled = free_blocks <= watch.free_blocks
    recent = jnp.where(is_stalled, watch.recent, -1)
    idle = (watch.idle + 1) * is_stalled

    target = graph.moves[proposal]
    is_lost = (target < 0) | (recent == target).any() | (idle > graph.known.sum())
    taken_over = is_stalled & watch.taken_over | is_lost
    action = jnp.where(taken_over, head_for(graph, graph.utility).action, proposal)
    recent = jnp.append(graph.moves[action], recent[:-1])
    return action, Watch(jnp.maximum(free_blocks, watch.free_blocks), recent, idle, taken_over)
