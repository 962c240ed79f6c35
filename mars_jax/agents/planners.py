"""Agents that need no training. They read the observation, of any type, and nothing else."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax import tasks
from mars_jax.agents import _gains
from mars_jax.agents._driving import ALONE, Traffic
from mars_jax.agents._fitting import for_one_rover
from mars_jax.agents._known import KnownMap, read_map
from mars_jax.agents._paths import most_per_move, step_towards
from mars_jax.core import bitmap
from mars_jax.core.policy import Policy
from mars_jax.core.rules import Game
from mars_jax.core.state import Action

__all__ = ["KnownMap", "frontier", "random", "read_map", "step_towards", "utility"]


@jax.jit
def random(key: jax.Array, observation: jax.Array) -> jax.Array:
    """Any of the four moves, crashes included."""
    return jax.random.randint(key, (), 0, len(Action), jnp.int32)


@jax.jit(static_argnames="traffic")
def _frontier(
    key: jax.Array, observation: jax.Array, size: Any = None, traffic: Traffic = ALONE
) -> jax.Array:
    """Take the shortest known path to the nearest free cell beside an unexplored one."""
    return traffic.drive(key, observation, read_map(observation).frontiers)


def _frontier_for(game: Game) -> Policy:
    return functools.partial(_frontier, traffic=Traffic.of(game))


frontier = for_one_rover(_frontier_for, _frontier)


@jax.jit(static_argnames=("sensor", "traffic"))
def _utility(
    key: jax.Array,
    observation: jax.Array,
    sensor: Any = None,
    size: Any = None,
    traffic: Traffic = ALONE,
) -> jax.Array:
    """Head for the cell whose scan would reveal the most per move of path, replanning each move.

    Unexplored cells are taken to be free. Without a `sensor`, a grid of a tier's size is taken
    to come from that tier's.
    """
    known = read_map(observation)
    tier = tasks.Task(tasks.nearest_tier(known.shape), 0).config
    sensor = sensor or (tier.game().sensor if observation.shape == tier.grid_size else None)
    model = _gains.model_of(sensor, tier.lidar_range)
    # A gain that never comes would hold the rover for ever. At a frontier one is certain.
    certain = (model == sensor) & (traffic.heading(observation) < 0)
    wanted = bitmap.unpack(jnp.where(certain, known.free, known.frontiers), known.shape[1])
    gains = _gains.count_in_sight(model, known.obstacles, known.unexplored, known.shape)
    best = most_per_move(gains * wanted, traffic.roads(observation))
    return traffic.drive(key, observation, bitmap.single(best, known.shape))


def _utility_for(game: Game) -> Policy:
    return functools.partial(_utility, sensor=game.sensor, traffic=Traffic.of(game))


utility = for_one_rover(_utility_for, _utility)
