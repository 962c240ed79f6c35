"""What the default network reads of a graph. `feature_table` names and scales each input."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.waypoints.feature_table import OF_GROUPS, OF_MOVES, OF_PAIRS, stacked
from mars_jax.agents.waypoints.groups import DEPTHS, GROUPS, PATCH, Groups, groups_of
from mars_jax.agents.waypoints.nearby import Nearby
from mars_jax.agents.waypoints.nearest import head_for
from mars_jax.agents.waypoints.ordering import nearest_first_lengths
from mars_jax.kernels import batching, grid_search
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import blocks, distance_fields, routes
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.sight import REACH, Sight

CLOSE_GROUPS = 5

Named = dict[str, jax.Array]

# In ranges: the most that a route counts as, and what stands for there being no other group.
_FAR = 30.0
_NO_OTHER = 8
# A group this near to `utility`'s goal counts as that goal.
_AT_THE_GOAL = 0.25
# Nearness falls to 1/e over so many ranges.
_NEAR_A_GROUP = 0.5
_NEAR_AN_EDGE = 1.5
# So many blocks in sight count as 1.
_AREA_IN_SIGHT = 200
_AREA_JUST_BEHIND = 100
# The unexplored ground within so many blocks of a frontier is just behind it.
_SHALLOW = 5
_ADVICE_FOR_PROGRESS = 2
# A robot's map may have more unknown ground at its edges, which must make no difference.
_MARGIN = PATCH * (max(DEPTHS) + 1)


class GraphFeatures(NamedTuple):
    """The network's float32 inputs, for the 20 moves and G groups of frontiers.

    Attributes:
        moves: [20, n], about each move.
        groups: [G, n], about each group.
        is_group: [G], 1 where there is one that can be reached.
        progress: [20, G], how much nearer a move comes to a group, for each unit of its length.
        pairs: [20, CLOSE_GROUPS, n], about what a move does for each of the first few groups.
        advice: [20], high for the moves towards the goal that `utility` has.
        is_offered: bool[20], the slots that hold a move.
    """

    moves: jax.Array
    groups: jax.Array
    is_group: jax.Array
    progress: jax.Array
    pairs: jax.Array
    advice: jax.Array
    is_offered: jax.Array


@batching.one_at_a_time
def features_of(graph: Graph) -> GraphFeatures:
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
    prospects = nearby.of_first(CLOSE_GROUPS).prospects(sight, unit / graph.block)

    utility = graph.utility[targets]
    of_moves = _in_sight(coarse, frontiers, sight, lengths) | {
        "length": lengths,
        "plain_log_length": jnp.log(lengths),
        "is_utilitys_move": planned.action == np.arange(SLOTS),
        "progress_to_utilitys_goal": to_goal,
        "is_visited": graph.visited[targets],
        "log_utility": jnp.log1p(jnp.float32(utility)),
        "utility_per_length": utility / lengths,
        "reach_of_sight": REACH * graph.block / unit,
    }
    of_groups = {
        **_of_routes(groups, fields, is_group, graph.current),
        **nearby.shapes(),
        **_of_places(graph, groups.middles),
        "log_patches": jnp.log1p(groups.sizes),
        "is_utilitys_goal": fields[planned.goal] < _AT_THE_GOAL,
    }
    of_pairs = {
        **{name: of_places[:-1] for name, of_places in prospects.items()},
        "progress": progress[:, close],
        "nearness": jnp.exp(-fields[targets, close] / _NEAR_A_GROUP),
    }
    return GraphFeatures(
        moves=stacked(OF_MOVES, of_moves),
        groups=stacked(OF_GROUPS, of_groups) * is_group[:, None],
        is_group=jnp.float32(is_group),
        progress=progress[:, :-1] * is_group,
        pairs=stacked(OF_PAIRS, of_pairs) * is_group[close, None],
        advice=_advice(of_moves["is_utilitys_move"], to_goal),
        is_offered=graph.moves >= 0,
    )


@batching.one_at_a_time
def advice_for(graph: Graph) -> jax.Array:
    """Find the float32[20] `advice` of `features_of`, without the cost of the rest."""
    planned = head_for(graph, graph.utility)
    is_goal = np.arange(len(graph.nodes)) == planned.goal
    _, progress = _towards(graph, is_goal[:, None])
    return _advice(planned.action == np.arange(SLOTS), progress[:, 0])


def advice_in(features: GraphFeatures) -> jax.Array:
    """Read the `advice` off the features of the moves, where no `residual` has scaled it."""
    of_moves = dict(zip(OF_MOVES, features.moves.T, strict=True))
    return _advice(of_moves["is_utilitys_move"], of_moves["progress_to_utilitys_goal"])


def _advice(is_utilitys_move: jax.Array, to_goal: jax.Array) -> jax.Array:
    return is_utilitys_move + _ADVICE_FOR_PROGRESS * to_goal


def _moves(graph: Graph) -> tuple[jax.Array, jax.Array]:
    """Return each slot's node and length. An empty one has the rover's node, and a length of 1."""
    unit = jnp.float32(graph.lidar_range)
    offered = graph.moves >= 0
    targets = jnp.where(offered, graph.moves, graph.current)
    return targets, jnp.where(offered, routes.lengths_from(graph, graph.current), unit) / unit


def _towards(graph: Graph, goals: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Find each node's distance to each of bool[N, G] sets of goals, and each move's `progress`."""
    targets, lengths = _moves(graph)
    fields = _FAR * distance_fields.roughly_to_goals(graph, goals, _FAR * graph.lidar_range)
    return fields, jnp.clip((fields[graph.current] - fields[targets]) / lengths[:, None], -1, 1)


