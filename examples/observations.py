"""Print the shape of every observation type, and film what an agent with an aperture gets."""

import jax
import numpy as np

import mars_jax
from mars_jax.core.observations import OBSERVATION_TYPES
from mars_jax.render.media import save_film

for kind in OBSERVATION_TYPES:
    for aperture in (-1, 9):
        env = mars_jax.make("MarsExplorer-Small-v0", observation_type=kind, aperture_size=aperture)
        space = env.observation_space()
        print(f"{kind:7} aperture {aperture:2}: {np.dtype(space.dtype)}{list(space.shape)}")

env = mars_jax.make("MarsExplorer-Small-v0", observation_type="rgb", aperture_size=9)
policy, key = jax.jit(mars_jax.agents.frontier), jax.random.key(0)
obs, state = env.reset_task(0)
frames = []
while not state.done:
    frames.append((255 * np.asarray(obs)).astype(np.uint8).repeat(32, 0).repeat(32, 1))
    obs, state, *_ = env.step_env(key, state, policy(key, obs))
save_film("aperture.mp4", frames)
print("Wrote aperture.mp4")
