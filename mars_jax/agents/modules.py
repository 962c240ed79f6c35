"""Networks that read the observation itself: the two that ship, and the form of a user's own.

Like all else, a module is written for one episode:

    plain:      module(obs) -> (float[4] logits, float[] value)
    recurrent:  module(obs, memory) -> (logits, value, memory), and module.initial_memory()
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from mars_jax._host import checks
from mars_jax.agents.network import _FORBIDDEN, Features, _safe_moves
from mars_jax.agents.planners import read_map
from mars_jax.core.policy import Recurrent
from mars_jax.core.state import Action


class ConvNetwork(nn.Module):
    """Three convolutions, the later two with a stride, and a dense layer."""

    channels: tuple[int, ...] = (16, 32, 32)
    width: int = 128

    @nn.compact
    def __call__(self, observation: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = _channels(observation)
        if x.ndim != 3:
            raise ValueError(f"convolutions need a map, not an observation of shape {x.shape}")
        for depth, channels in enumerate(self.channels):
            x = nn.relu(nn.Conv(channels, (3, 3), strides=1 + (depth > 0))(x))
        return _heads(nn.relu(nn.LayerNorm()(nn.Dense(self.width)(x.reshape(-1)))))


class GRUNetwork(nn.Module):
    """A dense layer and a GRU."""

    width: int = 128

    @nn.compact
    def __call__(self, observation: jax.Array, memory: jax.Array) -> tuple[jax.Array, ...]:
        x = nn.relu(nn.LayerNorm()(nn.Dense(self.width)(_channels(observation).reshape(-1))))
        memory, recalled = nn.GRUCell(self.width)(memory, x)
        return *_heads(jnp.concatenate([x, recalled])), memory

    @nn.nowrap
    def initial_memory(self) -> jax.Array:
        return jnp.zeros(self.width, jnp.float32)


NETWORKS = {"conv": ConvNetwork, "gru": GRUNetwork}
"""What `train --network` takes by name."""


def _channels(observation: jax.Array) -> jax.Array:
    """Kinds of cell become one-hot. A forager's objects past the third share the last channel."""
    if jnp.issubdtype(observation.dtype, jnp.integer):
        return jax.nn.one_hot(jnp.minimum(observation, 7), 8, dtype=jnp.float32)
    return observation


def _heads(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    zeros = nn.initializers.zeros
    return nn.Dense(len(Action), kernel_init=zeros)(x), nn.Dense(1, kernel_init=zeros)(x)[0]


@dataclasses.dataclass(frozen=True)
class _Reader:
    """A linen or NNX module as the trainer uses it. Its `Features` hold the observation."""

    module: Any
    mask: bool

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module) and not _is_nnx(self.module):
            raise ValueError(f"network must be a flax module, not {checks.brief(self.module)}")

    def __hash__(self) -> int:  # A module with a list among its fields has no hash.
        return hash((type(self.module), self.mask))

    @property
    def memory(self) -> Any:
        """What an episode starts with; None if the module is not recurrent."""
        return self.module.initial_memory() if hasattr(self.module, "initial_memory") else None

    def read(self, observation: Any) -> Features:
        safe = _safe_moves(read_map(observation)) if self.mask else jnp.ones(len(Action), bool)
        return Features(observation, safe)

    def init(self, key: jax.Array, features: Features) -> Any:
        if _is_nnx(self.module):
            from flax import nnx

            return nnx.to_pure_dict(nnx.state(self.module, nnx.Param))
        memory = [] if self.memory is None else [self.memory]
        return self.module.init(key, jax.tree.map(lambda x: x[0], features.vector), *memory)

    def apply(self, weights: Any, features: Features, memory: Any) -> tuple:
        """For a batch: -> (logits, values, memory)."""
        return jax.vmap(self.apply_one, (None, 0, 0))(weights, features, memory)

    def apply_one(self, weights: Any, features: Features, memory: Any) -> tuple:
        inputs = (features.vector,) if memory is None else (features.vector, memory)
        if _is_nnx(self.module):
            from flax import nnx

            graph, trained, *rest = nnx.split(self.module, nnx.Param, ...)
            nnx.replace_by_pure_dict(trained := jax.tree.map(lambda x: x, trained), weights)
            outputs = nnx.merge(graph, trained, *rest, copy=True)(*inputs)
        else:
            outputs = self.module.apply(weights, *inputs)
        shapes = [jnp.shape(x) for x in outputs[:2]] if isinstance(outputs, tuple | list) else []
        if shapes not in ([(4,), ()], [(4,), (1,)]) or len(outputs) != 1 + len(inputs):
            raise ValueError(
                "the network gets one observation, with no batch axis, and must return "
                f"(logits[4], value{', memory' * (memory is not None)}), "
                f"not {checks.brief(jax.tree.map(jnp.shape, outputs))}"
            )
        logits = jnp.where(features.safe, outputs[0].astype(jnp.float32), _FORBIDDEN)
        value = outputs[1].astype(jnp.float32).reshape(())
        return logits, value, None if memory is None else outputs[2]

    def policy(self, weights: Any) -> Any:
        policy = _ModulePolicy(weights, self)
        return policy if self.memory is None else Recurrent(policy, self.memory)


@struct.dataclass
class _ModulePolicy:
    weights: Any
    reader: _Reader = struct.field(pytree_node=False)

    def __call__(self, key: jax.Array, observation: Any, memory: Any = None) -> Any:
        logits, _, after = self.reader.apply_one(
            self.weights, self.reader.read(observation), memory
        )
        action = jax.random.categorical(key, logits).astype(jnp.int32)
        return action if memory is None else (action, after)


def _is_nnx(module: Any) -> bool:
    return any(base.__module__.startswith("flax.nnx") for base in type(module).__mro__)
