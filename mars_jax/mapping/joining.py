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


def shared_graph(layout: Layout, roadmap: Roadmap, trail: jax.Array) -> Graph:
    """Make the graph with no rover on it, given the packed cells that rovers have stood on.

    Visited nodes still have their utility, and `current` means nothing.
    """
    nodes, rows, blocks, size = roadmap
    graph = Graph(
        nodes=nodes.places,
        known=nodes.known,
        visited=nodes.known & bitmap.get(layout.visited(trail), nodes.places),
        utility=rows.utility * nodes.known,
        neighbours=rows.neighbours,
        current=jnp.int32(0),
        blocks=blocks,
        block=jnp.int32(layout.block),
        lidar_range=jnp.int32(layout.reach),
        size=size * layout.tells_size,
    )
    return batching.vary_with(trail[0, 0], graph)


def join(
    layout: Layout, roadmap: Roadmap, known: KnownMap, position: jax.Array, trail: jax.Array
) -> Graph:
    """Make the graph of a lone rover at an int32[2] position, which sees all round."""
    shared = _without_visited_utility(shared_graph(layout, roadmap, trail))
    return joint_at(layout, shared, known.free, position).onto(shared)


def place_rover(
    layout: Layout, roadmap: Roadmap, known: KnownMap, position: jax.Array, trail: jax.Array
) -> Graph:
    """Do as `join`, but lay no stepping stone."""
    shared = _without_visited_utility(shared_graph(layout, roadmap, trail))
    return _on_a_node(layout, shared, known.free, position).onto(shared)


def _without_visited_utility(graph: Graph) -> Graph:
    return graph._replace(utility=graph.utility * ~graph.visited)


def joint_at(layout: Layout, shared: Graph, free: jax.Array, position: jax.Array) -> Joint:
    """Join a rover at an int32[2] position, with a stone on the packed `free` cells if need be."""
    joint = _on_a_node(layout, shared, free, position)
    if not isinstance(layout, Tiles):
        return joint
    return joint._replace(stone=stepping_stones.find(layout, joint.onto(shared), free))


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


def _on_a_node(layout: Layout, shared: Graph, free: jax.Array, position: jax.Array) -> Joint:
    """Find the rover's node. It gets the last one if it stands on no other."""
    is_here = shared.known & (shared.nodes == position).all(1)
    current = is_here.argmax().astype(jnp.int32)
    if not isinstance(layout, Tiles):  # A lattice never moves, so a rover is always on a node.
        return Joint(current, position)

    def own_moves() -> jax.Array:
        return _moves_off_a_node(layout, Nodes(shared.nodes, shared.known), free, position)

    moves = lax.cond(is_here.any(), lambda: jnp.full_like(shared.moves, -1), own_moves)
    return Joint(jnp.where(is_here.any(), current, np.int32(layout.count - 1)), position, moves)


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
