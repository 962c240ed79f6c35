"""A fingerprint of an id's dynamics: everything that a batch of seeded episodes returns."""

import hashlib

import jax
import jax.numpy as jnp
import numpy as np

import mars_jax

INFO = ("terminated", "truncated", "outcome", "new_cells", "invalid_action")


def scattered_levels(count):
    """Levels of many sizes, so that most are padded."""
    random = np.random.default_rng(count)
    for _ in range(count):
        walls = random.random(random.integers(5, 36, 2)) < 0.15
        walls[1, 2] = False
        yield mars_jax.Level(walls, (2, 1))


def fingerprint(env_id, batch=24, steps=160, **overrides):
    """A digest of the exact values, and sums of the floats, whose last bit a platform may move."""
    if "levels" in overrides:  # A recording gives only their number.
        overrides["levels"] = list(scattered_levels(overrides["levels"]))
    env = mars_jax.make(env_id, **overrides)

    def step(state, key):
        action_key, lapse_key, key = jax.random.split(key, 3)
        allowed = env.action_mask(state) | (jax.random.uniform(lapse_key) < 0.1)
        action = jnp.argmax(allowed * (1 + jax.random.uniform(action_key, (4,))))
        obs, state, reward, done, info = env.step(key, state, action)
        exact = jnp.round(obs * 10).astype(jnp.uint8), state.position, state.time, done
        return state, ((*exact, *(info[name] for name in INFO)), (reward, info["coverage"]))

    def play(key):
        return jax.lax.scan(step, env.reset(key)[1], jax.random.split(key, steps))[1]

    exact, floats = jax.jit(jax.vmap(play))(jax.random.split(jax.random.key(7), batch))
    digest = hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in exact))
    return {
        "digest": digest.hexdigest()[:24],
        "sums": [float(np.abs(np.asarray(leaf, np.float64)).sum()) for leaf in floats],
    }
