"""How a rollout went on each level of a set, for curricula that replay or mutate levels."""

from typing import Any

import jax
import jax.numpy as jnp

from mars_jax.host import devices


def level_scores(
    count: int, tallies: dict[str, jax.Array], advantages: jax.Array, axis: str | None
) -> dict[str, jax.Array]:
    """Score each level of a set, as float32[count] for each metric.

    A mean over no steps, or no episodes, is NaN.

    Args:
        tallies: [T, envs] each, with the `level` that each step was on.
        advantages: float32[T, envs × agents].
        axis: of the mesh, to sum over its devices.
    """
    level = tallies["level"]
    advantages = advantages.reshape(*level.shape, -1)

    def per_level(values: Any) -> jax.Array:
        sums = jnp.zeros(count, jnp.float32).at[level].add(jnp.float32(values))
        return devices.sum_along(axis, sums)

    steps = per_level(1)
    episodes = per_level(tallies["ended"])
    return {
        "level_steps": steps,
        "level_episodes": episodes,
        "level_success": per_level(tallies["success"]) / episodes,
        "level_return": per_level(tallies["return"]) / episodes,
        "level_value_error": per_level(abs(advantages).mean(-1)) / steps,
        "level_regret": per_level(jnp.maximum(advantages, 0).mean(-1)) / steps,
    }
