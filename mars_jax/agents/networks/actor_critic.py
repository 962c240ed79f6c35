"""A small policy network with a rover-centred view at three scales, for maps of any size."""

from collections.abc import Sequence
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from mars_jax.core.spaces import arrays_of
from mars_jax.core.state import Action
from mars_jax.kernels.bitmap.block_counts import count_around
from mars_jax.mapping.known_map import KnownMap

SCALES = ((11, 1), (9, 3), (9, 9))
"""Blocks across each view, and cells across each of its blocks."""

FORBIDDEN = -1e9


@struct.dataclass
class Features:
    """What the network reads: a float32[n] `vector`, and bool[4] moves not known to crash."""

    vector: jax.Array
    safe: jax.Array


def flat_features(observation: Any) -> Features:
    """The observation as it is, for envs that are not about exploring. No move is masked."""
    parts = [
        jnp.float32(x).ravel() / (255 if x.dtype == jnp.uint8 and x.ndim == 3 else 1)
        for x in arrays_of(observation)
    ]
    return Features(jnp.concatenate(parts), jnp.ones(len(Action), bool))


@jax.jit
def map_features(cells: jax.Array, size: jax.Array | None = None) -> Features:
    """The shares of unexplored and of free cells in blocks round the rover, and the coverage."""
    known = KnownMap.of(cells)
    views = [block_view(known, blocks, block).reshape(-1) for blocks, block in SCALES]
    unexplored = known.unexplored_share(size)
    vector = jnp.concatenate([*views, 4 * jnp.stack([unexplored, jnp.sqrt(unexplored)])])
    return Features(vector, known.safe_moves)


def block_view(known: KnownMap, blocks: int, block: int) -> jax.Array:
    """The float32[2, blocks, blocks] `block_shares` of the unexplored and of the free cells."""
    return block_shares((known.unexplored, known.free), known.position, blocks, block)


def block_shares(
    maps: Sequence[jax.Array], position: jax.Array, blocks: int, block: int
) -> jax.Array:
    """The share of each block round (x, y) that is set, as float32[maps, blocks, blocks].

    The square root keeps stray cells in sight.
    """
    counts = count_around(maps, position, blocks, block)
    return jnp.sqrt(counts.astype(jnp.float32)) / block


class ActorCritic(nn.Module):
    """The default network, which turns features into float32[..., actions] logits and a value."""

    hidden: tuple[int, ...]
    mask: bool
    view: str

    @nn.compact
    def __call__(self, features: Features) -> tuple[jax.Array, jax.Array]:
        x = features.vector
        for width in self.hidden:
            x = nn.relu(nn.LayerNorm()(nn.Dense(width)(x)))
        logits = nn.Dense(features.safe.shape[-1], kernel_init=nn.initializers.zeros)(x)
        if self.mask:
            logits = jnp.where(features.safe, logits, FORBIDDEN)
        return logits, nn.Dense(1, kernel_init=nn.initializers.zeros)(x)[..., 0]

    @nn.nowrap
    def evaluate(self, weights: dict, features: Features) -> tuple[jax.Array, jax.Array]:
        return cast(tuple[jax.Array, jax.Array], self.apply(weights, features))


class Advised(ActorCritic):
    """A default network whose features hold a planner's advice, which `residual` weighs."""

    @staticmethod
    def teacher(key: jax.Array, features: Features) -> jax.Array:
        """Be the default teacher: take the advice loosely, for one agent's features."""
        raise NotImplementedError
