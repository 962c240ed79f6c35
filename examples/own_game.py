"""A game of your own: drive to the far corner, and drill wherever it pays."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct

import mars_jax
from mars_jax.core.contract import BaseGame
from mars_jax.core.rules import decode_action, report
from mars_jax.core.state import GameState, Outcome
from mars_jax.core.terrain import Rectangles
from mars_jax.variants.config import Config


@struct.dataclass
class DrillState(GameState):
    position: jax.Array
    cores: jax.Array
    time: jax.Array
    outcome: jax.Array


@dataclasses.dataclass(frozen=True)
class Drilling(BaseGame):
    shape: tuple[int, int] = (5, 5)
    terrain = Rectangles(0, (1, 1))
    num_actions = 5  # The four directions, and the drill.
    measures = ("return", "cores")

    def begin(self, obstacles, position, key=None):
        return DrillState(position, jnp.int32(0), jnp.int32(0), jnp.int32(Outcome.RUNNING))

    def move(self, state, action, params, key=None):
        direction, valid = decode_action(action, self.num_actions)
        position = jnp.clip(state.position + direction, 0, self.shape[0] - 1)
        struck = (action == 4) & (jax.random.randint(key, (), 0, 8) < position.sum())
        over = state.time + 1 >= params.max_steps_in_episode
        outcome = jnp.int32(jnp.where(over, Outcome.MAX_STEPS, Outcome.RUNNING))
        state = DrillState(position, state.cores + struck, state.time + 1, outcome)
        return state, jnp.float32(struck), report(state, 0, valid) | {"cores": state.cores}

    def observe(self, state):
        return state.position / jnp.float32(self.shape[0] - 1)

    def observation_space(self):
        return 1, (2,), jnp.float32


class DrillConfig(Config):
    def game(self):
        return Drilling()


mars_jax.registry.register("Drilling-v0", DrillConfig())
print(mars_jax.evaluate(lambda key, obs: jax.random.randint(key, (), 0, 5), env_id="Drilling-v0"))
