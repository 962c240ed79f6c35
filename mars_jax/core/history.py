"""What an agent can remember of its own past: its last action, and its recent rewards."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.contract import BaseGame
from mars_jax.core.spaces import arrays_of
from mars_jax.host import pytree

DECAYS = (0.0, 0.9, 0.99, 0.999)
"""The decays of the traces, which are moving averages of the reward.

The first is the last reward itself.
"""


class History(NamedTuple):
    """An agent's last int32[*action_shape] `action`, at first -1, and float32[decays] `traces`."""

    action: jax.Array
    traces: jax.Array

    @classmethod
    def blank(cls, game: BaseGame) -> "History":
        return cls(jnp.full(game.action_shape, -1, jnp.int32), jnp.zeros(len(DECAYS), jnp.float32))

    def after(self, action: Any, reward: jax.Array) -> "History":
        decays = np.array(DECAYS, np.float32)
        return History(jnp.int32(action), decays * self.traces + (1 - decays) * jnp.float32(reward))

    def forgotten_if(self, ended: jax.Array, game: BaseGame) -> "History":
        return pytree.select(ended, History.blank(game), self)

    def added_to(self, observation: Any, game: BaseGame) -> jax.Array:
        """The observation flat, the action one-hot, and the traces (float32[*action_shape, n])."""
        agents = game.action_shape
        parts = (
            *(jnp.float32(part).reshape(*agents, -1) for part in arrays_of(observation)),
            jax.nn.one_hot(self.action, game.num_actions, dtype=jnp.float32),
            jnp.broadcast_to(self.traces, (*agents, len(DECAYS))),
        )
        return jnp.concatenate(parts, -1)
