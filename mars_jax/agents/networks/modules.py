"""Networks that read the observation itself: the two that ship, and the form of a user's own.

Like all else, a module is written for one episode:

    plain:      module(obs) -> (float[actions] logits, float[] value)
    recurrent:  module(obs, memory) -> (logits, value, memory), and module.initial_memory()
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mars_jax.agents.networks.actor_critic import flat_features
from mars_jax.core.state import Action
from mars_jax.host import pytree


class ConvNetwork(nn.Module):
    """Three convolutions, the later two with a stride, and a dense layer."""

    channels: tuple[int, ...] = (16, 32, 32)
    width: int = 128
    actions: int = dataclasses.field(default=len(Action), kw_only=True)

    @nn.compact
    def __call__(self, observation: jax.Array) -> tuple[jax.Array, jax.Array]:
        if not pytree.is_array(observation):
            raise ValueError("convolutions need a map, not an observation of several arrays")
        x = _channels(observation)
        if x.ndim != 3:
            raise ValueError(f"convolutions need a map, not an observation of shape {x.shape}")
        for depth, channels in enumerate(self.channels):
            x = nn.relu(nn.Conv(channels, (3, 3), strides=1 + (depth > 0))(x))
        return _heads(nn.relu(nn.LayerNorm()(nn.Dense(self.width)(x.reshape(-1)))), self.actions)


class GRUNetwork(nn.Module):
    """A dense layer and a GRU."""

    width: int = 128
    actions: int = dataclasses.field(default=len(Action), kw_only=True)

    @nn.compact
    def __call__(self, observation: jax.Array, memory: jax.Array) -> tuple[jax.Array, ...]:
        inputs = _flat(observation)
        x = nn.relu(nn.LayerNorm()(nn.Dense(self.width)(inputs)))
        memory, recalled = nn.GRUCell(self.width)(memory, x)
        return *_heads(jnp.concatenate([x, recalled]), self.actions), memory

    @nn.nowrap
    def initial_memory(self) -> jax.Array:
        return jnp.zeros(self.width, jnp.float32)


NETWORKS = {"conv": ConvNetwork, "gru": GRUNetwork}
"""What `train --network` takes by name."""


def _flat(observation: Any) -> jax.Array:
    if pytree.is_array(observation):
        return _channels(observation).reshape(-1)
    return flat_features(observation).vector


def _channels(observation: jax.Array) -> jax.Array:
    """Turn an observation into channels, in which kinds of cell are one-hot.

    A forager's objects past the third share the last channel.
    """
    if observation.dtype == jnp.uint8 and observation.ndim == 3:  # An image.
        return jnp.float32(observation) / 255
    if jnp.issubdtype(observation.dtype, jnp.integer):
        return jax.nn.one_hot(jnp.minimum(observation, 7), 8, dtype=jnp.float32)
    return observation


def _heads(x: jax.Array, actions: int) -> tuple[jax.Array, jax.Array]:
    zeros = nn.initializers.zeros
    return nn.Dense(actions, kernel_init=zeros)(x), nn.Dense(1, kernel_init=zeros)(x)[0]
