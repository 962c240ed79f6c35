"""Joining a rover to a roadmap, which gives the `Graph` that its planner sees."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import batching, bitmap, grid_search
from mars_jax.kernels.bitmap import morphology
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import stepping_stones
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.layouts import Layout, Nodes, Tiles
from mars_jax.mapping.roadmap import Roadmap, Rows
from mars_jax.mapping.scanned import Scanned
from mars_jax.mapping.stepping_stones import Stone


class Joint(NamedTuple):
    """All that one rover adds to the graph which a team shares.

    Attributes:
        current: int32[], its node.
        position: int32[2], where the spare nodes lie.
        moves: int32[20], those of the last node, if the rover needs it. None on a lattice.
        stone: None if the layout or the caller lays no stepping stones.
    """

    current: jax.Array
    position: jax.Array
    moves: jax.Array | None = None
    stone: Stone | None = None

    @property
    def is_stranded(self) -> jax.Array:
        """Whether it has no way to anything useful, even by a stone. On a lattice it never is."""
        if self.stone is None:
            return jnp.zeros_like(self.current, bool)
        return self.stone.is_needed & ~self.stone.is_laid

    def onto(self, shared: Graph) -> Graph:
        """Make the rover's own graph."""
        graph = shared._replace(current=self.current)
        if self.moves is None:
            return graph
        has_own_node = self.current == len(graph.nodes) - 1
        graph = graph._replace(
            nodes=graph.nodes.at[-Tiles.spare_nodes :].set(self.position),
            known=graph.known.at[-1].set(has_own_node),
            visited=graph.visited.at[-1].set(has_own_node),
            neighbours=graph.neighbours.at[-1].set(self.moves),
        )
        return graph if self.stone is None else self.stone.onto(graph)


def shared_graph(layout: Layout, roadmap: Roadmap) -> Graph:
    """Make the graph with no rover on it.

    Visited nodes still have their utility, and `current` means nothing.
    """
    nodes, visited, rows, blocks, size = roadmap
    graph = Graph(
        nodes=nodes.places,
        known=nodes.known,
        visited=visited,
        utility=rows.utility,
        neighbours=rows.neighbours,
        current=jnp.int32(0),
        blocks=blocks,
        block=jnp.int32(layout.block),
        lidar_range=jnp.int32(layout.reach),
        size=size * layout.tells_size,
    )
    return batching.vary_with(blocks[0, 0], graph)


def graph_for_one(layout: Layout, roadmap: Roadmap) -> Graph:
    """Do as `shared_graph` for a rover that sees all round, and so leaves no utility behind."""
    graph = shared_graph(layout, roadmap)
    return graph._replace(utility=graph.utility * ~graph.visited)


def place_rover(layout: Layout, roadmap: Roadmap, scanned: Scanned, position: jax.Array) -> Graph:
    """Make the graph of a lone rover at an int32[2] position, with no stepping stone."""
    shared = graph_for_one(layout, roadmap)
    return _on_a_node(layout, shared, scanned, position).onto(shared)


def join(
    layout: Layout, shared: Graph, scanned: Scanned, position: jax.Array
) -> tuple[Joint, Graph]:
    """Join a rover at an int32[2] position, with a stone if need be, and make its graph."""
    shared, joint = stored((shared, _on_a_node(layout, shared, scanned, position)))
    graph = joint.onto(shared)
    if not isinstance(layout, Tiles):
        return joint, graph
    graph, stone = stored((graph, stepping_stones.find(layout, graph, scanned)))
    return joint._replace(stone=stone), stone.onto(graph)


class GraphCache(NamedTuple):
    """What a game keeps between steps: the last graph, and its roadmap's float32[N] `spans`."""

    graph: Graph
    spans: jax.Array

    def roadmap(self, layout: Layout, size: jax.Array) -> Roadmap:
        """Take the rover off the graph again, so that a state need not hold both.

        Visited nodes have lost their utility, which no graph would show until they move.
        """
        graph = self.graph
        nodes = Nodes(graph.nodes, graph.known)
        rows = Rows(graph.neighbours, graph.utility, self.spans)
        roadmap = Roadmap(nodes, graph.visited, rows, graph.blocks, size)
        return _without_spares(layout, roadmap) if isinstance(layout, Tiles) else roadmap


def _without_spares(layout: Tiles, roadmap: Roadmap) -> Roadmap:
    (places, known), visited, rows, _, _ = roadmap
    (near_stone,) = layout.candidates(places[None, layout.stone])
    moves = rows.neighbours[near_stone]
    neighbours = rows.neighbours.at[near_stone].set(jnp.where(moves < layout.stone, moves, -1))
    spares = np.s_[layout.stone :]
    return roadmap._replace(
        nodes=Nodes(places, known.at[spares].set(False)),
        visited=visited.at[spares].set(False),
        rows=rows._replace(neighbours=neighbours, utility=rows.utility.at[spares].set(0)),
    )


def _on_a_node(layout: Layout, shared: Graph, scanned: Scanned, position: jax.Array) -> Joint:
    """Find the rover's node. It gets the last one if it stands on no other."""
    (near,) = layout.candidates(position[None])
    is_here = shared.known[near] & (shared.nodes[near] == position).all(1)
    current = jnp.where(is_here, near, np.int32(layout.count - 1)).min()
    if not isinstance(layout, Tiles):  # A lattice never moves, so a rover is always on a node.
        return Joint(jnp.where(is_here.any(), current, 0), position)

    def own_moves() -> jax.Array:
        return _moves_off_a_node(layout, Nodes(shared.nodes, shared.known), scanned, position)

    moves = lax.cond(is_here.any(), lambda: jnp.full_like(shared.moves, -1), own_moves)
    return Joint(current, position, moves)


def _moves_off_a_node(
    layout: Tiles, nodes: Nodes, scanned: Scanned, position: jax.Array
) -> jax.Array:
    """Find the int32[20] moves from any free cell.

    A rover that has too little room may cross free cells nearby. If it can, it keeps as far from
    the walls as it is now.
    """
    way_out = 2 * layout.leeway
    reach = max(layout.longest_line // 2, way_out) + math.ceil(layout.radius)
    window, free = scanned.free_around(position, reach)
    here = position - window.corner
    passable = layout.passable(free)

    def further_from_walls(_: int, cells: jax.Array) -> jax.Array:
        eroded = morphology.erode_by_disc(cells, 1.5)
        return jnp.where(bitmap.get(eroded, here), eroded, cells)

    def ways_out() -> jax.Array:
        nearby = grid_search.spread(bitmap.single(here, window.shape), free, way_out)
        as_roomy = lax.fori_loop(0, int(layout.radius), further_from_walls, free)
        return passable | jnp.stack([nearby & as_roomy, nearby])

    def moves_over(cells: jax.Array) -> jax.Array:
        neighbours, _ = layout.moves_from(nodes, cells, position[None], window.corner)
        return neighbours[0]

    allowed = lax.cond(bitmap.get(passable, here), lambda: jnp.stack([passable] * 2), ways_out)
    careful, any_way = lax.map(moves_over, allowed)
    return jnp.where((careful >= 0).any(), careful, any_way)
