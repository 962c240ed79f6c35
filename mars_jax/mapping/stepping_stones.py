"""A spare node, which leads the rover through a gap that is too tight for the tiles' nodes.

It is in the graph only while no node in reach has a frontier in sight, but one past such a gap has.
Each stone is nearer to that one than any node in reach, so a rover that follows them gets through.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.host import pytree
from mars_jax.kernels import bitmap, grid_search
from mars_jax.mapping import lines, routes
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.layouts import Tiles


def with_stone(layout: Tiles, graph: Graph, free: jax.Array) -> Graph:
    """Add a stone on the packed `free` cells, if the rover needs one."""
    is_useful = graph.utility > 0
    is_reached = routes.to_any(graph, is_useful).distances < jnp.inf
    is_stuck = ~(is_useful & is_reached).any()

    def lay_stone() -> Graph:
        passable = layout.passable(free)
        # An accelerator takes both branches, so with no goals it is spared the searches.
        goals = passable & bitmap.of_cells(graph.nodes, is_useful & is_stuck, layout.shape)
        in_reach = is_reached.at[graph.current].set(True)
        source, has_way = _nearest(layout, passable, goals, graph.nodes, in_reach)
        places, is_clear = _cells_around(layout, passable, graph.nodes[source])
        nearest, _ = _nearest(layout, passable, goals, places, is_clear)
        laid = _laid(graph, layout.stone, places[nearest], source)
        return pytree.select(has_way, laid, graph)

    return lax.cond(is_stuck, lay_stone, lambda: graph)


def _nearest(
    layout: Tiles, passable: jax.Array, goals: jax.Array, places: jax.Array, counts: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Find which of the int32[n, 2] places that bool[n] `counts` has the shortest way to a goal.

    Returns:
        Its number, and whether any has a way.
    """
    targets = bitmap.of_cells(places, counts, layout.shape)
    reached = grid_search.spread_until(goals, passable, targets).reached
    is_nearest = counts & bitmap.get(reached, places)
    return is_nearest.argmax(), is_nearest.any()


def _cells_around(
    layout: Tiles, passable: jax.Array, centre: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """List the int32[n, 2] cells within a spacing, and say as bool[n] which have a clear line."""
    side = 2 * layout.spacing + 1
    offsets = np.indices((side, side), np.int32).reshape(2, -1).T - layout.spacing
    places = centre + offsets
    on_map = ((places >= 0) & (places < np.array(layout.shape[::-1], np.int32))).all(1)
    starts = jnp.broadcast_to(centre, places.shape)
    return places, on_map & lines.are_clear(passable, layout.shape[1], starts, places)


def _laid(graph: Graph, stone: int, place: jax.Array, source: jax.Array) -> Graph:
    """Put the stone in place, with a move to it from `source`. Its utility of 1 draws planners."""
    empty_slot = graph.neighbours[source].argmin()
    return graph._replace(
        nodes=graph.nodes.at[stone].set(place),
        known=graph.known.at[stone].set(True),
        utility=graph.utility.at[stone].set(1),
        neighbours=graph.neighbours.at[source, empty_slot].set(stone),
    )
