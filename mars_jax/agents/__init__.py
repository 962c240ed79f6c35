"""Ready-made policies. Each is `policy(key, obs) -> action` for one episode."""

import functools
import importlib
from pathlib import Path
from typing import Any

import jax

from mars_jax import tasks
from mars_jax._host import files
from mars_jax.agents._each import each
from mars_jax.agents._fitting import for_one_rover
from mars_jax.agents._scout import scout
from mars_jax.agents._searches import search_nearest, search_oracle
from mars_jax.agents._teams import coordinated, minpos
from mars_jax.agents.planners import frontier, random, utility
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Policy, Recurrent, Tailored
from mars_jax.variants import forager

__all__ = [
    "coordinated",
    "each",
    "frontier",
    "greedy",
    "load",
    "minpos",
    "ppo",
    "random",
    "scout",
    "search_nearest",
    "search_oracle",
    "utility",
]

_LAZY = {"PPO": "learner", "Settings": "learner", "ConvNetwork": "modules", "GRUNetwork": "modules"}

# Past this, the large tier's network stalls with much of the map unseen.
_LARGE_NETWORK_MAX_SIDE = 60


@functools.lru_cache(maxsize=32)
def _greedy_for(game: BaseGame) -> Recurrent:
    return Recurrent(*forager.greedy(game))


greedy = Tailored(_greedy_for)
"""The baseline of the forager ids."""


def _ppo(key: jax.Array, observation: jax.Array, size: jax.Array | None = None) -> jax.Array:
    """The shipped network that trained on maps nearest to the observation in size."""
    shape = observation.shape[0], observation.shape[1]
    name = "huge" if max(shape) > _LARGE_NETWORK_MAX_SIDE else tasks.nearest_tier(shape)
    return _shipped(name)(key, observation, size=size)


def _ppo_for(game: BaseGame) -> Policy:
    return _ppo


ppo = for_one_rover(_ppo_for, _ppo, steers=False)


def load(path: files.StrPath, network: Any = None) -> Any:
    """The policy in a checkpoint or a run's folder, with its `network` if that is a user's."""
    from mars_jax.agents import checkpoints  # Only now, since it brings in the trainer.

    return checkpoints.load_policy(path, network)


def __getattr__(name: str) -> Any:
    """The trainer loads on first use, since playing does not need optax."""
    if name not in _LAZY:
        raise AttributeError(f"module 'mars_jax.agents' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mars_jax.agents.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, *_LAZY])


@functools.cache
def _shipped(name: str) -> Any:
    return load(Path(__file__).with_name("weights") / f"{name}.npz")
