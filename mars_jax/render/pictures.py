"""Drawing a state as uint8[h, w, 3]: in NumPy on the host, and in JAX under `jit` or `vmap`."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw

from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.observations import COLORS, Cell, aperture_of
from mars_jax.core.state import EnvState
from mars_jax.host import checks, pytree
from mars_jax.kernels import bitmap

_SIDE_PIXELS = 512
_LIT = np.array([255, 226, 160], np.float32)
_LINK = np.array((255, 255, 255), np.uint8)
_TRAIL = (24, 92, 170)
_OUTLINE = np.array((12, 36, 72), np.uint8)
_COLORS = np.array(COLORS, np.float32)


def ground(
    game: BaseGame, state: EnvState, mode: str, fog: float = 0.72, in_sight: Any = None
) -> Any:
    """The terrain, as float32[H, W, 3]. Only a "_true" mode sees through the fog.

    The packed cells `in_sight` are lit; by default, those that the game's sensor shows.
    """
    footprint = _footprint(game, state) if in_sight is None else in_sight
    xp = pytree.array_module(state)
    if xp is np:
        state, footprint = jax.device_get((state, footprint))
    obstacles = state.obstacles[..., None]
    explored = state.explored[..., None]
    y, x = np.indices(game.shape)
    grain = 1 + 0.03 * np.sin(12.9 * x * x + 78.2 * y * y + 4.1 * x * y)[..., None]
    colors = xp.where(obstacles, _COLORS[Cell.OBSTACLE], _COLORS[Cell.FREE])
    colors *= grain.astype(np.float32)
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
    ahead: Any = None,
) -> Any:
    """Cut out the aperture, if any, enlarge the cells, and draw the rover.

    Args:
        colors: float[H, W, 3].
        scale: pixels to a cell; by default the picture is up to 512 wide.
        trail: the (x, y) positions before this one. It is drawn on the host alone.
        ahead: the int32[2] direction that the rover faces, if any.
    """
    canvas = Canvas(colors, position, aperture, wrap, scale)
    if len(trail):
        canvas.draw_trail([*trail, position], _TRAIL)
    canvas.draw_rover(position, COLORS[Cell.ROVER], ahead)
    return canvas.pixels


class Canvas:
    """A canvas has uint8[h, w, 3] `pixels` of the map, or of an aperture round `centre`.

    Places are cells.
    """

    def __init__(
        self,
        colors: Any,
        centre: Any,
        aperture: bitmap.Shape | None,
        wrap: bool = False,
        scale: int | None = None,
    ) -> None:
        self._xp = pytree.array_module((colors, centre))
        self._wrap = wrap
        self._corner = np.zeros(2, np.int32)
        if aperture:
            colors = aperture_of(colors, centre, aperture, _COLORS[Cell.OFF_MAP], wrap)
            self._corner = self._xp.asarray(centre) - np.array(aperture[::-1]) // 2
        side = max(colors.shape[:2])
        usual = max(1, min(32, _SIDE_PIXELS // side))
        self._scale = checks.integer("scale", usual if scale is None else scale, 1, 8192 // side)
        cells = self._xp.asarray(colors).clip(0, 255).astype(np.uint8)
        self.pixels = cells.repeat(self._scale, 0).repeat(self._scale, 1)

    def draw_rover(self, place: Any, color: Any, ahead: Any = None) -> None:
        """A disc, with a dark wedge towards the int32[2] direction `ahead`."""
        x, y = self._offsets_from(place)
        distances = x**2 + y**2
        radius = max(2.5, 0.45 * self._scale)
        self._paint(distances <= radius**2, _OUTLINE)
        inside = distances <= (radius - max(1, self._scale // 8)) ** 2
        if ahead is not None:
            inside &= x * ahead[0] + y * ahead[1] <= 1.2 * abs(x * ahead[1] - y * ahead[0])
        self._paint(inside, color)

    def draw_link(self, start: Any, end: Any, shown: Any) -> None:
        """A dashed line, if the bool[] `shown` holds."""
        if self._xp is np and not shown:
            return
        x, y = self._offsets_from(start)
        dx, dy = (end - start) * self._scale
        length = self._xp.maximum(self._xp.hypot(dx, dy), 1)
        along = (x * dx + y * dy) / length
        across = (x * dy - y * dx) / length
        on_line = (along > 0) & (along < length) & (abs(across) < 0.6 + self._scale / 32)
        self._paint(shown & on_line & (along % 8 < 5), _LINK)

    def draw_trail(self, places: Sequence[Any], color: Sequence[float]) -> None:
        if self._xp is not np:
            raise ValueError("a trail is drawn on the host; leave it out under jit or vmap")
        picture = Image.fromarray(self.pixels)
        path = np.array(places)
        crossings = 1 + np.flatnonzero(self._wrap & (np.abs(np.diff(path, axis=0)).sum(1) > 1))
        pen = ImageDraw.Draw(picture)
        thickness = max(1, self._scale // 5)
        for stretch in np.split(self._middle_of(path), crossings):
            pen.line(stretch.ravel().tolist(), tuple(map(int, color)), thickness)
        self.pixels = np.array(picture)

    def _middle_of(self, place: Any) -> Any:
        return (self._xp.asarray(place) - self._corner) * self._scale + (self._scale - 1) / 2

    def _offsets_from(self, place: Any) -> tuple[Any, Any]:
        """Measure each pixel's x, as [w], and its y, as [h, 1], from the middle of a cell."""
        height, width, _ = self.pixels.shape
        middle = self._middle_of(place)
        return np.arange(width) - middle[0], np.arange(height)[:, None] - middle[1]

    def _paint(self, where: Any, color: Any) -> None:
        self.pixels = self._xp.where(where[..., None], np.array(color, np.uint8), self.pixels)


@jit_method
def _footprint(game: BaseGame, state: EnvState) -> jax.Array:
    return game.sensor.within(state.obstacle_bits, state.position, game.shape, state.size)
