"""One state -> a uint8[h, w, 3] picture."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw

from mars_jax._host import checks
from mars_jax.core import bitmap, rules
from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.observations import COLORS, Cell, aperture_of
from mars_jax.core.state import EnvState

_SIDE_PIXELS = 512
_LIT = np.array([255, 226, 160])
_TRAIL = (24, 92, 170)
_OUTLINE = (12, 36, 72)


def ground(game: BaseGame, state: EnvState, mode: str, fog: float = 0.72) -> np.ndarray:
    """float32[H, W, 3]: the terrain, lit by the LIDAR. Only "world_true" sees through the fog."""
    state, footprint = jax.device_get((state, _footprint(game, state)))
    obstacles, explored = state.obstacles, state.explored
    colors = np.array(COLORS, np.float32)[Cell.FREE + obstacles]
    y, x = np.indices(game.shape)
    colors *= 1 + 0.03 * np.sin(12.9 * x * x + 78.2 * y * y + 4.1 * x * y)[..., None]  # Grain.
    lit = bitmap.unpack(footprint, state.width) & explored
    colors[lit] += np.where(obstacles[lit], 0.12, 0.45)[:, None] * (_LIT - colors[lit])
    fog = fog if mode == "world_true" else 1.0
    colors[~explored] = (1 - fog) * colors[~explored] + fog * np.array(COLORS[Cell.UNEXPLORED])
    height, width = state._extent
    return colors[:height, :width]


def finish(
    colors: np.ndarray,
    position: Any,
    aperture: bitmap.Shape | None,
    wrap: bool = False,
    scale: int | None = None,
    trail: Sequence[Any] = (),
) -> np.ndarray:
    """Cut out the aperture, if any, enlarge the cells, and draw the rover.

    Args:
        colors: float[H, W, 3].
        scale: pixels to a cell; by default the picture is up to 512 wide.
        trail: the (x, y) positions before this one.
    """
    path = np.array([*trail, position])
    if aperture:
        colors = np.asarray(
            aperture_of(colors, position, aperture, np.array(COLORS[Cell.OFF_MAP]), wrap)
        )
        path += (aperture[1] // 2, aperture[0] // 2) - path[-1]
    side = max(colors.shape[:2])
    scale = checks.integer(
        "scale", max(1, min(32, _SIDE_PIXELS // side)) if scale is None else scale, 1, 8192 // side
    )
    picture = Image.fromarray(
        colors.clip(0, 255).astype(np.uint8).repeat(scale, 0).repeat(scale, 1)
    )
    pen = ImageDraw.Draw(picture)
    centres = path * scale + (scale - 1) / 2
    crossings = 1 + np.flatnonzero(wrap & (np.abs(np.diff(path, axis=0)).sum(1) > 1))
    for stretch in np.split(centres, crossings):
        pen.line(stretch.ravel().tolist(), _TRAIL, max(1, scale // 5))
    pen.circle(
        tuple(centres[-1]), max(2.5, 0.45 * scale), COLORS[Cell.ROVER], _OUTLINE, max(1, scale // 8)
    )
    return np.array(picture)


@jit_method
def _footprint(game: BaseGame, state: EnvState) -> jax.Array:
    return rules._scan(game.sensor, state.obstacle_bits, state.position, game.shape, state.size)
