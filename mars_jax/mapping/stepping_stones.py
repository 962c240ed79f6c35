"""A spare node, which leads the rover through a gap that is too tight for the tiles' nodes.

It is in the graph only while no node in reach has a frontier in sight, but one past such a gap has.
Each stone is nearer to that one than any node in reach, so a rover that follows them gets through.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap, grid_search
from mars_jax.mapping import lines, routes
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.layouts import Tiles
from mars_jax.mapping.scanned import Scanned


class Stone(NamedTuple):
    """A stone's int32[2] `place`, and the node that has a move to it.

    One `is_needed` if no useful node is in reach, and `is_laid` if there is a way to one.
    """

    is_needed: jax.Array
    is_laid: jax.Array
    place: jax.Array
    source: jax.Array

    def onto(self, graph: Graph) -> Graph:
        """Put it in a rover's graph. Its utility of 1 draws planners."""
        stone = len(graph.nodes) - Tiles.spare_nodes
        moves = graph.neighbours[self.source]
        moves = jnp.where(self.is_laid, moves.at[moves.argmin()].set(stone), moves)
        return graph._replace(
            nodes=graph.nodes.at[stone].set(self.place),
            known=graph.known.at[stone].set(self.is_laid),
            utility=graph.utility.at[stone].set(jnp.int32(self.is_laid)),
            neighbours=graph.neighbours.at[self.source].set(moves),
        )


def find(layout: Tiles, graph: Graph, scanned: Scanned) -> Stone:
    """Find a place for a stone, if the rover needs one."""
    is_unsettled = ~_has_useful_at_hand(graph)
    no = jnp.zeros_like(is_unsettled)
    no_stone = Stone(no, no, graph.nodes[layout.stone], 0 * graph.current)

    def search() -> Stone:
        is_useful = (graph.utility > 0) & (np.arange(layout.count) != graph.current)
        in_reach = routes.to_any(graph, is_useful).distances < jnp.inf
        is_stuck = ~(is_useful & in_reach).any() & is_unsettled
        lay = functools.partial(_lay, layout, graph, scanned, in_reach, is_useful & is_stuck)
        return lax.cond(is_stuck, lay, lambda: no_stone)

    return lax.cond(is_unsettled, search, lambda: no_stone)


def _has_useful_at_hand(graph: Graph) -> jax.Array:
    """Whether a node within two moves has utility. The rover's own counts if it can leave it."""
    moves = graph.moves
    onward = jnp.where(moves[:, None] >= 0, graph.neighbours[moves], -1)
    own = jnp.where((moves >= 0).any(), graph.current, -1)
    near = jnp.concatenate([own[None], moves, onward.ravel()])
    return ((near >= 0) & (graph.utility[near] > 0)).any()


def _lay(
    layout: Tiles, graph: Graph, scanned: Scanned, in_reach: jax.Array, is_goal: jax.Array
) -> Stone:
    """Place a stone beside one of the bool[N] nodes in reach, on the way to one of the goals.

    An accelerator takes every branch, and with no goals it is spared the searches.
    """
    passable = layout.passable(scanned.known.free)
    goals = passable & bitmap.of_cells(graph.nodes, is_goal, layout.shape)
    source, has_way = _nearest(
        layout, passable, goals, graph.nodes, in_reach.at[graph.current].set(True)
    )
    places, is_clear = _cells_around(layout, passable, graph.nodes[source])
    nearest, _ = _nearest(layout, passable, goals, places, is_clear)
    place = jnp.where(has_way, places[nearest], graph.nodes[layout.stone])
    return Stone(jnp.ones_like(has_way), has_way, place, jnp.int32(source) * has_way)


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
    return places, on_map & lines.are_clear(passable, starts, places, 2 * layout.spacing)
