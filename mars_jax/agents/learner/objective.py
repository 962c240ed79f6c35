"""PPO's advantages and loss."""

import math
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import lax

Metrics = dict[str, jax.Array]


class Sample(NamedTuple):
    """Steps of a rollout, along any leading axes, as the loss reads them."""

    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array


def advantages(
    rewards: jax.Array,
    values: jax.Array,
    next_values: jax.Array,
    ended: jax.Array,
    discount: float,
    gae_lambda: float,
) -> jax.Array:
    """Generalised advantage estimates. All arrays are [T, ...].

    Args:
        next_values: the value of the state that each step led to: zero if it terminated, and
            that of the episode's last state, not the next one's first, if it was truncated.
        ended: where an episode ended either way, so that no credit crosses.
    """
    chex.assert_equal_shape([rewards, values, next_values, ended])

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        error, ended = step
        advantage = error + discount * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    errors = rewards + discount * next_values - values
    _, found = lax.scan(back, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)
    return found


def loss(
    logits: jax.Array,
    values: jax.Array,
    sample: Sample,
    clip: float,
    value_weight: float,
    entropy_weight: Any,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The clipped objective for float[n, actions] logits and float[n] values, and its parts."""
    chex.assert_shape([values, *sample], logits.shape[:-1])
    log_probs = jax.nn.log_softmax(logits)
    log_ratio = pick(log_probs, sample.action) - sample.log_prob
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - clip, 1 + clip)
    parts = means(
        policy_loss=-jnp.minimum(ratio * sample.advantage, clipped * sample.advantage),
        value_loss=0.5 * jnp.square(values - sample.target),
        entropy=-(jnp.exp(log_probs) * log_probs).sum(-1),
        approx_kl=ratio - 1 - log_ratio,
        clip_fraction=ratio != clipped,
    )
    total = (
        parts["policy_loss"]
        + value_weight * parts["value_loss"]
        - entropy_weight * parts["entropy"]
    )
    return total, parts


def least_loss(advantage: jax.Array, actions: int, clip: float, entropy_weight: Any) -> jax.Array:
    """What `loss` cannot go below on these samples, whatever the network."""
    return -(1 + clip) * jnp.maximum(advantage, 0).mean() - entropy_weight * math.log(actions)


def means(**arrays: jax.Array) -> dict[str, jax.Array]:
    """The mean of each of several arrays of one shape. Stacked, they share one GPU kernel."""
    stacked = jnp.stack([array.ravel() for array in arrays.values()])
    return dict(zip(arrays, stacked.mean(axis=1), strict=True))


def pick(log_probs: jax.Array, action: jax.Array) -> jax.Array:
    return jnp.take_along_axis(log_probs, action[..., None], axis=-1)[..., 0]
