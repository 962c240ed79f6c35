"""A small policy network with a rover-centred view at three scales, for maps of any size."""

import dataclasses
import math
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from mars_jax.agents.planners import KnownMap, read_map
from mars_jax.core import bitmap
from mars_jax.core.state import Action

SCALES = ((11, 1), (9, 3), (9, 9))
"""Blocks across each view, and cells across each of its blocks."""

_FORBIDDEN = -1e9


@struct.dataclass
class Features:
    """What the network reads: a float32[n] `vector`, and bool[4] moves not known to crash."""

    vector: jax.Array
    safe: jax.Array


def flat_features(observation: jax.Array) -> Features:
    """The observation as it is, for envs that are not about exploring. No move is masked."""
    return Features(observation.reshape(-1).astype(jnp.float32), jnp.ones(len(Action), bool))


def map_features(observation: jax.Array) -> Features:
    """The shares of unexplored and of free cells in blocks round the rover, and the coverage."""
    known = read_map(observation)
    views = [_view(known, blocks, block).reshape(-1) for blocks, block in SCALES]
    unexplored = bitmap.count(known.unexplored).astype(jnp.float32) / math.prod(known.shape)
    vector = jnp.concatenate([*views, 4 * jnp.stack([unexplored, jnp.sqrt(unexplored)])])
    return Features(vector, _safe_moves(known))


def _safe_moves(known: KnownMap) -> jax.Array:
    return known.beside_rover(known.free | known.unexplored)


def _view(known: KnownMap, blocks: int, block: int) -> jax.Array:
    """float32[2, blocks, blocks]. The square root keeps a few stray cells in sight."""
    side = blocks * block
    windows = [
        bitmap.crop(cells, known.position - side // 2, (side, side))
        for cells in (known.unexplored, known.free)
    ]
    counts = jnp.stack([bitmap.count_blocks(window, block) for window in windows])
    return jnp.sqrt(counts.astype(jnp.float32)) / block


VIEWS = {"map": map_features, "flat": flat_features}


class ActorCritic(nn.Module):
    """Features -> (float32[..., 4] logits, float32[...] value)."""

    hidden: tuple[int, ...]
    mask: bool
    view: str

    @nn.compact
    def __call__(self, features: Features) -> tuple[jax.Array, jax.Array]:
        x = features.vector
        for width in self.hidden:
            x = nn.relu(nn.LayerNorm()(nn.Dense(width)(x)))
        logits = nn.Dense(len(Action), kernel_init=nn.initializers.zeros)(x)
        if self.mask:
            logits = jnp.where(features.safe, logits, _FORBIDDEN)
        return logits, nn.Dense(1, kernel_init=nn.initializers.zeros)(x)[..., 0]

    @nn.nowrap
    def evaluate(self, weights: dict, features: Features) -> tuple[jax.Array, jax.Array]:
        return cast(tuple[jax.Array, jax.Array], self.apply(weights, features))


def input_size(weights: dict) -> int:
    return len(weights["params"]["Dense_0"]["kernel"])


@struct.dataclass
class NetworkPolicy:
    """A policy that samples from a network. As a pytree, new weights recompile nothing."""

    weights: dict
    network: ActorCritic = struct.field(pytree_node=False)

    def __call__(self, key: jax.Array, observation: jax.Array) -> jax.Array:
        features = VIEWS[self.network.view](observation)
        if type(self.network) is ActorCritic and len(features.vector) != input_size(self.weights):
            raise ValueError(
                f"this policy was not trained on observations of shape {observation.shape}"
            )
        logits, _ = self.network.evaluate(self.weights, features)
        return jax.random.categorical(key, logits).astype(jnp.int32)


@dataclasses.dataclass(frozen=True)
class _FeatureReader:
    """`ActorCritic` as the trainer uses it."""

    network: ActorCritic
    memory: None = None

    def read(self, observation: jax.Array) -> Features:
        return VIEWS[self.network.view](observation)

    def init(self, key: jax.Array, features: Features) -> Any:
        return self.network.init(key, features)

    def apply(self, weights: Any, features: Features, memory: None) -> tuple:
        return *self.network.evaluate(weights, features), None

    def policy(self, weights: Any) -> NetworkPolicy:
        return NetworkPolicy(weights, self.network)
