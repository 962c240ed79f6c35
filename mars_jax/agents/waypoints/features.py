"""What the default network reads of a graph. Lengths are in units of the sensor's range."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.waypoints.groups import DEPTHS, GROUPS, PATCH, Groups, groups_of
from mars_jax.agents.waypoints.nearby import Nearby
from mars_jax.agents.waypoints.nearest import head_for
from mars_jax.agents.waypoints.ordering import nearest_first
from mars_jax.kernels import batching, grid_search
from mars_jax.mapping import blocks, routes
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.sight import REACH, Sight

CLOSE_GROUPS = 5

_FAR = 30.0
_SHALLOW = 5
# A robot's map may have more unknown ground at its edges, which must make no difference.
_MARGIN = PATCH * (max(DEPTHS) + 1)


class Outlook(NamedTuple):
    """For the 20 moves and G groups of frontiers. All are float32.

    Attributes:
        moves: [20, n], about each move.
        groups: [G, n], about each group.
        is_group: [G], 1 where there is one that can be reached.
        progress: [20, G], how much nearer a move comes to a group, for each unit of its length.
        pairs: [20, CLOSE_GROUPS, n], about what a move does for each of the first few groups.
        advice: [20], high for the moves towards the goal that `utility` has.
    """

    moves: jax.Array
    groups: jax.Array
    is_group: jax.Array
    progress: jax.Array
    pairs: jax.Array
    advice: jax.Array


@batching.one_at_a_time
def outlook_of(graph: Graph) -> Outlook:
    unit = jnp.float32(graph.lidar_range)
    targets, lengths = _moves(graph)

    coarse, frontiers = blocks.packed(graph.blocks, _MARGIN)
    groups = groups_of(graph, coarse, frontiers)
    planned = head_for(graph, graph.utility)
    is_goal = np.arange(len(graph.nodes)) == planned.goal
    goals = jnp.concatenate([groups.at_node, is_goal[:, None]], 1)
    fields, progress = _towards(graph, goals)
    to_goal = progress[:, -1]
    fields = fields[:, :-1]
    is_group = fields[graph.current] < _FAR

    places = graph.nodes[jnp.append(targets, graph.current)] // graph.block
    sight = Sight.of(coarse.obstacles, places)
    nearby = Nearby.of(frontiers, places[-1], groups)
    close = slice(CLOSE_GROUPS)
    prospects = [x[:-1] for x in nearby.of_first(CLOSE_GROUPS).prospects(sight, unit / graph.block)]

    is_planned = jnp.float32(np.arange(len(targets)) == planned.action)
    of_moves = [
        lengths,
        jnp.log(lengths) / 2,
        is_planned,
        to_goal,
        graph.visited[targets],
        jnp.log1p(jnp.float32(graph.utility[targets])) / 3,
        jnp.minimum(graph.utility[targets] / lengths / 50, 3),
        *_in_sight(coarse, frontiers, sight, lengths),
        jnp.broadcast_to(REACH * graph.block / unit, lengths.shape),
    ]
    of_groups = [
        *_of_routes(groups, fields, is_group, graph.current),
        *nearby.shapes(),
        jnp.log1p(groups.sizes) / 2,
        fields[planned.goal] < 0.25,
        *_of_places(graph, groups.middles),
    ]
    of_pairs = [progress[:, close], *prospects, jnp.exp(-2 * fields[targets, close])]
    return Outlook(
        moves=jnp.stack(of_moves, -1, dtype=jnp.float32),
        groups=jnp.stack(of_groups, -1, dtype=jnp.float32) * is_group[:, None],
        is_group=jnp.float32(is_group),
        progress=progress[:, :-1] * is_group,
        pairs=jnp.stack(of_pairs, -1, dtype=jnp.float32) * is_group[close, None],
        advice=_advice(planned, to_goal),
    )


@batching.one_at_a_time
def advice_for(graph: Graph) -> jax.Array:
    """float32[20]: the `advice` of an `Outlook`, without the cost of the rest."""
    planned = head_for(graph, graph.utility)
    is_goal = np.arange(len(graph.nodes)) == planned.goal
    _, progress = _towards(graph, is_goal[:, None])
    return _advice(planned, progress[:, 0])


def _advice(planned: routes.Target, to_goal: jax.Array) -> jax.Array:
    return (np.arange(SLOTS) == planned.action) + 2 * to_goal


def _moves(graph: Graph) -> tuple[jax.Array, jax.Array]:
    """-> each slot's node and length. An empty one has the rover's node, and a length of 1."""
    unit = jnp.float32(graph.lidar_range)
    offered = graph.moves >= 0
    targets = jnp.where(offered, graph.moves, graph.current)
    return targets, jnp.where(offered, routes.lengths_from(graph, graph.current), unit) / unit


def _towards(graph: Graph, goals: jax.Array) -> tuple[jax.Array, jax.Array]:
    """bool[N, G] sets of goals -> each node's distance to each, and each move's `progress`."""
    targets, lengths = _moves(graph)
    fields = jnp.minimum(routes.distances_to(graph, goals) / jnp.float32(graph.lidar_range), _FAR)
    return fields, jnp.clip((fields[graph.current] - fields[targets]) / lengths[:, None], -1, 1)


def _in_sight(
    coarse: KnownMap, frontiers: jax.Array, sight: Sight, lengths: jax.Array
) -> list[jax.Array]:
    """float32[20] each: the ground that each move may show, and the walls round its end.

    The last place in `sight` is the rover's own.
    """
    shallow = grid_search.spread(frontiers, coarse.unexplored, _SHALLOW)
    kinds = jnp.stack([coarse.unexplored, shallow, coarse.obstacles, coarse.free & ~frontiers])
    unexplored, just_behind, walls, ground = jnp.float32(jax.vmap(sight.count)(kinds)) / 200
    gained = unexplored[:-1] - unexplored[-1]
    return [
        jnp.sqrt(unexplored[:-1]),
        gained,
        jnp.clip(gained / lengths / 2, -3, 3),
        jnp.sqrt(2 * just_behind[:-1]),
        5 * walls[:-1],
        ground[:-1] / 2,
        (ground[:-1] - ground[-1]) / 2,
    ]


def _of_places(graph: Graph, middles: jax.Array) -> list[jax.Array]:
    """float32[G] each: where the groups lie, which hints at how much is left behind them."""
    unit = jnp.float32(graph.lidar_range)
    to_edges = jnp.concatenate([middles, graph.size[::-1] - middles], 1).clip(0) / unit
    near_edges = jnp.exp(-to_edges / 1.5) * graph.size.all()

    along_axes = jnp.float32(graph.nodes.T)
    low = jnp.where(graph.known, along_axes, jnp.inf).min(1)
    high = jnp.where(graph.known, along_axes, -jnp.inf).max(1)
    past_the_known = jnp.maximum(low - middles, middles - high).max(1) / unit
    off_centre = jnp.linalg.norm(middles - (low + high) / 2, axis=1) / unit
    known_area = graph.free_blocks * jnp.square(graph.block / unit)
    return [
        *3 * near_edges.T,
        past_the_known.clip(-2, 2),
        jnp.log1p(off_centre),
        jnp.broadcast_to(jnp.log1p(known_area) / 2, GROUPS),
    ]


def _of_routes(
    groups: Groups, fields: jax.Array, is_group: jax.Array, current: jax.Array
) -> list[jax.Array]:
    """float32[G] each, from the float32[N, G] distances of the nodes to the groups."""
    distances = fields[current]
    between = fields[groups.at_node.argmax(0)]
    between = jnp.minimum(between, between.T)
    others = is_group & ~np.eye(GROUPS, dtype=bool)
    apart = (between * others).sum(1) / jnp.maximum(others.sum(1), 1)
    usual_apart = (apart * is_group).sum() / jnp.maximum(is_group.sum(), 1)
    _, onward = jax.vmap(nearest_first, (0, None, 0))(between, between, others)
    tours = distances + onward

    # Two groups with the same ground behind them may be the ends of one loop.
    depths = jnp.diagonal(groups.behind, axis1=1, axis2=2)
    shared = groups.behind * others / jnp.maximum(depths, 1)[..., None]
    short_cut = jnp.minimum(between * (shared[-1] > 0), 6).max(1)

    def past_the_least(values: jax.Array) -> jax.Array:
        return jnp.minimum(values - jnp.where(is_group, values, jnp.inf).min(), 6).clip(0)

    return [
        jnp.log1p(distances),
        jnp.exp(-2 * distances),
        past_the_least(distances) / 2,
        past_the_least(tours) / 2,
        *jnp.log1p(depths) / 3,
        *shared.max(2),
        short_cut / 2,
        apart / 4,
        (apart - usual_apart) / 2,
        jnp.where(others, between, 8).min(1) / 3,
        jnp.broadcast_to(is_group.sum() / 5, GROUPS),
    ]
