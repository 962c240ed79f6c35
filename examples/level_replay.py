"""Level replay with mutation, all inside one `jit`: `python level_replay.py [ROUNDS]`.

After each round of PPO, the levels on which it had most to learn are drawn most often, and a
mutated copy of the best of them replaces the one on which it had least.
"""

import sys

import jax
import jax.numpy as jnp

import mars_jax
from mars_jax.agents import PPO, Settings

LEVELS, UPDATES, FLIPS = 64, 4, 3
rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 16
env = mars_jax.make("MarsExplorer-Small-v0", num_obstacles=12, coverage_of="reachable")
settings = Settings(total_steps=rounds * UPDATES * Settings().steps_per_update)


def trainer(levels: mars_jax.Level, weights: jax.Array) -> PPO:
    params = env.default_params.replace(levels=levels, level_weights=weights)
    return PPO(env, settings, params=params, score_levels=True)


def mutated(key: jax.Array, level: mars_jax.Level) -> mars_jax.Level:
    """Some cells flipped. The first row and column stay free, and with them the start."""
    y, x = jax.random.randint(key, (2, FLIPS), 1, level.shape[0])
    return level.replace(obstacles=level.obstacles.at[y, x].set(~level.obstacles[y, x]))


def one_round(carry: tuple, key: jax.Array) -> tuple:
    state, levels, weights = carry
    state, metrics = trainer(levels, weights).run(state, UPDATES)
    # A level that was not played has no score, and counts as the middle one.
    regret = jnp.nanmean(metrics["level_regret"], 0)
    regret = jnp.nan_to_num(regret, nan=jnp.nanmedian(regret))
    best, worst = regret.argmax(), regret.argmin()
    levels = levels.at[worst].set(mutated(key, levels[best]))
    priorities = 1 / (1 + (-regret.at[worst].set(regret[best])).argsort().argsort())
    # An even share for all keeps the easy levels from being forgotten.
    weights = 0.5 * priorities / priorities.sum() + 0.5 / LEVELS
    return (state, levels, weights), jnp.nanmean(metrics["episode_moves"])


@jax.jit
def train(key: jax.Array) -> tuple:
    level_key, init_key, mutation_key = jax.random.split(key, 3)
    levels = jax.vmap(env.sample_level)(jax.random.split(level_key, LEVELS))
    even = jnp.full(LEVELS, 1 / LEVELS, jnp.float32)
    first = trainer(levels, even).init(init_key), levels, even
    return jax.lax.scan(one_round, first, jax.random.split(mutation_key, rounds))


(_, levels, weights), moves = train(jax.random.key(0))
print("moves an episode, by round:", *(f"{mean:.1f}" for mean in moves))
print(f"the hardest level is {weights.argmax()}:", env.render(levels[weights.argmax()]), sep="\n")
