"""The ids that ship with mars-jax. Their dynamics never change."""

from mars_jax.variants import classic, forager, hosted, waypoints
from mars_jax.variants.config import Config

BUILT_IN: dict[str, Config] = {
    **hosted.CONFIGS,
    **classic.CONFIGS,
    **forager.CONFIGS,
    **waypoints.CONFIGS,
}
