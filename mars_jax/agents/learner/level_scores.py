"""How a rollout went on each level of a set, for curricula that replay or mutate levels."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def level_scores(
    count: int, tallies: dict[str, jax.Array], advantages: jax.Array, total: Callable[[Any], Any]
) -> dict[str, jax.Array]:
    """Each is float32[count]. A mean over no steps, or no episodes, is NaN.

    Args:
        tallies: [T, envs] each, with the `level` that each step was on.
        advantages: float32[T, envs × agents].
        total: sums over devices.
    """
    level = tallies["level"]
    advantages = advantages.reshape(*level.shape, -1)

    def per_level(values: Any) -> jax.Array:
        return total(jnp.zeros(count, jnp.float32).at[level].add(jnp.float32(values)))

    steps, episodes = per_level(1), per_level(tallies["ended"])
    return {
        "level_steps": steps,
        "level_episodes": episodes,
        "level_success": per_level(tallies["success"]) / episodes,
        "level_return": per_level(tallies["return"]) / episodes,
        "level_value_error": per_level(abs(advantages).mean(-1)) / steps,
        "level_regret": per_level(jnp.maximum(advantages, 0).mean(-1)) / steps,
    }
