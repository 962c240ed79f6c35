"""Take a step, and print the map."""

import jax

import mars_jax

env = mars_jax.make("MarsExplorer-Large-v0")
key = jax.random.key(0)
obs, state = env.reset(key)
obs, state, reward, done, info = env.step(key, state, mars_jax.agents.frontier(key, obs))
print(env.render(state))
