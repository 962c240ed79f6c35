"""Prioritised level replay, all inside one `jit`: `python level_replay.py [ROUNDS]`.

After each round of PPO the levels are ranked by how much the policy leaves unexplored, and the
next round draws the worst most often.
"""

import sys

import jax
import jax.numpy as jnp

import mars_jax
from mars_jax.agents import PPO, Settings

LEVELS, UPDATES, MOVES = 256, 4, 20
rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 16
env = mars_jax.make(
    "MarsExplorer-Small-v0", start="random", num_obstacles=12, coverage_of="reachable"
)
settings = Settings(total_steps=rounds * UPDATES * Settings().steps_per_update)


def unexplored(policy: object, level: mars_jax.Level, key: jax.Array) -> jax.Array:
    def move(carry: tuple, key: jax.Array) -> tuple:
        obs, state = carry
        return env.step_env(key, state, policy(key, obs))[:2], None

    (_, state), _ = jax.lax.scan(move, env.reset_level(level), jax.random.split(key, MOVES))
    return 1 - state.coverage


@jax.jit
def train(key: jax.Array) -> tuple:
    level_key, init_key, score_key = jax.random.split(key, 3)
    levels = jax.vmap(env.sample_level)(jax.random.split(level_key, LEVELS))

    def trainer(weights: jax.Array) -> PPO:
        return PPO(env, env.default_params.replace(levels=levels, level_weights=weights), settings)

    def one_round(carry: tuple, key: jax.Array) -> tuple:
        state, weights = carry
        state, _ = (ppo := trainer(weights)).run(state, UPDATES)
        keys = jax.random.split(key, LEVELS)
        scores = jax.vmap(unexplored, (None, 0, 0))(ppo.policy(state), levels, keys)
        priorities = 1 / (1 + (-scores).argsort().argsort())
        # An even share for all keeps the easy levels from being forgotten.
        return (state, 0.5 * priorities / priorities.sum() + 0.5 / LEVELS), scores.mean()

    even = jnp.full(LEVELS, 1 / LEVELS, jnp.float32)
    first = trainer(even).init(init_key), even
    return jax.lax.scan(one_round, first, jax.random.split(score_key, rounds))


(_, weights), left = train(jax.random.key(0))
print(f"unexplored after {MOVES} moves, by round:", *(f"{share:.1%}" for share in left))
print(f"the hardest level is {weights.argmax()}, with weight {weights.max():.3f}")
