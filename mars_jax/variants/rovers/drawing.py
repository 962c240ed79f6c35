"""Teams and headings as text and as pictures."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from mars_jax import render
from mars_jax.core.contract import jit_method
from mars_jax.core.params import EnvParams
from mars_jax.core.state import DIRECTIONS, Action
from mars_jax.host import checks, pytree
from mars_jax.kernels import bitmap
from mars_jax.render import text
from mars_jax.variants.rovers import radio, steering
from mars_jax.variants.rovers.heading import HeadingGame, HeadingState
from mars_jax.variants.rovers.team import TeamGame, TeamState

# Okabe and Ito's colours but for their oranges, which are the ground's. Later rovers get tints.
_FIRST_COLORS = np.array(
    [
        (86, 180, 233),
        (0, 158, 115),
        (240, 228, 66),
        (204, 121, 167),
        (0, 114, 178),
        (255, 255, 255),
        (120, 60, 200),
        (200, 20, 40),
    ]
)
_TINTS = (0, 0), (0.4, 0), (0.5, 220), (0.6, 90)  # So much of this grey.
COLORS = np.concatenate([(1 - x) * _FIRST_COLORS + x * gray for x, gray in _TINTS]).astype(np.uint8)


@render.as_text.register
def _rover_as_text(
    game: HeadingGame, state: HeadingState, params: EnvParams, **options: Any
) -> str:
    shown = text.describe(state, int(params.max_steps_in_episode), **options)
    return _with_headings(shown, state.heading)


@render.as_text.register
def _team_as_text(game: TeamGame, state: TeamState, params: EnvParams, **options: Any) -> str:
    shown = text.describe(state, int(params.max_steps_in_episode), **options)
    return shown if state.headings is None else _with_headings(shown, state.headings)


def _with_headings(shown: str, headings: Any) -> str:
    names = ", ".join(Action(each).name.lower() for each in np.ravel(headings))
    return shown.replace(" | Explored", f" | Facing: {names} | Explored", 1)


@render.as_picture.register
def _rover_as_picture(game: HeadingGame, state: HeadingState, mode: str, **options: Any) -> Any:
    from mars_jax.render import pictures

    colors = pictures.ground(game, state, mode, in_sight=_ahead(game, state))
    aperture = game.view.aperture if mode == "aperture" else None
    ahead = _arrows(state.heading)
    return pictures.finish(colors, state.position, aperture, ahead=ahead, **options)


@render.as_picture.register
def _team_as_picture(
    game: TeamGame,
    state: TeamState,
    mode: str,
    scale: int | None = None,
    trail: Sequence[Any] = (),
    rover: int = 0,
) -> Any:
    """Draw a team. The aperture is that of one `rover`."""
    from mars_jax.render import pictures

    rover = checks.integer("rover", rover, 0, game.num_rovers - 1)
    shown = state.side(rover) if mode == "aperture" else state
    colors = pictures.ground(game, shown, mode, in_sight=_in_anyones_sight(game, state))
    aperture = game.view.aperture if mode == "aperture" else None
    canvas = pictures.Canvas(colors, state.position[rover], aperture, scale=scale)
    xp = pytree.array_module(state)
    positions = xp.asarray(state.position)
    for i in range(game.num_rovers if len(trail) else 0):
        canvas.draw_trail([*(step[i] for step in trail), positions[i]], (0.75 * COLORS[i]).tolist())
    if game.radio_range is not None:
        linked = radio.links(positions, game.radio_range)
        for i, j in itertools.combinations(range(game.num_rovers), 2):
            canvas.draw_link(positions[i], positions[j], linked[i, j])
    for i in reversed(range(game.num_rovers)):
        ahead = None if state.headings is None else _arrows(state.headings)[i]
        canvas.draw_rover(positions[i], COLORS[i], ahead)
    return canvas.pixels


def _arrows(headings: Any) -> Any:
    xp = pytree.array_module(headings)
    return xp.asarray(DIRECTIONS)[xp.asarray(headings)]


@jit_method
def _ahead(game: HeadingGame, state: HeadingState) -> jax.Array:
    sensor = steering.facing(game.sensor, game.field_of_view, state.heading)
    return sensor.within(state.obstacle_bits, state.position, game.shape, state.size)


@jit_method
def _in_anyones_sight(game: TeamGame, state: TeamState) -> jax.Array:
    return bitmap.union(game.scans(state))
