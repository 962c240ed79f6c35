"""Independent PPO through JaxMARL (the `jaxmarl` extra): `python team_ippo.py [UPDATES]`."""

import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxmarl.wrappers.baselines import LogWrapper

from mars_jax.adapters import jaxmarl
from mars_jax.agents.learner import Sample, advantages, loss

ENVS, STEPS, EPOCHS = 64, 32, 4
updates = int(sys.argv[1]) if len(sys.argv) > 1 else 200
rules = {"num_rovers": 2, "aperture_size": 9, "observation_type": "object"}
env = LogWrapper(jaxmarl.make("MarsExplorer-Small-v0", **rules))
optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3))


class Network(nn.Module):
    @nn.compact
    def __call__(self, obs: jax.Array, available: jax.Array) -> tuple:
        x = nn.relu(nn.Dense(128)(obs))
        return jnp.where(available, nn.Dense(5)(x), -1e9), nn.Dense(1)(x)[..., 0]


def stacked(by_agent: dict) -> jax.Array:
    """-> [envs, agents, ...]."""
    return jnp.stack([by_agent[agent] for agent in env.agents], 1)


def inputs(obs: dict, state: object) -> tuple:
    return stacked(obs), stacked(jax.vmap(env.get_avail_actions)(state.env_state))


@jax.jit
def update(key: jax.Array, weights: dict, moments: tuple, obs: dict, state: object) -> tuple:
    def step(carry: tuple, key: jax.Array) -> tuple:
        logits, value = Network().apply(weights, *(seen := inputs(*carry)))
        action = jax.random.categorical(key, logits)
        log_prob = -optax.softmax_cross_entropy_with_integer_labels(logits, action)
        actions = dict(zip(env.agents, action.T, strict=True))
        *carry, rewards, dones, _ = jax.vmap(env.step)(
            jax.random.split(key, ENVS), carry[1], actions
        )
        return tuple(carry), (seen, action, log_prob, value, stacked(rewards), stacked(dones))

    (obs, state), rollout = jax.lax.scan(step, (obs, state), jax.random.split(key, STEPS))
    seen, actions, log_probs, values, rewards, dones = rollout
    following = jnp.concatenate(
        [values[1:], Network().apply(weights, *inputs(obs, state))[1][None]]
    )
    gains = advantages(rewards / 100, values, following * ~dones, dones, 0.97, 0.9)
    sample = Sample(actions, log_probs, jax.nn.standardize(gains, None), gains + values)
    for _ in range(EPOCHS):
        gradients = jax.grad(lambda w: loss(*Network().apply(w, *seen), sample, 0.2, 0.5, 0.01)[0])
        steps, moments = optimizer.update(gradients(weights), moments)
        weights = optax.apply_updates(weights, steps)
    return weights, moments, obs, state


key = jax.random.key(0)
obs, state = jax.vmap(env.reset)(jax.random.split(key, ENVS))
weights = Network().init(key, *inputs(obs, state))
carry = weights, optimizer.init(weights), obs, state
for number in range(1, updates + 1):
    carry = update(jax.random.fold_in(key, number), *carry)
    if number % 20 == 0 or number == updates:
        print(f"update {number}: {carry[3].returned_episode_lengths.mean():.1f} steps an episode")
