"""Agents that need no training. They read the observation, of any type, and nothing else."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax import tasks
from mars_jax.agents.dispatch import shipped
from mars_jax.agents.navigation import sight
from mars_jax.agents.navigation.bare import read_bare, tier_sensor
from mars_jax.agents.navigation.driving import ALONE, Traffic
from mars_jax.agents.navigation.fitting import bind_map_size, for_one_rover
from mars_jax.agents.navigation.paths import most_per_move, step_towards
from mars_jax.agents.navigation.reading import read_map
from mars_jax.agents.waypoint_teams import planners as on_waypoint_teams
from mars_jax.agents.waypoints import nearest
from mars_jax.core.policy import Policy
from mars_jax.core.rules import Game
from mars_jax.core.state import Action
from mars_jax.kernels import bitmap
from mars_jax.mapping.graph import Graph, TeamGraph, as_graph
from mars_jax.mapping.known_map import KnownMap

__all__ = ["KnownMap", "frontier", "random", "read_map", "step_towards", "tour", "utility"]


@jax.jit
def random(key: jax.Array, observation: Any) -> jax.Array:
    """Choose any of the four moves, crashes included, or in a waypoint game any move on offer."""
    observation = as_graph(observation)
    if isinstance(observation, TeamGraph):
        return on_waypoint_teams.random(key, observation)
    if isinstance(observation, Graph):
        return nearest.random(key, observation)
    return jax.random.randint(key, (), 0, len(Action), jnp.int32)


@jax.jit(static_argnames="traffic")
def _to_frontier(
    key: jax.Array, cells: jax.Array, size: Any = None, traffic: Traffic = ALONE
) -> jax.Array:
    return traffic.drive(key, cells, KnownMap.of(cells).frontiers)


def _frontier(key: jax.Array, observation: jax.Array, **options: Any) -> jax.Array:
    return _to_frontier(key, read_bare(observation), **options)


def frontier_in(game: Game, traffic: Traffic | None = None) -> Policy:
    planner = functools.partial(_to_frontier, traffic=traffic or Traffic.of(game))
    return bind_map_size(planner, game)


frontier_on_grids = for_one_rover(frontier_in, _frontier)

frontier = shipped("frontier")
"""Takes the shortest known path to the nearest free cell beside an unexplored one.

In a waypoint game, it heads for the nearest node that has a frontier in sight.
"""


@jax.jit(static_argnames=("sensor", "traffic"))
def _to_best_scan(
    key: jax.Array, cells: jax.Array, sensor: Any, size: Any = None, traffic: Traffic = ALONE
) -> jax.Array:
    """Head for the best scan, taking unexplored cells to be free."""
    known = KnownMap.of(cells)
    model = sight.model_of(sensor, known.shape)
    # A gain that never comes would hold the rover for ever. At a frontier one is certain.
    certain = (model == sensor) & (traffic.heading(cells) < 0)
    wanted = bitmap.unpack(jnp.where(certain, known.free, known.frontiers), known.shape[1])
    gains = sight.count_in_sight(model, known.obstacles, known.unexplored, known.shape)
    best = most_per_move(gains * wanted, traffic.roads(cells))
    return traffic.drive(key, cells, bitmap.single(best, known.shape))


def _utility(
    key: jax.Array, observation: jax.Array, sensor: Any = None, **options: Any
) -> jax.Array:
    cells = read_bare(observation)
    return _to_best_scan(key, cells, sensor or tier_sensor(observation.shape), **options)


def utility_in(game: Game, traffic: Traffic | None = None) -> Policy:
    traffic = traffic or Traffic.of(game)
    planner = functools.partial(_to_best_scan, sensor=game.sensor, traffic=traffic)
    borrows_reach = not game.sensor.local  # From the nearest tier.
    return bind_map_size(planner, game, tasks.NEAREST_UP_TO.values() if borrows_reach else ())


utility_on_grids = for_one_rover(utility_in, _utility)

utility = shipped("utility")
"""Heads for the cell whose scan would reveal the most for each move that it takes to get there.

In a waypoint game, it heads for the node with the most utility for its distance.
"""

tour = shipped("tour")
"""Begins the shortest tour of ten sets of nodes that see all the frontiers, in a waypoint game."""
