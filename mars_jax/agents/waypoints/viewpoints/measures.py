"""What `scout` knows of each viewpoint, and of its situation. Lengths are in sensor ranges."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.waypoints.viewpoints.shortlist import move_ends
from mars_jax.agents.waypoints.viewpoints.sights import Named, in_sight
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import routes
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.mapping.routes import Routes

MEASURES = (
    *("utility", "little_utility", "neighbours_utility", "moves_from_it"),
    *("distance", "short_distance", "long_distance", "straightness", "is_one_move"),
    *("unexplored", "little_unexplored", "just_behind_frontiers", "deep", "far_unexplored"),
    *("frontiers", "walls", "floor"),
    *("known_close", "work_close", "known_round", "visited_round"),
    *("from_far_end", "from_known_middle", "from_works_middle"),
    *("towards_near_work", "towards_far_work", "turning_back", "is_revisit"),
)
SITUATIONS = "always", "openness", "clutter", "little_left"

# A node with this utility or more is one whole unit of work.
_FULL_UTILITY = 10
_LITTLE_UTILITY = 6
_LITTLE_WORK = 40
_SHORT = 0.16
_LONG = 0.6
_CLOSE = 0.3
_ROUND = 1.2
_TINY = 1e-6


class _Survey(NamedTuple):
    """What several measures need, as float32.

    Attributes:
        places: [2, N], the nodes' x and y from the rover.
        distances: [N], by the shortest route, or 0 if there is none.
        work: [N], from 0 to 1, how much each node in reach has left to show.
    """

    places: jax.Array
    distances: jax.Array
    work: jax.Array


def measured(graph: Graph, found: Routes, nodes: jax.Array) -> jax.Array:
    """Measure int32[K] viewpoints, as float32[K, measures, situations].

    Each entry is one of `MEASURES`, times how far one of `SITUATIONS` holds.
    """
    unit = jnp.float32(graph.lidar_range)
    is_in_reach = found.distances < jnp.inf
    survey = _Survey(
        places=jnp.float32(graph.nodes - graph.nodes[graph.current]).T / unit,
        distances=jnp.where(is_in_reach, found.distances, 0) / unit,
        work=jnp.float32(jnp.minimum(graph.utility, _FULL_UTILITY) * is_in_reach) / _FULL_UTILITY,
    )
    survey = stored(survey)
    lengths = jnp.where(is_in_reach[nodes], survey.distances[nodes], 1)

    sights, situations = in_sight(graph, nodes)
    of_moves = _of_first_moves(graph, survey, found.first_moves)
    values = {
        **sights,
        **_of_nodes(graph, nodes),
        **_of_routes(survey, nodes, lengths),
        **_of_surroundings(graph, survey, nodes),
        **_of_remoteness(graph, survey, nodes, lengths),
        **{name: of_slots[found.first_moves[nodes]] for name, of_slots in of_moves.items()},
    }
    table = stored(jnp.stack([values[name] for name in MEASURES], 1, dtype=jnp.float32))
    situations |= {
        "always": jnp.float32(1),
        "little_left": jnp.exp(-survey.work.sum() / _LITTLE_WORK),
    }
    return table[..., None] * jnp.stack([situations[name] for name in SITUATIONS])


def _of_nodes(graph: Graph, nodes: jax.Array) -> Named:
    neighbours = graph.neighbours[nodes]
    is_move = neighbours >= 0
    utility = jnp.maximum(jnp.float32(graph.utility[nodes]), 0.5)
    return {
        "utility": jnp.log(utility),
        "little_utility": jnp.minimum(jnp.log(utility / _LITTLE_UTILITY), 0),
        "neighbours_utility": jnp.log1p(jnp.float32(graph.utility[neighbours] * is_move).max(1)),
        "moves_from_it": jnp.float32(is_move).mean(1),
    }


def _of_routes(survey: _Survey, nodes: jax.Array, lengths: jax.Array) -> Named:
    return {
        "distance": jnp.log(lengths),
        "short_distance": jnp.minimum(jnp.log(lengths / _SHORT), 0),
        "long_distance": jnp.maximum(jnp.log(lengths / _LONG), 0),
        "straightness": jnp.hypot(*survey.places[:, nodes]) / lengths,
        "is_one_move": jnp.arange(len(nodes)) < SLOTS,
    }


def _of_surroundings(graph: Graph, survey: _Survey, nodes: jax.Array) -> Named:
    """Count the nodes round each viewpoint, through any wall. The nearer ones count for more."""
    x, y = survey.places
    squares = jnp.square(x[nodes, None] - x) + jnp.square(y[nodes, None] - y)

    def count_within(radius: float, *kinds: jax.Array) -> jax.Array:
        nearness = jnp.square(jnp.maximum(1 - squares / radius**2, 0))
        return jnp.log1p(nearness @ stored(jnp.stack(kinds, 1, dtype=jnp.float32))).T

    known_close, work_close = count_within(_CLOSE, graph.known, survey.work)
    known_round, visited_round = count_within(_ROUND, graph.known, graph.visited)
    return {
        "known_close": known_close,
        "work_close": work_close,
        "known_round": known_round,
        "visited_round": visited_round,
    }


def _of_remoteness(graph: Graph, survey: _Survey, nodes: jax.Array, lengths: jax.Array) -> Named:
    """Say how much of each route leads away from the rest.

    What lies that way is best seen now, or the rover must come back for it.
    """
    far_end = jnp.int32((survey.distances * survey.work).argmax())
    from_far_end = routes.to_all(graph._replace(current=far_end)).distances / graph.lidar_range
    from_far_end = jnp.where(from_far_end < jnp.inf, from_far_end, 0)
    further = jnp.clip(from_far_end[nodes] - from_far_end[graph.current], -lengths, lengths)

    def from_middle_of(weights: jax.Array) -> jax.Array:
        middle = survey.places @ weights / (weights.sum() + _TINY)
        from_middle = jnp.hypot(*survey.places[:, nodes] - middle[:, None])
        return (from_middle - jnp.hypot(*middle)) / lengths

    return {
        "from_far_end": further / lengths,
        "from_known_middle": from_middle_of(jnp.float32(graph.known)),
        "from_works_middle": from_middle_of(survey.work),
    }


def _of_first_moves(graph: Graph, survey: _Survey, first_moves: jax.Array) -> Named:
    """Compare each move, as float32[slots], with the ways to the work and the way back."""
    ends = move_ends(graph)
    steps = survey.places[:, ends]
    bearings = steps / (jnp.hypot(*steps) + _TINY)

    _, distances, work = survey
    near_work = work / jnp.square(1 + jnp.square(distances / _CLOSE))
    kinds = stored(jnp.stack([near_work, work * distances**3], 1))
    by_slot = jnp.float32(stored(first_moves) == np.arange(SLOTS)[:, None]) @ kinds
    ways = bearings @ (by_slot / (by_slot.sum(0) + _TINY))
    towards_near_work, towards_far_work = ways.T @ bearings

    back = steps @ jnp.float32(graph.visited[ends])
    return {
        "towards_near_work": towards_near_work,
        "towards_far_work": towards_far_work,
        "turning_back": back @ bearings / (jnp.hypot(*back) + _SHORT / 8),
        "is_revisit": graph.visited[ends],
    }
