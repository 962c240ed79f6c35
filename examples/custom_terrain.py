"""Register a terrain of round craters as a new id, and evaluate a planner on it."""

import jax
import jax.numpy as jnp

import mars_jax


def craters(key: jax.Array, shape: tuple[int, int]) -> jax.Array:
    """bool[H, W]. The margin keeps the start, (0, 0), free."""
    centres = jax.random.uniform(key, (6, 2, 1, 1), minval=3, maxval=min(shape))
    return (jnp.linalg.norm(jnp.indices(shape) - centres, axis=1) < 1.6).any(0)


mars_jax.registry.register("MarsCraters-v0", "MarsExplorer-Medium-v0", terrain=craters)
print(mars_jax.evaluate(mars_jax.agents.frontier, env_id="MarsCraters-v0", episodes=32))
