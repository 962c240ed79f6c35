"""Tree search with mctx (`pip install mctx`) on guessed maps: `python tree_search.py [TASKS]`.

The policy gets only the observation. It fills the unexplored ground with a few guesses from the
env's own terrain, searches each, and takes the move that the searches favour on average.
"""

import sys

import jax
import jax.numpy as jnp
import mctx

import mars_jax
from mars_jax import agents

GUESSES, SIMULATIONS = 4, 48
env = mars_jax.make("MarsExplorer-Small-v0")


def prior(key: jax.Array, obs: jax.Array, state: mars_jax.EnvState) -> jax.Array:
    """Logits that lean to the nearest frontier, which leads on where the search finds nothing."""
    return 2 * jax.nn.one_hot(agents.frontier(key, obs), 4) - 100 * ~env.action_mask(state)


def expand(_: None, key: jax.Array, actions: jax.Array, states: mars_jax.EnvState) -> tuple:
    def one(action: jax.Array, state: mars_jax.EnvState) -> tuple:
        obs, state, reward, *_ = env.step_env(key, state, action)
        discount, value = 0.9 * ~state.done, jnp.float32(0)
        return mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=prior(key, obs, state), value=value
        ), state

    return jax.vmap(one)(actions, states)


def policy(key: jax.Array, obs: jax.Array) -> jax.Array:
    guesses = jax.vmap(env.sample_level)(jax.random.split(key, GUESSES)).obstacles
    states = jax.vmap(env.state_from, (None, 0))(obs, guesses)
    logits = jax.vmap(prior, (None, None, 0))(key, obs, states)
    root = mctx.RootFnOutput(prior_logits=logits, value=jnp.zeros(GUESSES), embedding=states)
    found = mctx.gumbel_muzero_policy(
        None, key, root, expand, SIMULATIONS, invalid_actions=logits < 0
    )
    return found.action_weights.mean(0).argmax()


tasks = {"tiers": "small", "num_tasks": int(sys.argv[1]) if len(sys.argv) > 1 else 64}
results = mars_jax.evaluate(policy, **tasks)
print(results, "\nAgainst frontier:", sep="\n")
print(mars_jax.compare(mars_jax.evaluate(agents.frontier, **tasks), results))
