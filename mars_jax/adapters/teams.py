"""What the adapters for teams have in common."""

import dataclasses
from typing import Any

import jax

from mars_jax.core.contract import BaseGame
from mars_jax.core.spaces import as_boxes


def check_team(game: BaseGame) -> BaseGame:
    if not game.action_shape:
        raise ValueError(
            "this interface is for a team; give num_rovers, and on waypoints 2 or more"
        )
    return game


def one_agents_space(game: BaseGame) -> Any:
    """What one rover observes, as a `Box` or a pytree of them."""
    boxes = as_boxes(game.observation_space())
    return jax.tree.map(lambda box: dataclasses.replace(box, shape=box.shape[1:]), boxes)


def joint_action(actions: dict[str, Any], agents: list[str]) -> list[Any]:
    """Put actions that are given by the agents' names in the agents' order."""
    if missing := [agent for agent in agents if agent not in actions]:
        raise ValueError(f"there is no action for {missing[0]}")
    return [actions[agent] for agent in agents]
