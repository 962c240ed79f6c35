"""Joining a rover to a roadmap, which gives the `Graph` that its planner sees."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import batching, bitmap, grid_search
from mars_jax.kernels.bitmap import morphology
from mars_jax.mapping import stepping_stones
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout, Nodes, Tiles
from mars_jax.mapping.roadmap import Roadmap, Rows


def join(
    layout: Layout, roadmap: Roadmap, known: KnownMap, position: jax.Array, trail: jax.Array
) -> Graph:
    """Make the game's graph: `place_rover`'s, with a stepping stone if the rover needs one."""
    graph = place_rover(layout, roadmap, known, position, trail)
    if not isinstance(layout, Tiles):
        return graph
    return stepping_stones.with_stone(layout, graph, known.free)


def place_rover(
    layout: Layout, roadmap: Roadmap, known: KnownMap, position: jax.Array, trail: jax.Array
) -> Graph:
    """Make the graph for a rover at an int32[2] position, which has stood on the packed `trail`."""
    nodes, rows, blocks, size = roadmap
    visited = nodes.known & bitmap.get(layout.visited(trail), nodes.places)
    is_here = nodes.known & (nodes.places == position).all(1)
    graph = Graph(
        nodes=nodes.places,
        known=nodes.known,
        visited=visited,
        utility=rows.utility * (nodes.known & ~visited),
        neighbours=rows.neighbours,
        current=is_here.argmax().astype(jnp.int32),
        blocks=blocks,
        block=jnp.int32(layout.block),
        lidar_range=jnp.int32(layout.reach),
        size=size * layout.tells_size,
    )
    graph = batching.vary_with(position[0], graph)
    if not isinstance(layout, Tiles):  # A lattice never moves, so a rover is always on a node.
        return graph
    return _with_own_node(layout, graph, known.free, position, is_needed=~is_here.any())


class GraphCache(NamedTuple):
    """What a game keeps between steps: the last graph, and its roadmap's float32[N] `spans`."""

    graph: Graph
    spans: jax.Array

    def roadmap(self, layout: Layout, size: jax.Array) -> Roadmap:
        """Take the rover off the graph again, so that a state need not hold both.

        Visited nodes have lost their utility, which no graph would show until they move.
        """
        graph = self.graph
        first_spare = layout.count - layout.spare_nodes
        neighbours = graph.neighbours
        if layout.spare_nodes:
            neighbours = jnp.where(neighbours < first_spare, neighbours, -1)
        nodes = Nodes(graph.nodes, graph.known & (np.arange(layout.count) < first_spare))
        return Roadmap(nodes, Rows(neighbours, graph.utility, self.spans), graph.blocks, size)


def _with_own_node(
    layout: Tiles, graph: Graph, free: jax.Array, position: jax.Array, is_needed: jax.Array
) -> Graph:
    """Give the rover the last node, if it stands on no other. The spare nodes lie where it is."""

    def own_moves() -> jax.Array:
        return _moves_off_a_node(layout, Nodes(graph.nodes, graph.known), free, position)

    moves = lax.cond(is_needed, own_moves, lambda: jnp.full_like(graph.moves, -1))
    return graph._replace(
        nodes=graph.nodes.at[layout.stone :].set(position),
        known=graph.known.at[-1].set(is_needed),
        visited=graph.visited.at[-1].set(is_needed),
        neighbours=graph.neighbours.at[-1].set(moves),
        current=jnp.where(is_needed, np.int32(layout.count - 1), graph.current),
    )


def _moves_off_a_node(
    layout: Tiles, nodes: Nodes, free: jax.Array, position: jax.Array
) -> jax.Array:
    """Find the int32[20] moves from any free cell.

    A rover that has too little room may cross free cells nearby. If it can, it keeps as far from
    the walls as it is now.
    """
    passable = layout.passable(free)

    def moves_over(cells: jax.Array) -> jax.Array:
        neighbours, _ = layout.moves_from(nodes, cells, position[None])
        return neighbours[0]

    def further_from_walls(_: int, cells: jax.Array) -> jax.Array:
        eroded = morphology.erode_by_disc(cells, 1.5)
        return jnp.where(bitmap.get(eroded, position), eroded, cells)

    def ways_out() -> jax.Array:
        nearby = grid_search.spread(bitmap.single(position, layout.shape), free, 2 * layout.leeway)
        as_roomy = lax.fori_loop(0, int(layout.radius), further_from_walls, free)
        careful, any_way = lax.map(moves_over, passable | jnp.stack([nearby & as_roomy, nearby]))
        return jnp.where((careful >= 0).any(), careful, any_way)

    return lax.cond(bitmap.get(passable, position), lambda: moves_over(passable), ways_out)
