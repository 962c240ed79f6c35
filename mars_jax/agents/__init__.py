"""Ready-made policies. Each is `policy(key, obs) -> action` for one episode."""

from mars_jax.agents.planners import frontier, random

__all__ = ["frontier", "random"]
