"""Train your own attention network over the waypoint graph: `python graph_attention.py [STEPS]`.

It starts by imitating `utility`, and its critic is given the true map. It plays alone, in small
buildings, before and after training. Take millions of steps, on a GPU, for a planner worth having.
"""

import sys

import flax.linen as nn
import jax
import jax.numpy as jnp

import mars_jax
from mars_jax import agents


class GraphAttention(nn.Module):
    """Each node attends to its neighbours, and the rover then points at one of its moves."""

    width: int = 16
    layers: int = 2

    @nn.compact
    def __call__(self, graph):
        offsets = (graph.nodes - graph.nodes[graph.current]) / graph.lidar_range
        of_nodes = jnp.stack([jnp.log1p(graph.utility), graph.visited], -1)
        x = nn.Dense(self.width)(jnp.concatenate([jnp.tanh(offsets), of_nodes], -1))

        is_edge = graph.neighbours >= 0
        for _ in range(self.layers):
            query, key, value = jnp.split(nn.Dense(3 * self.width)(nn.LayerNorm()(x)), 3, -1)
            scores = jnp.einsum("nd,nkd->nk", query, key[graph.neighbours]) / self.width**0.5
            weights = nn.softmax(jnp.where(is_edge, scores, -1e9)) * is_edge
            x += nn.relu(jnp.einsum("nk,nkd->nd", weights, value[graph.neighbours]))

        whole_map = x.mean(0, where=graph.known[:, None])
        rover = nn.Dense(self.width)(jnp.concatenate([x[graph.current], whole_map]))
        logits = x[graph.moves] @ rover / self.width  # PPO masks the empty slots.
        return logits, nn.Dense(1)(rover)[0]


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
env = mars_jax.make("MarsWaypoints-v0", grid_size=(96, 132), lidar_range_m=4, max_steps=100)
settings = agents.Settings(
    total_steps=steps, num_envs=8, rollout_steps=16, learning_rate=0.01, imitation=1
)
ppo = agents.PPO(env, settings, network=GraphAttention(), teacher=agents.utility)
untrained = ppo.init(jax.random.key(0))
trained, metrics = ppo.run(untrained, ppo.settings.updates)

results = {
    name: mars_jax.evaluate(ppo.policy(state), env=env, episodes=16, split="test")
    for name, state in {"untrained": untrained, "trained": trained}.items()
}
print(mars_jax.table(results))
