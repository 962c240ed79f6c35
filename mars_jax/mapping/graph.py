"""The graph of a known map. Nothing here reads a cell that has not been seen."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.kernels import batching, bitmap, grid_search
from mars_jax.kernels.bitmap import morphology
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import blocks, lines
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout, Nodes
from mars_jax.mapping.sight import REACH, Sight

SLOTS = 20
"""A move goes to one of so many nearest nodes, of which the rover's own is one."""

_NODES_AT_ONCE = 16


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


class Survey(NamedTuple):
    """A graph, and float32[N] `spans`: how far each node's twentieth nearest is."""

    graph: Graph
    spans: jax.Array


class _Rows(NamedTuple):
    """What is worked out for each node."""

    neighbours: jax.Array
    utility: jax.Array
    spans: jax.Array


def survey(
    layout: Layout, known: KnownMap, size: jax.Array, position: jax.Array, trail: jax.Array
) -> Survey:
    """The graph of a whole map. `trail` has the packed cells that the rover has stood on."""
    passable = layout.passable(known.free)
    nodes = layout.nodes(passable, position, None)
    blank = _Rows(
        neighbours=jnp.full((layout.count, SLOTS), -1, jnp.int32),
        utility=jnp.zeros(layout.count, jnp.int32),
        spans=jnp.zeros(layout.count, jnp.float32),
    )
    return _worked_out(layout, known, size, passable, position, trail, nodes, nodes.known, blank)


def resurvey(
    layout: Layout,
    before: Survey,
    known: KnownMap,
    size: jax.Array,
    position: jax.Array,
    trail: jax.Array,
    revealed: jax.Array,
) -> Survey:
    """The same graph, worked out only near the packed cells that one scan has `revealed`."""
    graph = before.graph
    passable = layout.passable(known.free)
    nodes = layout.nodes(passable, position, Nodes(graph.nodes, graph.known))

    low, high = bitmap.bounds(revealed)
    gap = jnp.float32(jnp.maximum(jnp.maximum(low - nodes.places, nodes.places - high), 0))
    sight = (REACH + 3) * layout.block + layout.radius
    is_near = jnp.hypot(*gap.T) <= jnp.maximum(before.spans + 2 * layout.influence, sight)
    is_new = ~graph.known | (nodes.places != graph.nodes).any(1)
    stale = nodes.known & (is_near | is_new)
    rows = _Rows(graph.neighbours, graph.utility, before.spans)
    return _worked_out(layout, known, size, passable, position, trail, nodes, stale, rows)


def _worked_out(
    layout: Layout,
    known: KnownMap,
    size: jax.Array,
    passable: jax.Array,
    position: jax.Array,
    trail: jax.Array,
    nodes: Nodes,
    stale: jax.Array,
    rows: _Rows,
) -> Survey:
    """The graph, with the rows of the bool[N] `stale` nodes made anew."""
    kinds = stored(layout.blocks(known, size))
    opaque = blocks.opaque(kinds)
    frontiers = bitmap.pack(kinds == Block.FRONTIER)

    def rows_of(chosen: jax.Array) -> _Rows:
        neighbours, spans = _moves(layout, passable, nodes, chosen)
        sight = Sight.of(opaque, nodes.places[chosen] // layout.block)
        return _Rows(neighbours, sight.count(frontiers), spans)

    rows = batching.replace_in_chunks(stale, rows_of, _NODES_AT_ONCE, rows)
    current = (nodes.known & (nodes.places == position).all(1)).argmax().astype(jnp.int32)
    neighbours = rows.neighbours
    if layout.radius:
        moves = lax.cond(
            bitmap.get(passable, position),
            lambda: rows.neighbours[current],
            functools.partial(_ways_out, layout, known, passable, nodes, current),
        )
        neighbours = neighbours.at[current].set(moves)

    visited = nodes.known & bitmap.get(layout.visited(trail), nodes.places)
    graph = Graph(
        nodes=nodes.places,
        known=nodes.known,
        visited=visited,
        utility=rows.utility * (nodes.known & ~visited),
        neighbours=jnp.where(nodes.known[:, None], neighbours, -1),
        current=current,
        blocks=kinds,
        block=jnp.int32(layout.block),
        lidar_range=jnp.int32(layout.reach),
        size=size * layout.tells_size,
    )
    return Survey(graph, rows.spans)


def _moves(
    layout: Layout, passable: jax.Array, nodes: Nodes, chosen: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """-> the int32[n, 20] neighbours of n chosen nodes, and their spans.

    Of nodes that are equally near, the one with the lower number comes first.
    """
    rivals = layout.rivals(nodes, chosen)
    among = slice(None) if rivals is None else rivals
    counts = nodes.known[among] if rivals is None else nodes.known[rivals] & (rivals >= 0)
    starts = nodes.places[chosen]
    x, y = nodes.places.T
    squares = jnp.square(x[among] - starts[:, :1]) + jnp.square(y[among] - starts[:, 1:])
    closeness, nearest = lax.top_k(jnp.where(counts, -jnp.float32(squares), -jnp.inf), SLOTS)
    if rivals is not None:
        nearest = jnp.take_along_axis(rivals, nearest, 1)

    # Neither a node's own place nor the last node is ever offered.
    is_move = (closeness < 0) & (closeness > -jnp.inf) & (nearest < layout.count - 1)
    starts = jnp.broadcast_to(starts[:, None], (*nearest.shape, 2))
    ends = jnp.where(is_move[..., None], nodes.places[nearest], starts)
    is_clear = lines.are_clear(
        passable, layout.shape[1], starts.reshape(-1, 2), ends.reshape(-1, 2)
    )
    spans = jnp.minimum(jnp.sqrt(-closeness.min(1)), layout.longest_move)
    return jnp.where(is_move & is_clear.reshape(nearest.shape), nearest, -1), spans


def _ways_out(
    layout: Layout, known: KnownMap, passable: jax.Array, nodes: Nodes, current: jax.Array
) -> jax.Array:
    """int32[20]: the moves of a rover that has too little room. It may cross free cells nearby.

    If it can, it keeps as far from the walls as it is now.
    """
    position = nodes.places[current]
    nearby = grid_search.spread(
        bitmap.single(position, layout.shape), known.free, 2 * layout.leeway
    )

    def further_from_walls(_: int, cells: jax.Array) -> jax.Array:
        eroded = morphology.erode_by_disc(cells, 1.5)
        return jnp.where(bitmap.get(eroded, position), eroded, cells)

    def moves_over(cells: jax.Array) -> jax.Array:
        neighbours, _ = _moves(layout, passable | cells, nodes, current[None])
        return neighbours[0]

    as_roomy = lax.fori_loop(0, int(layout.radius), further_from_walls, known.free)
    careful, any_way = lax.map(moves_over, jnp.stack([nearby & as_roomy, nearby]))
    return jnp.where((careful >= 0).any(), careful, any_way)
