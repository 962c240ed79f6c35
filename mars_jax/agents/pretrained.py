"""`ppo` plays with the networks that ship, one for each size of map."""

import functools
import math
from pathlib import Path
from typing import Any

import jax

from mars_jax import tasks
from mars_jax.agents.dispatch import shipped
from mars_jax.agents.navigation.bare import read_bare
from mars_jax.agents.navigation.fitting import bind_map_size, for_one_rover
from mars_jax.agents.networks import checkpoints

# Past a side of 60, the large tier's network stalls with much of the map unseen.
_SIDES = tasks.NEAREST_UP_TO | {"large": 60, "huge": math.inf}


@functools.cache
def _network(name: str) -> Any:
    return checkpoints.load(Path(__file__).with_name("weights") / f"{name}.npz")


def _on_cells(key: jax.Array, cells: jax.Array, size: jax.Array | None = None) -> jax.Array:
    name = next(name for name, side in _SIDES.items() if max(cells.shape) <= side)
    return _network(name)(key, cells, size=size)


def _ppo(key: jax.Array, observation: jax.Array, size: jax.Array | None = None) -> jax.Array:
    return _on_cells(key, read_bare(observation), size)


ppo_on_grids = for_one_rover(
    functools.partial(bind_map_size, _on_cells, limits=tuple(_SIDES.values())), _ppo, steers=False
)

ppo = shipped("ppo")
"""Samples from the network that was trained on maps nearest to this one in size."""
