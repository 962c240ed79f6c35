"""Rovers that face a direction, and teams of rovers."""

from mars_jax.mapping.known_map import FACING, TEAMMATE
from mars_jax.variants.rovers import drawing
from mars_jax.variants.rovers.heading import HeadingGame, HeadingState
from mars_jax.variants.rovers.team import WAIT, TeamGame, TeamState
from mars_jax.variants.rovers.view import widened

__all__ = [
    "FACING",
    "TEAMMATE",
    "WAIT",
    "HeadingGame",
    "HeadingState",
    "TeamGame",
    "TeamState",
    "drawing",
    "widened",
]
