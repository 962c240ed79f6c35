"""What PPO trains: the policy's network, and perhaps a critic that is given the true state."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from mars_jax.agents.networks.actor_critic import Features
from mars_jax.agents.networks.reader import Reader

_CRITIC = "true_critic"


class Inputs(NamedTuple):
    """The inputs of the model for a batch. What is not in use is None.

    Attributes:
        seen: all that the policy gets.
        truth: float32[..., n], from the game's state, for the critic alone.
    """

    seen: Features
    truth: Any = None


class TrueCritic(nn.Module):
    """A network that corrects the policy's own estimate of the value, given the true state."""

    @nn.compact
    def __call__(self, truth: jax.Array, estimate: jax.Array) -> jax.Array:
        x = jnp.concatenate([truth, estimate[..., None]], -1)
        for _ in range(2):
            x = nn.relu(nn.Dense(64)(x))
        return nn.Dense(1, kernel_init=nn.initializers.zeros)(x)[..., 0]


@dataclasses.dataclass(frozen=True)
class Model:
    """The network that PPO trains. Its weights have one more entry if there is a true critic."""

    reader: Reader

    def init(self, key: jax.Array, inputs: Inputs, given: Any = None) -> Any:
        """Draw random weights, but for any `given` to the network."""
        # One seed at a time: on a CPU, the batched QR of orthogonal initializers can deadlock.
        draw = jax.custom_batching.sequential_vmap(self.reader.init)
        weights = draw(key, inputs.seen) if given is None else of_policy(given)
        if inputs.truth is None:
            return weights
        critic = TrueCritic().init(jax.random.fold_in(key, 1), inputs.truth, inputs.truth[..., 0])
        return weights | {_CRITIC: critic}

    def trainable(self, weights: Any) -> Any:
        critic = {_CRITIC: weights[_CRITIC]} if _CRITIC in weights else {}
        return self.reader.trainable(of_policy(weights)) | critic

    def apply(self, weights: Any, inputs: Inputs, memory: Any) -> tuple[jax.Array, jax.Array, Any]:
        """Return the logits, the values and the memory for a batch."""
        logits, values, memory = self.reader.apply(of_policy(weights), inputs.seen, memory)
        if inputs.truth is not None:
            values += TrueCritic().apply(weights[_CRITIC], inputs.truth, values)
        return logits, values, memory


def of_policy(weights: Any) -> Any:
    """Leave out the weights of a true critic, which no policy needs."""
    return {name: part for name, part in weights.items() if name != _CRITIC}
