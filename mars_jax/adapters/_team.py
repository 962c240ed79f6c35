"""What the adapters for teams have in common."""

from typing import Any

from mars_jax import registry
from mars_jax.variants.config import Config


def team_config(env_id: str, overrides: dict[str, Any]) -> Config:
    config = registry.configure(env_id, **overrides)
    if not config.game().action_shape:
        raise ValueError("this interface is for a team; give num_rovers, from 1 to 32")
    return config
