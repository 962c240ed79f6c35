"""Ready-made policies. Each is `policy(key, obs) -> action` for one episode."""

import functools
from pathlib import Path

import jax

from mars_jax import files, tasks
from mars_jax.agents.planners import frontier, random, utility
from mars_jax.rollout import Policy, Recurrent, Tailored
from mars_jax.variants import forager

__all__ = ["frontier", "greedy", "load", "ppo", "random", "utility"]

greedy = Tailored(lambda game: Recurrent(*forager.greedy(game)))
"""The baseline of the forager ids."""


def ppo(key: jax.Array, observation: jax.Array) -> jax.Array:
    """The shipped network of the tier nearest to the observation in size."""
    policy = _shipped(tasks.nearest_tier((observation.shape[0], observation.shape[1])))
    return policy(key, observation)


def load(path: files.StrPath) -> Policy:
    """The policy in a checkpoint, or in the folder of a training run."""
    from mars_jax.agents import checkpoints  # Only now, since it brings in the trainer.

    return checkpoints.load_policy(path)


@functools.cache
def _shipped(tier: str) -> Policy:
    return load(Path(__file__).with_name("weights") / f"{tier}.npz")
