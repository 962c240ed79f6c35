"""The graph of a known map, made without any rover. Nothing here reads an unseen cell."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import blocks
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.known_map import KnownMap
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
        blocks: uint8[h, w] of `Block` values.
        size: int32[2], the map's height and width without any padding.
    """

    nodes: Nodes
    rows: Rows
    blocks: jax.Array
    size: jax.Array


def build(
    layout: Layout, known: KnownMap, size: jax.Array, origin: jax.Array, by_bearing: bool = False
) -> Roadmap:
    """Make the roadmap of a whole map. A layout may keep a node on the int32[2] `origin`.

    Args:
        by_bearing: its rows have `directions`, and will keep them.
    """
    passable = layout.passable(known.free)
    nodes = layout.nodes(passable, origin)
    blank = Rows(
        neighbours=jnp.full((layout.count, layout.slots), -1, jnp.int32),
        utility=jnp.zeros(layout.count, jnp.int32),
        spans=jnp.zeros(layout.count, jnp.float32),
        directions=jnp.zeros((layout.count, HEADINGS), jnp.uint8) if by_bearing else None,
    )
    rows = batching.vary_with(passable[0, 0], blank)
    roadmap = Roadmap(nodes, rows, stored(layout.blocks(known, size)), size)
    return _rebuild(layout, roadmap, passable, nodes.known)


def update(
    layout: Layout, before: Roadmap, known: KnownMap, revealed: jax.Array, centres: jax.Array
) -> Roadmap:
    """Give what `build` would, but work only near what has changed.

    Args:
        revealed: uint32[R, H, words], the cells that each rover has made known since `before`.
        centres: int32[n, 2], the places of the scans that revealed them.
    """
    passable = layout.passable(known.free)
    nodes = layout.nodes_after_scans(before.nodes, passable, centres)

    sight = (layout.sight + 3) * layout.block + layout.radius
    affected_within = jnp.maximum(before.rows.spans + 2 * layout.influence, sight)
    is_near = _gaps(nodes.places, revealed) <= affected_within
    is_new = ~before.nodes.known | (nodes.places != before.nodes.places).any(1)

    roadmap = before._replace(nodes=nodes, blocks=stored(layout.blocks(known, before.size)))
    return _rebuild(layout, roadmap, passable, nodes.known & (is_near | is_new))


def _gaps(places: jax.Array, revealed: jax.Array) -> jax.Array:
    """How far each place is from the nearest of the boxes round some packed maps' cells."""
    low, high = (stored(corners)[..., None] for corners in jax.vmap(bitmap.bounds)(revealed))
    gaps = jnp.float32(jnp.maximum(jnp.maximum(low - places.T, places.T - high), 0))
    return jnp.sqrt(functools.reduce(jnp.minimum, [x**2 + y**2 for x, y in gaps]))


def _rebuild(layout: Layout, roadmap: Roadmap, passable: jax.Array, stale: jax.Array) -> Roadmap:
    """Make the rows of the bool[N] `stale` nodes anew."""
    opaque = blocks.opaque(roadmap.blocks)
    frontiers = bitmap.pack(roadmap.blocks == Block.FRONTIER)

    def rows_of(chosen: jax.Array) -> Rows:
        places = roadmap.nodes.places[chosen]
        neighbours, spans = layout.moves_from(roadmap.nodes, passable, places)
        sight = Sight.of(opaque, places // layout.block, layout.sight)
        if roadmap.rows.directions is None:
            return Rows(neighbours, sight.count(frontiers), spans)
        directions = sight.count_by_bearing(frontiers)
        return Rows(neighbours, directions.sum(1, dtype=jnp.int32), spans, directions)

    rows = batching.replace_in_chunks(stale, rows_of, _NODES_AT_ONCE, roadmap.rows)
    return roadmap._replace(rows=rows)
