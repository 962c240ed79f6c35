"""The graph that a planner sees: a roadmap with a rover joined to it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.mapping.blocks import Block

SLOTS = 20
"""A move goes to one of so many nearest nodes, of which the rover's own is one."""


class Graph(NamedTuple):
    """What a planner sees. Places and lengths are in cells.

    Attributes:
        nodes: int32[N, 2], as (x, y).
        known: bool[N], the nodes that are in the graph so far.
        visited: bool[N], those that the rover has stood on.
        utility: int32[N], the frontiers in sight from each; 0 once it is visited.
        neighbours: int32[N, 20], the moves from each, nearest first, with -1 for an empty slot.
        current: int32[], the rover's node.
        blocks: uint8[h, w], the known map in blocks: 0 unexplored, 1 free, 2 wall and 3 frontier.
        block: int32[], a block's side.
        lidar_range: int32[].
        size: int32[2], the map's height and width; or 0, if the rover is not told where it ends.
    """

    nodes: jax.Array
    known: jax.Array
    visited: jax.Array
    utility: jax.Array
    neighbours: jax.Array
    current: jax.Array
    blocks: jax.Array
    block: jax.Array
    lidar_range: jax.Array
    size: jax.Array

    @property
    def moves(self) -> jax.Array:
        """int32[20]: the node that each action leads to, or -1."""
        return self.neighbours[self.current]

    @property
    def free_blocks(self) -> jax.Array:
        """int32[]: how many are known, which tells a planner whether it is making progress."""
        return (self.blocks == Block.FREE).sum(dtype=jnp.int32)


def as_graph(observation: Any) -> Any:
    """Gymnasium's dict of a graph's fields -> that `Graph`. Anything else stays as it is."""
    if not isinstance(observation, Mapping) or observation.keys() != set(Graph._fields):
        return observation
    fields = {name: jnp.asarray(value) for name, value in observation.items()}
    scalars = {name: fields[name].reshape(()) for name in ("current", "block", "lidar_range")}
    return Graph(**fields | scalars)
