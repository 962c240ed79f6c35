"""Any network as the trainer uses it: an observation -> `Features` -> logits and a value."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from mars_jax._host import checks
from mars_jax.agents._encoder import Encoder
from mars_jax.agents.modules import NETWORKS
from mars_jax.agents.network import FORBIDDEN, ActorCritic, Features, NetworkPolicy, full_precision
from mars_jax.core.policy import Recurrent


@dataclasses.dataclass(frozen=True)
class Reader:
    """`ActorCritic`, which takes a batch of `Features`, or a user's module, for one vector."""

    module: Any
    read: Callable[[Any], Features]

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module) and not _is_nnx(self.module):
            raise ValueError(f"network must be a flax module, not {checks.brief(self.module)}")
        if type(self.module) in NETWORKS.values() and isinstance(self.read, Encoder):
            vars(self)["module"] = self.module.clone(actions=self.read.actions)

    def __hash__(self) -> int:  # A module with a list among its fields has no hash.
        return hash((type(self.module), self.read))

    @property
    def memory(self) -> Any:
        """What an episode starts with; None if the module is not recurrent."""
        return self.module.initial_memory() if hasattr(self.module, "initial_memory") else None

    def memories(self, count: int) -> Any:
        return jax.vmap(lambda: self.memory, axis_size=count)()

    def init(self, key: jax.Array, features: Features) -> Any:
        if isinstance(self.module, ActorCritic):
            return self.module.init(key, features)
        if _is_nnx(self.module):
            from flax import nnx

            return nnx.to_pure_dict(nnx.state(self.module, nnx.Param))
        memory = [] if self.memory is None else [self.memory]
        return self.module.init(key, jax.tree.map(lambda x: x[0], features.vector), *memory)

    def trainable(self, weights: Any) -> Any:
        """A linen module's other variables, such as BatchNorm's statistics, stay as they are."""
        return weights if _is_nnx(self.module) else {"params": weights["params"]}

    def apply(self, weights: Any, features: Features, memory: Any) -> tuple:
        """For a batch: -> (logits, values, memory)."""
        if isinstance(self.module, ActorCritic):
            return *self.module.evaluate(weights, features), None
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
        if shapes not in ([features.safe.shape, ()], [features.safe.shape, (1,)]) or len(
            outputs
        ) != 1 + len(inputs):
            raise ValueError(
                "the network gets one observation, with no batch axis, and must return "
                f"(logits[{len(features.safe)}], value{', memory' * (memory is not None)}), "
                f"not {checks.brief(jax.tree.map(jnp.shape, outputs))}"
            )
        logits = jnp.where(features.safe, outputs[0].astype(jnp.float32), FORBIDDEN)
        value = outputs[1].astype(jnp.float32).reshape(())
        return logits, value, None if memory is None else outputs[2]

    def policy(self, weights: Any, agents: int = 0) -> Any:
        if isinstance(self.module, ActorCritic):
            usual = self.read == Encoder(self.module.view)
            return NetworkPolicy(weights, self.module, None if usual else self.read)
        policy = _ModulePolicy(weights, self)
        if self.memory is None:
            return policy
        return Recurrent(policy, self.memories(agents) if agents else self.memory)


@struct.dataclass
class _ModulePolicy:
    weights: Any
    reader: Reader = struct.field(pytree_node=False)

    @jax.jit
    def __call__(self, key: jax.Array, observation: Any, memory: Any = None) -> Any:
        features = self.reader.read(observation)
        apply = self.reader.apply if features.safe.ndim > 1 else self.reader.apply_one
        with full_precision():
            logits, _, after = apply(self.weights, features, memory)
        action = jax.random.categorical(key, logits).astype(jnp.int32)
        return action if memory is None else (action, after)


def _is_nnx(module: Any) -> bool:
    return any(base.__module__.startswith("flax.nnx") for base in type(module).__mro__)
