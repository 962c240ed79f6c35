"""Choosing the heading for a move: the one that sweeps the most, and still suits the goal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.waypoint_teams.prospects import ROUNDING
from mars_jax.kernels import bitmap
from mars_jax.mapping import routes
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.poses import COMPASS, bearings, faced, in_view, turns
from mars_jax.mapping.sight import REACH, Sight

_PARTS_OF_A_MOVE = np.arange(1, 7, dtype=np.float32) / 6
# Further off than this share of the range, a wall is likely to be in the way.
_USEFUL_RANGE = 0.9
_TO_BREAK_TIES = 1e-5


class Leg(NamedTuple):
    """A rover's next move, and what it is for.

    Attributes:
        goal: the node of its prospect, where it is to have this `heading`.
        left: the cells that it will drive after this move and before then.
    """

    slot: jax.Array
    goal: jax.Array
    heading: jax.Array
    left: jax.Array


def can_face(graph: TeamGraph) -> jax.Array:
    """The bool[slots, 36] headings that each move on offer reaches, and the first past those.

    To ask for any other is to ask for one of these.
    """
    is_near = abs(turns(graph.heading, COMPASS)) < _widest_turns(graph)[:, None] + COMPASS[1]
    return is_near & (graph.moves >= 0)[:, None]


def _widest_turns(graph: TeamGraph) -> jax.Array:
    """The float32[slots] degrees by which the rover can turn during each move."""
    return routes.lengths_from(graph, graph.current) * graph.turn_rate


def heading_for(graph: TeamGraph, leg: Leg) -> jax.Array:
    start = graph.nodes[graph.current]
    end = graph.nodes[graph.moves[leg.slot]]
    most = _widest_turns(graph)[leg.slot]
    turn = jnp.clip(turns(graph.heading, COMPASS), -most, most)
    on_the_way = (graph.heading + turn[:, None] * _PARTS_OF_A_MOVE) % 360
    reached = on_the_way[:, -1]

    off_course = abs(turns(reached, leg.heading))
    is_in_time = off_course <= (leg.left + ROUNDING / 2) * graph.turn_rate
    sees_frontier = (faced(reached, graph.field_of_view) & (graph.directions[leg.goal] > 0)).any(1)
    suits_goal = is_in_time | (leg.left < ROUNDING) & sees_frontier

    scores = jnp.where(suits_goal, _swept(graph, start, end, on_the_way), -1)
    scores = jnp.where(can_face(graph)[leg.slot], scores - _TO_BREAK_TIES * off_course, -jnp.inf)
    return jnp.asarray(COMPASS)[scores.argmax()]


def _swept(graph: TeamGraph, start: jax.Array, end: jax.Array, headings: jax.Array) -> jax.Array:
    """Count the unexplored blocks and frontiers that each row of [36, parts] headings sweeps.

    Only the walls that are known hide any, as seen from the move's end.
    """
    here = end // graph.block
    around = here + _sample_of_blocks()
    x, y = around.T
    kinds = graph.blocks.at[y, x].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    walls = bitmap.pack(graph.blocks == Block.WALL)
    is_new = (kinds == Block.UNEXPLORED) | (kinds == Block.FRONTIER)
    is_wanted = is_new & Sight.of(walls, here[None]).shows(around)[0]

    middles = (jnp.float32(around) + 0.5) * graph.block - 0.5
    offsets = middles - (start + _PARTS_OF_A_MOVE[:, None] * (end - start))[:, None]
    in_range = jnp.hypot(offsets[..., 0], offsets[..., 1]) <= _USEFUL_RANGE * graph.lidar_range
    is_seen = in_view(bearings(offsets), headings[..., None], graph.field_of_view)
    return (is_seen & in_range & is_wanted).any(1).sum(1, dtype=jnp.float32)


def _sample_of_blocks() -> np.ndarray:
    """The int32[n, 2] offsets of every other block in reach, as on a chessboard."""
    offsets = np.indices((2 * REACH + 1,) * 2, np.int32).reshape(2, -1).T - REACH
    return offsets[(offsets.sum(1) % 2 == 0) & (np.hypot(*offsets.T) <= REACH)]
