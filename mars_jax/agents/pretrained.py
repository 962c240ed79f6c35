"""`ppo`: the networks that ship, one for each size of map."""

import functools
from pathlib import Path
from typing import Any

import jax

from mars_jax import tasks
from mars_jax.agents import checkpoints
from mars_jax.agents.fitting import bind_map_size, for_one_rover

# Past this, the large tier's network stalls with much of the map unseen.
_LARGE_NETWORK_MAX_SIDE = 60


@functools.cache
def _network(name: str) -> Any:
    return checkpoints.load(Path(__file__).with_name("weights") / f"{name}.npz")


def _ppo(key: jax.Array, observation: jax.Array, size: jax.Array | None = None) -> jax.Array:
    shape = observation.shape[0], observation.shape[1]
    name = "huge" if max(shape) > _LARGE_NETWORK_MAX_SIDE else tasks.nearest_tier(shape)
    return _network(name)(key, observation, size=size)


ppo = for_one_rover(functools.partial(bind_map_size, _ppo), _ppo, steers=False)
"""Samples from the network that was trained on maps nearest to this one in size."""
