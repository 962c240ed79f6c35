"""The greedy baseline."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.dispatch import shipped
from mars_jax.core.observations import Cell
from mars_jax.core.policy import Agent, Policy
from mars_jax.core.state import DIRECTIONS
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.forager.schedules import RandomFourier


def _greedy_in(game: Foraging) -> Policy:
    if any(x.random_color or isinstance(x.reward, RandomFourier) for x in game.zones.kinds):
        raise ValueError("greedy cannot know random colours or rewards; use search_oracle")
    return Policy(functools.partial(_step, game), (np.int32(0), np.int32(0)))


@jax.jit(static_argnums=0)
def _step(game: Foraging, key: jax.Array, observation: jax.Array, memory: tuple) -> tuple:
    clock, last_action = memory
    scale = game.view.scale(game.shape)
    observation = observation[::scale, ::scale]
    looks = game.view.encode(jnp.arange(game.view.kinds, dtype=jnp.uint8)[None])[0]
    looks = looks.reshape(len(looks), -1)
    without_hint = jnp.atleast_3d(observation)[..., : looks.shape[1]]
    matches = (without_hint[:, :, None] == looks).all(-1)
    rewards = jnp.pad(game.payable(game.rewards(clock))[1:], (len(Cell), 0))
    solid_cells = [cell in (Cell.OBSTACLE, Cell.OFF_MAP) for cell in Cell]
    solid = np.array(solid_cells + [kind.blocking for kind in game.zones.kinds])
    worth = jnp.dot(matches, rewards[: len(looks)], precision="highest")
    worth /= jnp.maximum(matches.sum(-1), 1)
    blocked = (matches & solid[: len(looks)]).any(-1)

    y, x = np.indices(worth.shape)
    rover_y, rover_x = jnp.unravel_index(matches[..., Cell.ROVER].argmax(), worth.shape)

    def score(direction: jax.Array) -> jax.Array:
        distance = abs(x - rover_x - direction[0]) + abs(y - rover_y - direction[1])
        penalty = jnp.where(blocked, -1e6, jnp.minimum(worth, 0))
        attraction = (jnp.maximum(worth, 0) / (1 + distance)).max()
        return attraction + jnp.where(distance == 0, penalty, 0).sum()

    scores = jax.vmap(score)(jnp.asarray(DIRECTIONS))
    # Noise breaks ties, and at times frees the rover from behind a wall.
    onward = np.arange(4) == last_action
    back = np.arange(4) == last_action ^ 1
    wander = jax.random.gumbel(key, (4,)) + 2 * onward - 2 * back
    strength = 1e-6 + 0.05 * jnp.maximum(scores.max(), 0)
    action = (scores + wander * strength).argmax().astype(jnp.int32)
    return action, (clock + 1, action)


by_sight = Agent(_greedy_in)

greedy = shipped("greedy")
"""Heads for the object in view that pays most for its distance, and avoids those that cost.

Otherwise it tends to drive straight on. It knows the schedules, but not the clock's random shift,
and it averages the kinds that look alike.
"""
