"""The settings that PPO takes for a game, unless the game or the user gives others."""

import math
from typing import Any

Defaults = dict[str, Any]

ONE_LIFE: Defaults = {
    "total_steps": 3_000_000,
    "num_envs": 1,
    "rollout_steps": 2048,
    "epochs": 3,
    "minibatches": 16,
    "gae_lambda": 0.95,
    "reward_scale": 0.1,
    "hidden": (64, 64),
    "mask": False,
    "view": "flat",
    "anneal": False,
}

ANY_EPISODES: Defaults = {
    "total_steps": 3_000_000,
    "view": "flat",
    "mask": False,
    "reward_scale": 0.1,
}

# One pass in small minibatches halves the cost of a step, and a longer horizon suits long episodes.
# On smaller maps and for teams they give slightly more moves.
LARGE_MAP: Defaults = {
    "total_steps": 20_000_000,
    "num_envs": 128,
    "rollout_steps": 64,
    "epochs": 1,
    "minibatches": 32,
    "learning_rate": 1.3e-3,
    "discount": 0.995,
    "gae_lambda": 0.95,
    "entropy_weight": 0.01,
    "hidden": (128, 128),
}

_SMALL_CELLS = 200
_MEDIUM_CELLS = 900
_ACCELERATOR_SCALE = 8


def for_exploring(cells: int, agents: tuple[int, ...], on_cpu: bool, own_network: bool) -> Defaults:
    """Larger maps get more steps."""
    if cells <= _SMALL_CELLS:
        return scaled({"total_steps": 3_000_000}, agents, on_cpu)
    if cells <= _MEDIUM_CELLS:
        return scaled({"total_steps": 8_000_000}, agents, on_cpu)
    if on_cpu and not agents and not own_network:
        return LARGE_MAP
    return scaled({"total_steps": 20_000_000}, agents, on_cpu)


def scaled(defaults: Defaults, agents: tuple[int, ...], on_cpu: bool) -> Defaults:
    """An accelerator gets more steps in larger batches. A team's step gives a sample for each."""
    samples = math.prod(agents)
    scale = 1 if on_cpu else _ACCELERATOR_SCALE
    return defaults | {
        "total_steps": scale * (defaults["total_steps"] // samples),
        "num_envs": scale * 8 * max(1, 32 // samples),
    }
