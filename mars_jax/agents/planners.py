"""Agents that need no training. They read the observation, of any type, and nothing else."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax import tasks
from mars_jax.agents import _gains
from mars_jax.agents._known import KnownMap, read_map
from mars_jax.agents._paths import most_per_move, step_towards
from mars_jax.core import bitmap, lidar, observations
from mars_jax.core.observations import Cell
from mars_jax.core.policy import Policy, Tailored
from mars_jax.core.rules import Game
from mars_jax.core.sensor import as_sensor
from mars_jax.core.state import Action

__all__ = ["KnownMap", "frontier", "random", "read_map", "step_towards", "utility"]


def random(key: jax.Array, observation: jax.Array) -> jax.Array:
    """Any of the four moves, crashes included."""
    return jax.random.randint(key, (), 0, len(Action), jnp.int32)


@jax.jit
def _frontier(key: jax.Array, observation: jax.Array, size: Any = None) -> jax.Array:
    """Take the shortest known path to the nearest free cell beside an unexplored one."""
    known = read_map(observation)
    return step_towards(bitmap.grow(known.unexplored), known)


def _frontier_for(game: Game) -> Policy:
    return _frontier


frontier = Tailored(_frontier_for, _frontier, takes_size=True)


@jax.jit(static_argnames="sensor")
def _utility(
    key: jax.Array, observation: jax.Array, sensor: Any = None, size: Any = None
) -> jax.Array:
    """Head for the cell whose scan would reveal the most per move of path, replanning each move.

    Unexplored cells are taken to be free. Without a `sensor`, a grid of a tier's size is taken
    to come from that tier's.
    """
    known = read_map(observation)
    tier = tasks.Task(tasks.nearest_tier(known.shape), 0).config
    sensor = sensor or (tier.game().sensor if observation.shape == tier.grid_size else None)
    modelled = isinstance(sensor, lidar.Lidar) and sensor.rays <= lidar.RAYS_PER_WORD
    reach = as_sensor(sensor).reach_or(tier.lidar_range) if sensor else tier.lidar_range
    model = sensor if modelled else lidar.Lidar(reach, lidar.RAYS_PER_WORD)
    # A gain that never comes would hold the rover for ever. At a frontier one is certain.
    wanted = known.free if modelled else known.free & bitmap.grow(known.unexplored)
    cells = observations.decode(observation)
    gains = _gains.count_in_sight(model, cells == Cell.OBSTACLE, cells == Cell.UNEXPLORED)
    best = most_per_move(gains * bitmap.unpack(wanted, known.shape[1]), known)
    return step_towards(bitmap.single(best, known.shape), known)


@functools.lru_cache(maxsize=32)
def _utility_for(game: Game) -> Policy:
    return functools.partial(_utility, sensor=game.sensor)


utility = Tailored(_utility_for, _utility, takes_size=True)
