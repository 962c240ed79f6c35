"""One state -> a uint8[h, w, 3] picture: in NumPy on the host, and in JAX under `jit` or `vmap`."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw

from mars_jax._host import checks
from mars_jax.core import _pytree, bitmap
from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.observations import COLORS, Cell, aperture_of
from mars_jax.core.state import EnvState

_SIDE_PIXELS = 512
_LIT = np.array([255, 226, 160], np.float32)
_TRAIL = (24, 92, 170)
_OUTLINE = np.array((12, 36, 72), np.uint8)
_COLORS = np.array(COLORS, np.float32)


def ground(game: BaseGame, state: EnvState, mode: str, fog: float = 0.72) -> Any:
    """float32[H, W, 3]: the terrain, lit by the LIDAR. Only a "_true" mode sees through the fog."""
    footprint, xp = _footprint(game, state), _pytree.array_module(state)
    if xp is np:
        state, footprint = jax.device_get((state, footprint))
    obstacles, explored = state.obstacles[..., None], state.explored[..., None]
    y, x = np.indices(game.shape)
    grain = 1 + 0.03 * np.sin(12.9 * x * x + 78.2 * y * y + 4.1 * x * y)[..., None]
    colors = xp.where(obstacles, _COLORS[Cell.OBSTACLE], _COLORS[Cell.FREE]) * grain.astype(
        np.float32
    )
    lit = bitmap.unpack(footprint, state.width)[..., None] & explored
    colors += lit * xp.where(obstacles, np.float32(0.12), np.float32(0.45)) * (_LIT - colors)
    fog = fog if mode.endswith("_true") else 1.0
    colors = xp.where(explored, colors, (1 - fog) * colors + fog * _COLORS[Cell.UNEXPLORED])
    height, width = state.size
    if xp is np:
        return colors[:height, :width]
    return xp.where(((y < height) & (x < width))[..., None], colors, _COLORS[Cell.OFF_MAP])


def finish(
    colors: Any,
    position: Any,
    aperture: bitmap.Shape | None,
    wrap: bool = False,
    scale: int | None = None,
    trail: Sequence[Any] = (),
) -> Any:
    """Cut out the aperture, if any, enlarge the cells, and draw the rover.

    Args:
        colors: float[H, W, 3].
        scale: pixels to a cell; by default the picture is up to 512 wide.
        trail: the (x, y) positions before this one. It is drawn on the host alone.
    """
    xp = _pytree.array_module((colors, position))
    place = xp.asarray(position)
    if aperture:
        colors = xp.asarray(aperture_of(colors, position, aperture, _COLORS[Cell.OFF_MAP], wrap))
        place = np.array([aperture[1] // 2, aperture[0] // 2])
    side = max(colors.shape[:2])
    scale = checks.integer(
        "scale", max(1, min(32, _SIDE_PIXELS // side)) if scale is None else scale, 1, 8192 // side
    )
    picture = colors.clip(0, 255).astype(np.uint8).repeat(scale, 0).repeat(scale, 1)
    if len(trail):
        if xp is not np:
            raise ValueError("a trail is drawn on the host; leave it out under jit or vmap")
        picture = _with_trail(picture, np.array([*trail, position]) + place - position, scale, wrap)
    x, y = (np.arange(picture.shape[1 - i]) - (place[i] * scale + (scale - 1) / 2) for i in (0, 1))
    distances, radius = (x**2 + y[:, None] ** 2)[..., None], max(2.5, 0.45 * scale)
    picture = xp.where(distances <= radius**2, _OUTLINE, picture)
    inside = distances <= (radius - max(1, scale // 8)) ** 2
    return xp.where(inside, np.array(COLORS[Cell.ROVER], np.uint8), picture)


def _with_trail(pixels: np.ndarray, path: np.ndarray, scale: int, wrap: bool) -> np.ndarray:
    picture = Image.fromarray(pixels)
    crossings = 1 + np.flatnonzero(wrap & (np.abs(np.diff(path, axis=0)).sum(1) > 1))
    for stretch in np.split(path * scale + (scale - 1) / 2, crossings):
        ImageDraw.Draw(picture).line(stretch.ravel().tolist(), _TRAIL, max(1, scale // 5))
    return np.array(picture)


@jit_method
def _footprint(game: BaseGame, state: EnvState) -> jax.Array:
    return game.sensor.within(state.obstacle_bits, state.position, game.shape, state.size)
