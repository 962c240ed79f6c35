"""The graph of a known map, made without any rover. Nothing here reads an unseen cell."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import blocks
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import SLOTS
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout, Nodes
from mars_jax.mapping.sight import REACH, Sight

_NODES_AT_ONCE = 16


class Rows(NamedTuple):
    """What is worked out for each node.

    Attributes:
        neighbours: int32[N, 20], the moves from each, nearest first, with -1 for an empty slot.
        utility: int32[N], the frontiers in sight from each.
        spans: float32[N], how far each one's twentieth nearest is.
    """

    neighbours: jax.Array
    utility: jax.Array
    spans: jax.Array


class Roadmap(NamedTuple):
    """The nodes of a known map, the moves between them, and the frontiers that each has in sight.

    Attributes:
        blocks: uint8[h, w] of `Block` values.
        size: int32[2], the map's height and width without any padding.
    """

    nodes: Nodes
    rows: Rows
    blocks: jax.Array
    size: jax.Array


def build(layout: Layout, known: KnownMap, size: jax.Array, origin: jax.Array) -> Roadmap:
    """Make the roadmap of a whole map. A layout may keep a node on the int32[2] `origin`."""
    passable = layout.passable(known.free)
    nodes = layout.nodes(passable, origin)
    blank = Rows(
        neighbours=jnp.full((layout.count, SLOTS), -1, jnp.int32),
        utility=jnp.zeros(layout.count, jnp.int32),
        spans=jnp.zeros(layout.count, jnp.float32),
    )
    rows = batching.vary_with(passable[0, 0], blank)
    roadmap = Roadmap(nodes, rows, stored(layout.blocks(known, size)), size)
    return _rebuild(layout, roadmap, passable, nodes.known)


def update(
    layout: Layout, before: Roadmap, known: KnownMap, revealed: jax.Array, centres: jax.Array
) -> Roadmap:
    """Give what `build` would, but work only near what has changed.

    Args:
        revealed: the packed cells that have become known since the roadmap was made.
        centres: int32[n, 2], the places of the scans that revealed them.
    """
    passable = layout.passable(known.free)
    nodes = before.nodes
    for centre in centres:
        nodes = layout.nodes_after_scan(nodes, passable, centre)

    low, high = bitmap.bounds(revealed)
    gap = jnp.float32(jnp.maximum(jnp.maximum(low - nodes.places, nodes.places - high), 0))
    sight = (REACH + 3) * layout.block + layout.radius
    is_near = jnp.hypot(*gap.T) <= jnp.maximum(before.rows.spans + 2 * layout.influence, sight)
    is_new = ~before.nodes.known | (nodes.places != before.nodes.places).any(1)

    roadmap = before._replace(nodes=nodes, blocks=stored(layout.blocks(known, before.size)))
    return _rebuild(layout, roadmap, passable, nodes.known & (is_near | is_new))


def _rebuild(layout: Layout, roadmap: Roadmap, passable: jax.Array, stale: jax.Array) -> Roadmap:
    """Make the rows of the bool[N] `stale` nodes anew."""
    opaque = blocks.opaque(roadmap.blocks)
    frontiers = bitmap.pack(roadmap.blocks == Block.FRONTIER)

    def rows_of(chosen: jax.Array) -> Rows:
        places = roadmap.nodes.places[chosen]
        neighbours, spans = layout.moves_from(roadmap.nodes, passable, places)
        sight = Sight.of(opaque, places // layout.block)
        return Rows(neighbours, sight.count(frontiers), spans)

    rows = batching.replace_in_chunks(stale, rows_of, _NODES_AT_ONCE, roadmap.rows)
    return roadmap._replace(rows=rows)
