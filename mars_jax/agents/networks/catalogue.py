"""Finding an encoder by its name: one of ours, or any other whose class has been defined."""

from mars_jax.agents.networks.encoders import ENCODERS, Encoder
from mars_jax.agents.waypoint_teams.learned.encoder import TeamEncoder
from mars_jax.agents.waypoints.network import GraphEncoder
from mars_jax.host import checks

__all__ = ["GraphEncoder", "TeamEncoder", "encoder_named"]


def encoder_named(name: str) -> type[Encoder]:
    return ENCODERS[checks.choice("encoder", name, ENCODERS)]
