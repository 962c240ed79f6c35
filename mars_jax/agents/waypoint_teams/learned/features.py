"""What the network reads of one rover's observation.

Lengths are in ranges of the sensor or in strides, which are the mean of the moves on offer.
Teammates are summed up, so nothing depends on how many there are.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.waypoint_teams.learned.goals import FURTHEST, Goals, goals_of, rover_nodes
from mars_jax.agents.waypoint_teams.learned.sharing import shared_out
from mars_jax.agents.waypoint_teams.learned.sweeps import sweeps_of
from mars_jax.agents.waypoint_teams.looking import can_face
from mars_jax.host import pytree
from mars_jax.kernels import batching
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import routes
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.poses import COMPASS, bearings, turns

UNIT_VECTORS = np.stack([np.cos(np.radians(COMPASS)), np.sin(np.radians(COMPASS))])
"""The float32[2, 36] (x, y) along each heading."""

Columns = dict[str, jax.Array]

_NEARNESS_RANGES = np.array([1, 3], np.float32)
_START_UP_RANGES = 0.3
_MOST_MOVES_A_STRIDE = 3
# Rovers that are equally near a goal must agree on which gets it, so their places decide.
_TO_BREAK_TIES = 1e-6


class Inputs(NamedTuple):
    """The network's inputs, for G goals and S slots. All are float32.

    Attributes:
        goals: [G, features].
        is_goal: [G], 1 for the goals that the rover can reach.
        advice: [G], the logarithm of each goal's rate, once the rovers before it have theirs.
        nearness: [2, G, G], of the goals to each other, at two scales.
        aims: [G, 2], the way to face at each goal; the shorter, the further off that is.
        moves: [S, features].
        detours: [S, G], the strides by which each move lengthens the way to each goal.
        sweeps: [6, S, 36], the roots of the counts of `sweeps_of`.
        pointers: [S, 3, 2], from each move's end: ahead, to the frontiers and to the teammates.
        turns: [36], the size of the turn to each heading, in half circles.
    """

    goals: jax.Array
    is_goal: jax.Array
    advice: jax.Array
    nearness: jax.Array
    aims: jax.Array
    moves: jax.Array
    detours: jax.Array
    sweeps: jax.Array
    pointers: jax.Array
    turns: jax.Array


@batching.one_at_a_time
def inputs_of(graphs: TeamGraph) -> Inputs:
    """Make the inputs of some rovers of one team, along a leading axis.

    A rover shares the goals of the one before it, unless a spare node makes their graphs differ.
    """
    places = jnp.where(graphs.known[..., None], graphs.nodes, -1)
    is_new = (places[1:] != places[:-1]).any((1, 2))

    def of_rover(goals: Goals, rover: tuple) -> tuple[Goals, Inputs]:
        graph, is_new = rover
        goals = lax.cond(batching.anywhere(is_new), goals_of, lambda _: goals, graph)
        return goals, _inputs(graph, goals)

    like = jax.eval_shape(goals_of, pytree.take(graphs, 0))
    blank = batching.vary_with(graphs.current[0], jax.tree.map(jnp.zeros_like, like))
    _, inputs = lax.scan(of_rover, blank, (graphs, jnp.append(True, is_new)))
    return inputs


def _inputs(graph: TeamGraph, goals: Goals) -> Inputs:
    is_offered = graph.moves >= 0
    lengths = jnp.where(is_offered, routes.lengths_from(graph, graph.current), 0)
    stride = jnp.maximum(lengths.sum() / jnp.maximum(is_offered.sum(), 1), 1)

    distances = stored(goals.distances[rover_nodes(graph)])
    is_goal = goals.exists & (distances[0] < FURTHEST)
    between = stored(goals.distances[goals.nodes])
    aims = _mean_direction(graph.directions[goals.nodes])
    costs = stored(jnp.maximum(distances, _ranges_to_face(graph, aims)))
    of_goals, advice = _of_goals(graph, goals, costs, between, is_goal)

    gained = (distances[0] - goals.distances[graph.moves]) * graph.lidar_range
    sweeps = stored(jnp.sqrt(sweeps_of(graph)) / 6)
    return Inputs(
        goals=of_goals * is_goal[:, None],
        is_goal=jnp.float32(is_goal),
        advice=advice,
        nearness=jnp.exp(-between / _NEARNESS_RANGES[:, None, None]) * is_goal,
        aims=aims * jnp.exp(-distances[0] * graph.lidar_range * graph.turn_rate / 180)[:, None],
        moves=_of_moves(graph, lengths, stride, sweeps) * is_offered[:, None],
        detours=_detours(lengths, gained, stride),
        sweeps=sweeps,
        pointers=_pointers(graph),
        turns=abs(turns(graph.heading, COMPASS)) / 180,
    )


def _detours(lengths: jax.Array, gained: jax.Array, stride: jax.Array) -> jax.Array:
    """The strides that moves of float32[S] lengths waste, if they gain float32[S, G] cells.

    A very short move has a shorter stride. Otherwise it would be no detour from any goal, and a
    rover would hop to and fro between two nodes that lie close together.
    """
    strides = jnp.where(lengths > 0, jnp.minimum(stride, _MOST_MOVES_A_STRIDE * lengths), stride)
    return jnp.clip((lengths[:, None] - gained) / strides[:, None], 0, 6)


def _mean_direction(directions: jax.Array) -> jax.Array:
    """The mean (x, y) along the bearings of uint8[n, 36] frontiers."""
    counts = jnp.float32(directions)
    total = jnp.dot(counts, UNIT_VECTORS.T, precision="highest")
    return total / jnp.maximum(counts.sum(1, keepdims=True), 1)


def _ranges_to_face(graph: TeamGraph, aims: jax.Array) -> jax.Array:
    """The float32[R, G] ranges that each rover must drive to turn its camera on each goal's aim."""
    headings = jnp.append(graph.heading, graph.teammate_headings)
    turn = abs(turns(headings[:, None], bearings(aims))) - graph.field_of_view / 2
    return jnp.maximum(turn, 0) / (graph.turn_rate * graph.lidar_range)


