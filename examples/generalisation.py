"""Train on N fixed levels, then test on those and on unseen ones. Argument: the steps of a run."""

import sys

import jax
import numpy as np

import mars_jax
from mars_jax.agents import PPO, Settings

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
env = mars_jax.make(
    "MarsExplorer-Small-v0", start="random", num_obstacles=12, coverage_of="reachable"
)
draw = jax.vmap(env.sample_level)
seen, unseen = (draw(jax.random.split(jax.random.key(seed), 256)) for seed in (1, 2))


@jax.jit
def train(weights: jax.Array) -> object:
    """Weights of 0 leave levels out, so that every N shares one compiled program."""
    params = env.default_params.replace(levels=seen, level_weights=weights)
    ppo = PPO(env, Settings(total_steps=steps), params=params)
    return ppo.policy(ppo.train(jax.random.key(0))[0])


for count in 1, 16, 256:
    policy = train(1.0 * (np.arange(256) < count))
    for name, levels in ("seen", seen[np.arange(256) % count]), ("unseen", unseen):
        (scores,) = mars_jax.evaluate(policy, env=env, levels=levels).summary().values()
        success, moves = scores["success"].mean, scores["moves"].mean
        print(f"{count} levels, {name}: {success:.0%} won, in {moves:.1f} moves")
