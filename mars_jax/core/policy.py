"""The forms that a policy can take."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from flax import struct

from mars_jax.core.rules import Game

Policy = Callable[[jax.Array, jax.Array], jax.Array]
"""(key, observation) -> action, for one episode."""


@struct.dataclass
class Recurrent:
    """A policy with memory.

    Attributes:
        step: (key, observation, memory) -> (action, memory), for one episode.
        memory: the pytree that each episode starts with.
    """

    step: Callable[[jax.Array, jax.Array, Any], tuple[jax.Array, Any]]
    memory: Any


@dataclasses.dataclass(frozen=True)
class Tailored:
    """A policy that `evaluate` builds for the game at hand. Called directly, it is `default`."""

    build: Callable[[Game], Policy | Recurrent]
    default: Callable[..., jax.Array] | None = None

    def __call__(self, key: jax.Array, observation: jax.Array, **options: Any) -> jax.Array:
        if self.default is None:
            raise ValueError("this policy must know the game: use its build(env.game)")
        return self.default(key, observation, **options)
