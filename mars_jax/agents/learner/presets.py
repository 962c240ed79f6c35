"""PPO's default settings for each kind of game. A game names its preset in `training_defaults`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from mars_jax.agents.settings import GENERAL, Filled
from mars_jax.core.contract import BaseGame
from mars_jax.host import checks

Values = dict[str, Any]

_ONE_LIFE: Values = {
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

_ANY_EPISODES: Values = {
    "total_steps": 3_000_000,
    "view": "flat",
    "mask": False,
    "reward_scale": 0.1,
}

# One pass in small minibatches halves the cost of a step, and a longer horizon suits long episodes.
# On smaller maps and for teams they give slightly more moves.
_LARGE_MAP: Values = {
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

_WAYPOINTS: Values = {
    "total_steps": 1_500_000,
    "num_envs": 32,
    "rollout_steps": 64,
    "epochs": 4,
    "minibatches": 4,
    "learning_rate": 2e-3,
    "discount": 1.0,
    "entropy_weight": 0.02,
    "reward_scale": 0.1,
    "hidden": (48, 48),
    "true_critic": True,
    "learn_from": "path_reward",
}

# The steps and the envs are those of all the rovers together.
_DEFAULT_TEAM_NETWORK: Values = {
    "total_steps": 1_600_000,
    "num_envs": 128,
    "epochs": 3,
    "minibatches": 8,
    "learning_rate": 5e-3,
    "gae_lambda": 0.92,
    "entropy_weight": 0.005,
    "hidden": (32, 32),
}

_SMALL_CELLS = 200
_MEDIUM_CELLS = 900
_ACCELERATOR_SCALE = 8
_ACCELERATOR_SCALE_OF_WAYPOINTS = 16


class _Situation(NamedTuple):
    game: BaseGame
    on_cpu: bool
    own_network: bool


def default_settings(game: BaseGame, own_network: bool = False) -> Filled:
    """PPO's defaults for a game on the devices at hand: its preset, and then its own values."""
    on_cpu = jax.default_backend() == "cpu"
    values = dict(game.training_defaults(on_cpu, own_network))
    if "preset" in values:
        preset = _PRESETS[checks.choice("preset", values.pop("preset"), _PRESETS)]
        values = preset(_Situation(game, on_cpu, own_network)) | values
    return GENERAL.replace(**values)


def _episodes(situation: _Situation) -> Values:
    return _scaled(_ANY_EPISODES, situation)


def _exploring(situation: _Situation) -> Values:
    """Give larger maps more steps."""
    game, on_cpu, own_network = situation
    if game.cells <= _SMALL_CELLS:
        return _scaled({"total_steps": 3_000_000}, situation)
    if game.cells <= _MEDIUM_CELLS:
        return _scaled({"total_steps": 8_000_000}, situation)
    if on_cpu and not game.action_shape and not own_network:
        return _LARGE_MAP
    return _scaled({"total_steps": 20_000_000}, situation)


def _life(situation: _Situation) -> Values:
    # A user's network expects the env's own observation.
    return _ONE_LIFE | {"history": not situation.own_network}


def _changing_life(situation: _Situation) -> Values:
    """Where rewards change, a forager must keep trying food that was bad."""
    return _life(situation) | {"entropy_weight": 0.1}


def _buildings(situation: _Situation) -> Values:
    return _on_waypoints(_WAYPOINTS, situation)


def _dungeons(situation: _Situation) -> Values:
    """A dungeon's moves are long, so few of them pass before a choice pays off."""
    return _buildings(situation) | {"gae_lambda": 0.8}


def _waypoint_teams(situation: _Situation) -> Values:
    if situation.own_network:
        return _dungeons(situation)
    return _on_waypoints(_WAYPOINTS | _DEFAULT_TEAM_NETWORK, situation)


def _on_waypoints(values: Values, situation: _Situation) -> Values:
    """Do as `_scaled`, for the waypoint games."""
    scale = 1 if situation.on_cpu else _ACCELERATOR_SCALE_OF_WAYPOINTS
    rovers = math.prod(situation.game.action_shape)
    return values | {name: scale * values[name] // rovers for name in ("total_steps", "num_envs")}


def _scaled(values: Values, situation: _Situation) -> Values:
    """Scale a preset to the devices and the team.

    An accelerator gets more steps in larger batches. A team's step gives a sample for each.
    """
    samples = math.prod(situation.game.action_shape)
    scale = 1 if situation.on_cpu else _ACCELERATOR_SCALE
    return values | {
        "total_steps": scale * (values["total_steps"] // samples),
        "num_envs": scale * 8 * max(1, 32 // samples),
    }


_PRESETS: dict[str, Callable[[_Situation], Values]] = {
    "episodes": _episodes,
    "exploring": _exploring,
    "life": _life,
    "changing life": _changing_life,
    "buildings": _buildings,
    "dungeons": _dungeons,
    "waypoint teams": _waypoint_teams,
}
