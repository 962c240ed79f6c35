"""The graph of a known map, with no rover on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.blocks import Block, opaque
from mars_jax.mapping.layouts import Layout, Nodes
from mars_jax.mapping.poses import HEADINGS
from mars_jax.mapping.sight import Sight

_NODES_AT_ONCE = 16


class Rows(NamedTuple):
    """What is worked out for each node.

    Attributes:
        neighbours: int32[N, slots], the moves from each, nearest first, with -1 for an empty slot.
        utility: int32[N], the frontiers in sight from each.
        spans: float32[N], how far off each one's furthest move may lead.
        directions: uint8[N, 36], those frontiers by their bearing; None unless it was asked for.
    """

    neighbours: jax.Array
    utility: jax.Array
    spans: jax.Array
    directions: Any = None


class Roadmap(NamedTuple):
    """The nodes of a known map, the moves between them, and the frontiers that each has in sight.

    Attributes:
        visited: bool[N], the known nodes within the layout's slack of where a rover has stood.
        blocks: uint8[h, w] of `Block` values.
        size: int32[2], the map's height and width without any padding.
    """

    nodes: Nodes
    visited: jax.Array
    rows: Rows
    blocks: jax.Array
    size: jax.Array

    @classmethod
    def blank(
        cls, layout: Layout, size: jax.Array, origin: jax.Array, by_bearing: bool
    ) -> "Roadmap":
        """Make the roadmap of a map of which nothing is known."""
        rows = Rows(
            neighbours=jnp.full((layout.count, layout.slots), -1, jnp.int32),
            utility=jnp.zeros(layout.count, jnp.int32),
            spans=jnp.zeros(layout.count, jnp.float32),
            directions=jnp.zeros((layout.count, HEADINGS), jnp.uint8) if by_bearing else None,
        )
        nodes = Nodes(layout.first_places(origin), jnp.zeros(layout.count, bool))
        blocks = jnp.full(layout.block_shape, Block.UNEXPLORED, jnp.uint8)
        return cls(nodes, nodes.known, rows, blocks, size)

    def with_visits(self, layout: Layout, positions: jax.Array) -> "Roadmap":
        """Mark the nodes on which rovers at int32[R, 2] positions stand."""
        near = layout.candidates(positions)
        offsets = self.nodes.places[near] - positions[:, None]
        is_visited = self.nodes.known[near] & (abs(offsets).sum(2) <= layout.slack)
        marked = jnp.where(is_visited, near, layout.count)
        return self._replace(visited=self.visited.at[marked].set(True, mode="drop"))

    def with_moves(
        self, layout: Layout, stale: "Stale", passable: jax.Array, corner: Any = 0
    ) -> "Roadmap":
        """Find the moves of some nodes anew.

        Args:
            passable: the packed cells of a window that holds those moves.
            corner: int32[2], the window's top left cell.
        """

        def moves_of(chosen: jax.Array) -> tuple[jax.Array, jax.Array]:
            return layout.moves_from(self.nodes, passable, self.nodes.places[chosen], corner)

        neighbours, spans = stale.refreshed(moves_of, (self.rows.neighbours, self.rows.spans))
        return self._replace(rows=self.rows._replace(neighbours=neighbours, spans=spans))

    def with_utility(
        self, layout: Layout, stale: "Stale", blocks: jax.Array, corner: Any = 0
    ) -> "Roadmap":
        """Count the frontiers in sight from some nodes anew.

        Args:
            blocks: uint8[h, w], a window that holds all that they may have in sight.
            corner: int32[2], the window's top left block.
        """
        blocking = stored(opaque(blocks))
        frontiers = stored(bitmap.pack(blocks == Block.FRONTIER))

        def counts_of(chosen: jax.Array) -> tuple[jax.Array, jax.Array | None]:
            places = lax.div(self.nodes.places[chosen], np.int32(layout.block)) - corner
            sight = Sight.of(blocking, places, layout.sight)
            if self.rows.directions is None:
                return sight.count(frontiers), None
            directions = sight.count_by_bearing(frontiers)
            return directions.sum(1, dtype=jnp.int32), directions

        utility, directions = stale.refreshed(counts_of, (self.rows.utility, self.rows.directions))
        return self._replace(rows=self.rows._replace(utility=utility, directions=directions))


class Stale(NamedTuple):
    """Those of some int32[n] `nodes` of which bool[n] `is_stale` holds."""

    nodes: jax.Array
    is_stale: jax.Array

    def refreshed(self, rows_of: Callable[[jax.Array], Any], rows: Any) -> Any:
        """Replace their entries in a pytree of rows, by what a function gives for a few nodes."""
        return batching.replace_in_chunks(self.is_stale, rows_of, _NODES_AT_ONCE, rows, self.nodes)
