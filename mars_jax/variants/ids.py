"""The ids that ship with mars-jax. Their dynamics never change."""

from mars_jax.core.measures import Measure
from mars_jax.variants import classic, forager, hosted, waypoints
from mars_jax.variants.config import BaseConfig
from mars_jax.variants.forager import game as foraging
from mars_jax.variants.rovers import team
from mars_jax.variants.waypoints import game as waypoint_game

BUILT_IN: dict[str, BaseConfig] = {
    **hosted.CONFIGS,
    **classic.CONFIGS,
    **forager.CONFIGS,
    **waypoints.CONFIGS,
}

MEASURES: dict[str, Measure] = foraging.MEASURES | team.MEASURES | waypoint_game.MEASURES
"""The measures that their games declare. A row has only the names, so reports look them up here."""
