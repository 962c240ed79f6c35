"""Agents that need no training. They read the observation, of any type, and nothing else."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax import tasks
from mars_jax.agents.navigation import sight
from mars_jax.agents.navigation.driving import ALONE, Traffic
from mars_jax.agents.navigation.fitting import bind_map_size, for_one_rover
from mars_jax.agents.navigation.known_map import KnownMap, read_map
from mars_jax.agents.navigation.paths import most_per_move, step_towards
from mars_jax.core.policy import Policy
from mars_jax.core.rules import Game
from mars_jax.core.state import Action
from mars_jax.kernels import bitmap

__all__ = ["KnownMap", "frontier", "random", "read_map", "step_towards", "utility"]


@jax.jit
def random(key: jax.Array, observation: jax.Array) -> jax.Array:
    """Any of the four moves, crashes included."""
    return jax.random.randint(key, (), 0, len(Action), jnp.int32)


@jax.jit(static_argnames="traffic")
def _frontier(
    key: jax.Array, observation: jax.Array, size: Any = None, traffic: Traffic = ALONE
) -> jax.Array:
    return traffic.drive(key, observation, read_map(observation).frontiers)


def frontier_in(game: Game, traffic: Traffic | None = None) -> Policy:
    return bind_map_size(functools.partial(_frontier, traffic=traffic or Traffic.of(game)), game)


frontier = for_one_rover(frontier_in, _frontier)
"""Takes the shortest known path to the nearest free cell beside an unexplored one."""


@jax.jit(static_argnames=("sensor", "traffic"))
def _utility(
    key: jax.Array,
    observation: jax.Array,
    sensor: Any = None,
    size: Any = None,
    traffic: Traffic = ALONE,
) -> jax.Array:
    """Unexplored cells are taken to be free. Without a `sensor`, the tier's is assumed."""
    known = read_map(observation)
    tier = tasks.CONFIGS[tasks.nearest_tier(known.shape)]
    sensor = sensor or (tier.game().sensor if observation.shape == tier.grid_size else None)
    model = sight.model_of(sensor, tier.lidar_range)
    # A gain that never comes would hold the rover for ever. At a frontier one is certain.
    certain = (model == sensor) & (traffic.heading(observation) < 0)
    wanted = bitmap.unpack(jnp.where(certain, known.free, known.frontiers), known.shape[1])
    gains = sight.count_in_sight(model, known.obstacles, known.unexplored, known.shape)
    best = most_per_move(gains * wanted, traffic.roads(observation))
    return traffic.drive(key, observation, bitmap.single(best, known.shape))


def utility_in(game: Game, traffic: Traffic | None = None) -> Policy:
    planner = functools.partial(_utility, sensor=game.sensor, traffic=traffic or Traffic.of(game))
    borrows_reach = not game.sensor.local  # From the nearest tier.
    return bind_map_size(planner, game, tasks.NEAREST_UP_TO.values() if borrows_reach else ())


utility = for_one_rover(utility_in, _utility)
"""Heads for the cell whose scan would reveal the most for each move that it takes to get there."""
