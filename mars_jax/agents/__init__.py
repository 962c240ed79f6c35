"""Ready-made policies. Each is `policy(key, obs) -> action` for one episode."""

import functools
from pathlib import Path

import jax

from mars_jax import tasks
from mars_jax._host import files
from mars_jax.agents.planners import frontier, random, utility
from mars_jax.core.policy import Policy, Recurrent, Tailored
from mars_jax.variants import forager

__all__ = ["frontier", "greedy", "load", "ppo", "random", "utility"]

# Past this, the large tier's network stalls with much of the map unseen.
_LARGE_NETWORK_MAX_SIDE = 60

greedy = Tailored(lambda game: Recurrent(*forager.greedy(game)))
"""The baseline of the forager ids."""


def ppo(key: jax.Array, observation: jax.Array) -> jax.Array:
    """The shipped network that trained on maps nearest to the observation in size."""
    shape = observation.shape[0], observation.shape[1]
    name = "huge" if max(shape) > _LARGE_NETWORK_MAX_SIDE else tasks.nearest_tier(shape)
    return _shipped(name)(key, observation)


def load(path: files.StrPath) -> Policy:
    """The policy in a checkpoint, or in the folder of a training run."""
    from mars_jax.agents import checkpoints  # Only now, since it brings in the trainer.

    return checkpoints.load_policy(path)


@functools.cache
def _shipped(name: str) -> Policy:
    return load(Path(__file__).with_name("weights") / f"{name}.npz")