def _of_goals(
    graph: TeamGraph, goals: Goals, costs: jax.Array, between: jax.Array, is_goal: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The goals' features and the advice, given the float32[R, G] ranges from each rover."""
    blocks = jnp.maximum(graph.utility[goals.nodes], 1) * goals.exists
    frontiers = blocks * graph.block / graph.lidar_range
    places = jnp.concatenate([graph.nodes[graph.current][None], graph.teammates])
    costs += _TO_BREAK_TIES * (places[:, :1] + np.pi * places[:, 1:])
    own = costs[0]
    nearest = jnp.where(is_goal, own, FURTHEST).min()
    is_pair = is_goal & ~np.eye(len(between), dtype=bool)
    explored_near, explored_far = goals.explored.T

    greedy = shared_out(frontiers / (costs + _START_UP_RANGES), between, apart=2.2)
    spread = shared_out(jnp.sqrt(frontiers) / (costs + 2), between, apart=5)
    advice = _log_share(greedy.rates, is_goal)
    columns = {
        "log cost": jnp.log1p(own),
        "cost": jnp.minimum(own, 20) / 8,
        "least cost in the team": jnp.minimum(costs.min(0), 20) / 8,
        "is at hand": jnp.exp(-2 * own),
        "cost past the nearest goal's": jnp.log1p(jnp.maximum(own - nearest, 0)),
        "log frontiers": jnp.log(frontiers + 0.02) / 2,
        "frontiers": frontiers / 2,
        "unexplored in sight": jnp.sqrt(goals.unexplored),
        "explored nearby": 3 * explored_near - 1,
        "explored far round": 3 * explored_far - 1,
        "advice": advice / 3,
        "is advised": jnp.exp(3 * advice),
        "advice to spread out": _log_share(spread.rates, is_goal),
        "left by earlier rovers": greedy.left_by_earlier,
        "left by all": greedy.left_by_all,
        "left by earlier rovers that spread out": spread.left_by_earlier,
        "left by all that spread out": spread.left_by_all,
        **_of_rivals(graph, costs),
        "to the nearest other goal": jnp.tanh(jnp.where(is_pair, between, FURTHEST).min(1) / 3),
        "to the furthest goal": jnp.log1p(jnp.where(is_pair, between, 0).max(1)) / 2,
        **_of_team(graph),
    }
    return _stacked(columns), advice


def _log_share(rates: jax.Array, is_goal: jax.Array) -> jax.Array:
    """The logarithm of each goal's rate over the best one's."""
    rates = rates * is_goal + 1e-12
    return jnp.maximum(jnp.log(rates / rates.max()), -6)


def _of_rivals(graph: TeamGraph, costs: jax.Array) -> Columns:
    """Compare the rover with its teammates. Its lead is how much nearer it is to a goal."""
    own, others = costs[0], costs[1:]
    leads = others - own
    lead = leads.min(0, initial=FURTHEST)
    driven_more = (graph.teammate_paths - graph.path)[:, None] / graph.lidar_range
    return {
        "narrow lead": jnp.tanh(2 * lead),
        "wide lead": jnp.tanh(lead / 3),
        "lead in path on arrival": jnp.tanh((leads + driven_more).min(0, initial=FURTHEST)),
        "teammates that are nearer": jnp.log1p(jax.nn.sigmoid(-6 * leads).sum(0)),
        "teammates near it": jnp.log1p(jnp.exp(-others / 1.5).sum(0)),
    }


def _of_team(graph: TeamGraph) -> Columns:
    ahead = (jnp.append(graph.path, graph.teammate_paths) - graph.path) / graph.lidar_range
    return {
        "size of the team": jnp.log(np.float32(len(ahead) / 4)) / 2,
        "field of view": graph.field_of_view / 360 - 1 / 3,
        "behind the longest path": jnp.tanh(ahead.max()),
        "behind the mean path": jnp.tanh(ahead.mean()),
    }


def _of_moves(
    graph: TeamGraph, lengths: jax.Array, stride: jax.Array, sweeps: jax.Array
) -> jax.Array:
    longest = graph.teammate_paths.max(initial=graph.path)
    ahead = (graph.path + lengths - longest) / stride
    offsets = graph.teammates - graph.nodes[graph.moves][:, None]
    to_teammates = jnp.hypot(*jnp.float32(offsets.T))
    best_sweeps = (sweeps * can_face(graph)).max(-1)
    columns = {
        "strides": lengths / stride,
        "ranges": lengths / graph.lidar_range,
        "past the longest path": jnp.clip(ahead, -2, 3),
        "far past it": jnp.clip(ahead - 1, 0, 2),
        "is visited": graph.visited[graph.moves],
        "frontiers": jnp.sqrt(graph.utility[graph.moves] * graph.block / graph.lidar_range),
        "teammates beside its end": jnp.exp(-to_teammates / stride).sum(0),
        "teammates in range": jnp.log1p(jnp.exp(-to_teammates / graph.lidar_range).sum(0)),
        **{f"best of sweep {number}": best for number, best in enumerate(best_sweeps)},
        **_of_team(graph),
    }
    return _stacked(columns)


def _stacked(columns: Columns) -> jax.Array:
    """Trained weights depend on the columns' order."""
    return jnp.stack(jnp.broadcast_arrays(*columns.values()), -1, dtype=jnp.float32)


def _pointers(graph: TeamGraph) -> jax.Array:
    ends = graph.nodes[graph.moves]
    ahead = jnp.float32(ends - graph.nodes[graph.current])
    offsets = (graph.teammates - ends[:, None]) / graph.lidar_range
    teammates = 2 * offsets * jnp.exp(-jnp.square(offsets).sum(-1, keepdims=True))
    pointers = [
        ahead / jnp.maximum(jnp.linalg.norm(ahead, axis=1, keepdims=True), 1),
        _mean_direction(graph.directions[graph.moves]),
        teammates.sum(1),
    ]
    return jnp.stack(pointers, 1)
