"""Train with rejax (`pip install rejax`): `python train_rejax.py [STEPS]`."""

import sys

import jax
import rejax

import mars_jax

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
env = mars_jax.make("MarsExplorer-Small-v0", observation_type="object", aperture_size=7)
ppo = rejax.PPO.create(
    env=env,
    env_params=env.default_params,
    total_timesteps=steps,
    eval_freq=steps,
    num_envs=64,
    num_steps=32,
    normalize_rewards=True,
)
state, (lengths, returns) = jax.jit(ppo.train)(jax.random.key(0))
print(f"mean return: {returns[0].mean():.1f} before, {returns[-1].mean():.1f} after")
