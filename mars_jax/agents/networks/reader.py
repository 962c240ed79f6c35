"""One way to call any network: ours or a user's, linen or NNX, with or without memory."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from mars_jax.agents.networks.actor_critic import FORBIDDEN, ActorCritic, Features
from mars_jax.agents.networks.encoders import Encoder
from mars_jax.agents.networks.modules import NETWORKS
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Adaptive, Policy, Reads
from mars_jax.host import checks, pytree
from mars_jax.mapping.graph import as_graph, without_map_leaves


@dataclasses.dataclass(frozen=True)
class Reader:
    """A network, and what it reads.

    Attributes:
        module: `ActorCritic`, which takes a batch of `Features`, or a module for one observation.
        read: an observation -> `Features`.
        observation: the `layout_of` the observations that it was made for.
        history: those are the observations of `wrappers.ActionAndReward`.
    """

    module: Any
    read: Callable[..., Features]
    observation: str = "null"
    history: bool = False

    @classmethod
    def of(cls, module: Any, read: Callable[..., Features], *rest: Any) -> "Reader":
        if not isinstance(module, nn.Module) and not is_nnx(module):
            raise ValueError(f"network must be a flax module, not {checks.brief(module)}")
        if type(module) in NETWORKS.values() and isinstance(read, Encoder):
            module = module.clone(actions=read.actions)
        return cls(module, read, *rest)

    def __hash__(self) -> int:  # A module with a list among its fields has no hash.
        return hash((type(self.module), self.read))

    @property
    def memory(self) -> Any:
        """What an episode starts with; None if the module is not recurrent."""
        return self.module.initial_memory() if hasattr(self.module, "initial_memory") else None

    def memories(self, count: int) -> Any:
        return jax.vmap(lambda: self.memory, axis_size=count)()

    def init(self, key: jax.Array, features: Any) -> Any:
        if isinstance(self.module, ActorCritic):
            return self.module.init(key, features)
        if is_nnx(self.module):
            from flax import nnx

            return nnx.to_pure_dict(nnx.state(self.module, nnx.Param))
        memory = [] if self.memory is None else [self.memory]
        seen = without_map_leaves(pytree.take(features.vector, 0))
        return self.module.init(key, seen, *memory)

    def trainable(self, weights: Any) -> Any:
        """A linen module's other variables, such as BatchNorm's statistics, stay as they are."""
        return weights if is_nnx(self.module) else {"params": weights["params"]}

    def apply(self, weights: Any, features: Features, memory: Any) -> tuple:
        """Return the logits, the values and the memory for a batch."""
        if isinstance(self.module, ActorCritic):
            return *self.module.evaluate(weights, features), None
        return jax.vmap(self.apply_one, (None, 0, 0))(weights, features, memory)

    def apply_one(self, weights: Any, features: Features, memory: Any) -> tuple:
        seen = without_map_leaves(features.vector)
        inputs = (seen,) if memory is None else (seen, memory)
        if is_nnx(self.module):
            from flax import nnx

            graph, trained, *rest = nnx.split(self.module, nnx.Param, ...)
            nnx.replace_by_pure_dict(trained := jax.tree.map(lambda x: x, trained), weights)
            outputs = nnx.merge(graph, trained, *rest, copy=True)(*inputs)
        else:
            outputs = self.module.apply(weights, *inputs)
        shapes = [jnp.shape(x) for x in outputs[:2]] if isinstance(outputs, tuple | list) else []
        allowed = [features.safe.shape, ()], [features.safe.shape, (1,)]
        if shapes not in allowed or len(outputs) != 1 + len(inputs):
            raise ValueError(
                "the network gets one observation, with no batch axis, and must return "
                f"(logits[{len(features.safe)}], value{', memory' * (memory is not None)}), "
                f"not {checks.brief(jax.tree.map(jnp.shape, outputs))}"
            )
        logits = jnp.where(features.safe, outputs[0].astype(jnp.float32), FORBIDDEN)
        value = outputs[1].astype(jnp.float32).reshape(())
        return logits, value, None if memory is None else outputs[2]

    def forget(self, ended: jax.Array, memory: Any) -> Any:
        """A batch of memories, with a first one wherever an episode has ended."""
        return jax.vmap(pytree.select, (0, None, 0))(ended, self.memory, memory)

    @property
    def encoder(self) -> Encoder:
        """The plain one stands in for a user's own function."""
        return self.read if isinstance(self.read, Encoder) else Encoder("raw")

    def fitted(self, game: BaseGame | None) -> "Reader":
        if not isinstance(self.read, Encoder):
            return self
        return dataclasses.replace(self, read=self.read.fitted(game))

    def policy(self, weights: Any) -> Policy:
        agents = self.encoder.agents
        return Policy(
            step=NetworkStep(weights, self.fitted(None)),
            memory=self.memories(agents) if agents else self.memory,
            reads=Reads.HISTORY if self.history else Reads.OBSERVATION,
            drives_team=bool(agents),
        )


@struct.dataclass
class NetworkStep(Adaptive):
    """A policy's step that asks a network. As a pytree, new weights recompile nothing."""

    weights: Any
    reader: Reader = struct.field(pytree_node=False)

    def fitted(self, game: BaseGame) -> "NetworkStep":
        return NetworkStep(self.weights, self.reader.fitted(game))

    @jax.jit
    def __call__(self, key: jax.Array, observation: Any, memory: Any, **options: Any) -> tuple:
        reader = self.reader
        observation = as_graph(observation)
        features = reader.read(observation, **options)
        is_default = type(reader.module) is ActorCritic
        if is_default and features.vector.shape[-1] != _input_width(self.weights):
            hint = "; it reads those of wrappers.ActionAndReward" if reader.history else ""
            shape = jax.tree.map(jnp.shape, observation)
            raise ValueError(f"this policy was not trained on observations of shape {shape}{hint}")
        takes_batch = features.safe.ndim > 1 or isinstance(reader.module, ActorCritic)
        with jax.default_matmul_precision("highest"):  # An accelerator would round otherwise.
            apply = reader.apply if takes_batch else reader.apply_one
            logits, _, memory = apply(self.weights, features, memory)
        return reader.encoder.choose(key, logits, observation), memory


def _input_width(weights: Any) -> int:
    return len(weights["params"]["Dense_0"]["kernel"])


def layout_of(observation: Any) -> str:
    """An array's type and shape, as JSON. Any other pytree has none, since its class is code."""
    if not isinstance(observation, jax.ShapeDtypeStruct):
        return "null"
    return json.dumps(f"{observation.dtype} {list(observation.shape)}")


def zeros_like_layout(layout: Any) -> Any:
    def zeros(text: str) -> jax.Array:
        dtype, shape = text.split(" ", 1)
        return jnp.zeros(json.loads(shape), dtype)

    return jax.tree.map(zeros, layout)


def is_nnx(module: Any) -> bool:
    return any(base.__module__.startswith("flax.nnx") for base in type(module).__mro__)