def _in_sight(coarse: KnownMap, frontiers: jax.Array, sight: Sight, lengths: jax.Array) -> Named:
    """Count, as float32[20], the ground that each move may show and the walls round its end.

    The last place in `sight` is the rover's own.
    """
    shallow = grid_search.spread(frontiers, coarse.unexplored, _SHALLOW)
    kinds = coarse.unexplored, coarse.obstacles, coarse.free & ~frontiers, shallow
    *counts, just_behind = (jnp.float32(sight.count(stored(kind))) for kind in kinds)
    unexplored, walls, floor = (count / _AREA_IN_SIGHT for count in counts)
    gain = unexplored[:-1] - unexplored[-1]
    return {
        "root_unexplored": jnp.sqrt(unexplored[:-1]),
        "unexplored_gain": gain,
        "unexplored_gain_per_length": gain / lengths,
        "root_just_behind_frontiers": jnp.sqrt(just_behind[:-1] / _AREA_JUST_BEHIND),
        "walls": walls[:-1],
        "floor": floor[:-1],
        "floor_gain": floor[:-1] - floor[-1],
    }


def _of_places(graph: Graph, middles: jax.Array) -> Named:
    """Say, as float32[G], where the groups lie, which hints at how much is left behind them."""
    unit = jnp.float32(graph.lidar_range)
    to_edges = jnp.concatenate([middles, graph.size[::-1] - middles], 1).clip(0) / unit
    left, top, right, bottom = (jnp.exp(-to_edges / _NEAR_AN_EDGE) * graph.size.all()).T

    along_axes = jnp.float32(graph.nodes.T)
    low = jnp.where(graph.known, along_axes, jnp.inf).min(1)
    high = jnp.where(graph.known, along_axes, -jnp.inf).max(1)
    off_centre = jnp.linalg.norm(middles - (low + high) / 2, axis=1) / unit
    return {
        "nearness_to_left_edge": left,
        "nearness_to_top_edge": top,
        "nearness_to_right_edge": right,
        "nearness_to_bottom_edge": bottom,
        "distance_past_known_nodes": jnp.maximum(low - middles, middles - high).max(1) / unit,
        "log_distance_off_centre": jnp.log1p(off_centre),
        "log_known_area": jnp.log1p(graph.free_blocks * jnp.square(graph.block / unit)),
    }


def _of_routes(groups: Groups, fields: jax.Array, is_group: jax.Array, current: jax.Array) -> Named:
    """Relate the groups, as float32[G], by the float32[N, G] distances of the nodes to them."""
    distances = fields[current]
    between = fields[groups.first_nodes]
    between = jnp.minimum(between, between.T)
    others = is_group & ~np.eye(GROUPS, dtype=bool)
    apart = (between * others).sum(1) / jnp.maximum(others.sum(1), 1)
    usual_apart = (apart * is_group).sum() / jnp.maximum(is_group.sum(), 1)
    onward = nearest_first_lengths(between, is_group)

    # Two groups with the same ground behind them may be the ends of one loop.
    ground = jnp.diagonal(groups.behind, axis1=1, axis2=2)
    shallow_shared, deep_shared = groups.behind * others / jnp.maximum(ground, 1)[..., None]
    shallow_ground, deep_ground = jnp.log1p(ground)

    def excess(values: jax.Array) -> jax.Array:
        return values - jnp.where(is_group, values, jnp.inf).min()

    return {
        "log_distance": jnp.log1p(distances),
        "nearness": jnp.exp(-distances / _NEAR_A_GROUP),
        "excess_distance": excess(distances),
        "excess_tour": excess(distances + onward),
        "log_shallow_ground": shallow_ground,
        "log_deep_ground": deep_ground,
        "shallow_ground_shared": shallow_shared.max(1),
        "deep_ground_shared": deep_shared.max(1),
        "length_of_loop": (between * (deep_shared > 0)).max(1),
        "mean_distance_to_others": apart,
        "remoteness": apart - usual_apart,
        "distance_to_nearest_other": jnp.where(others, between, _NO_OTHER).min(1),
        "number_of_groups": is_group.sum(),
    }
