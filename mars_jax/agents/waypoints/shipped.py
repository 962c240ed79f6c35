"""In the waypoint games, `scout` has one set of weights for every map and scale."""

from pathlib import Path

from mars_jax.agents.networks import checkpoints
from mars_jax.agents.waypoints.fallback import with_fallback

WEIGHTS = Path(__file__).parents[1] / "weights" / "scout-waypoints.npz"

SCOUT = with_fallback(checkpoints.load(WEIGHTS))
