"""The forager ids."""

import functools

from mars_jax.core.observations import Color
from mars_jax.variants.forager import foragax
from mars_jax.variants.forager.config import ForagerConfig
from mars_jax.variants.forager.objects import Biome, Delay, Kind
from mars_jax.variants.forager.schedules import Fourier, SquareWave

_BLUE = (0, 114, 178)
_WHITE = (250, 250, 245)
_GREEN = (0, 158, 115)
_PURPLE = (140, 40, 150)

_roaming = functools.partial(Kind, respawn=Delay.uniform(9, 11), anywhere=True)

ICE = _roaming("ice", _BLUE, 30, respawn=Delay.normal(300, 30))
CLAY = _roaming("clay", _WHITE, 1)
SAND_TRAP = _roaming("sand trap", _PURPLE, -5)

_FROST = _roaming("frost", _BLUE, SquareWave(2000, 1, -1))
_SALT = _roaming("salt", _WHITE, SquareWave(2000, -1, 1))


def _quarter(number: int, x: int, y: int, color: Color) -> Biome:
    reward = Fourier(seed=number - 1)
    respawn = Delay.uniform(20, 40)
    mineral = _roaming(f"mineral {number}", color, reward, respawn=respawn)
    return Biome((x, y), (x + 12, y + 12), {mineral: 0.15, foragax.WALL: 0.1})


_CORNERS = (1, 1, _BLUE), (16, 1, _WHITE), (1, 16, _GREEN), (16, 16, _PURPLE)
_QUARTERS = tuple(_quarter(number, *corner) for number, corner in enumerate(_CORNERS, 1))

CONFIGS = {
    "MarsForager-TwoBiome-v0": ForagerConfig(
        num_obstacles=4,
        biomes=(
            Biome((1, 2), (5, 13), {ICE: 0.15}),
            Biome((10, 2), (14, 13), {CLAY: 0.25, SAND_TRAP: 0.1}),
        ),
    ),
    "MarsForager-SquareWave-v0": ForagerConfig(
        num_obstacles=4,
        biomes=(Biome((1, 2), (5, 13), {_FROST: 0.25}), Biome((10, 2), (14, 13), {_SALT: 0.25})),
        max_steps_in_episode=4000,
    ),
    "MarsForager-Big-v0": ForagerConfig(
        grid_size=(29, 29), biomes=_QUARTERS, max_steps_in_episode=10_000
    ),
    **foragax.CONFIGS,
}
