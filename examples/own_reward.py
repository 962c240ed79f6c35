"""Train on your own observation and reward in a building: `python own_reward.py [STEPS]`.

The results keep the game's metres, and the figure shows the route that the network takes.
"""

import sys

import jax
import jax.numpy as jnp

import mars_jax
from mars_jax import agents, wrappers


def only_frontiers_nearby(graph, state):
    """A rover with a short memory: it forgets the utility of nodes beyond its sensor's range."""
    offsets = graph.nodes - state.position
    is_near = jnp.square(offsets).sum(1) <= graph.lidar_range**2
    return graph._replace(utility=graph.utility * is_near)


def new_floor_less_time(reward, state, info):
    """Each square metre that is seen earns 1, and each move costs 0.5."""
    return info["new_cells"] / 100 - 0.5


env = mars_jax.make("MarsWaypoints-v0", grid_size=(96, 132), lidar_range_m=4, max_steps=100)
env = wrappers.TransformObservation(env, only_frontiers_nearby)
env = wrappers.TransformReward(env, new_floor_less_time)

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
settings = agents.Settings(total_steps=steps, num_envs=8, rollout_steps=32, discount=0.9)
ppo = agents.PPO(env, settings)
key = jax.random.key(0)
state, metrics = ppo.train(key)
first, last = metrics["reward"][0], metrics["reward"][-1]
print(f"The reward for a move went from {first:.2f} to {last:.2f}.")

policy = ppo.policy(state)
print(mars_jax.evaluate(policy, env=env, episodes=8, split="test"))
mars_jax.plot_routes({"trained": policy}, env.sample_level(key), "route.png", env=env)
print("Wrote route.png")
