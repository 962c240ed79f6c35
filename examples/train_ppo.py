"""Train two seeds inside one `jit`, and evaluate them: `python train_ppo.py [STEPS]`."""

import operator
import sys

import jax

import mars_jax
from mars_jax.agents import PPO, Settings

env = mars_jax.make("MarsExplorer-Small-v0")
settings = Settings(total_steps=int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
ppo = PPO(env, settings)
states, metrics = jax.jit(jax.vmap(ppo.train))(jax.random.split(jax.random.key(0), 2))

for seed in range(2):
    policy = ppo.policy(jax.tree.map(operator.itemgetter(seed), states))
    print(f"seed {seed}", mars_jax.evaluate(policy, tiers="small"), sep="\n")
