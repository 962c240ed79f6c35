"""What the adapters for teams have in common."""

from typing import Any

from mars_jax.core.contract import BaseGame


def check_team(game: BaseGame) -> BaseGame:
    if not game.action_shape:
        raise ValueError("this interface is for a team; give num_rovers, from 1 to 32")
    return game


def joint_action(actions: dict[str, Any], agents: list[str]) -> list[Any]:
    """Put actions that are given by the agents' names in the agents' order."""
    if missing := [agent for agent in agents if agent not in actions]:
        raise ValueError(f"there is no action for {missing[0]}")
    return [actions[agent] for agent in agents]
