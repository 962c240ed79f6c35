"""Take a step, print the map, and evaluate a planner."""

import jax

import mars_jax

env = mars_jax.make("MarsExplorer-Small-v0")
key = jax.random.key(0)
obs, state = env.reset(key)
obs, state, reward, done, info = env.step(key, state, mars_jax.agents.frontier(key, obs))
print(env.render(state))
print(mars_jax.evaluate(mars_jax.agents.frontier, key=key, tiers="small"))
