"""The forager ids."""

from mars_jax.core.observations import COLORS, Cell
from mars_jax.variants.forager import foragax
from mars_jax.variants.forager.config import ForagerConfig
from mars_jax.variants.forager.objects import Biome, Delay, Kind
from mars_jax.variants.forager.schedules import Fourier, SquareWave

_BLUE, _WHITE, _GREEN, _PURPLE = (0, 114, 178), (250, 250, 245), (0, 158, 115), (140, 40, 150)

ICE = Kind("ice", _BLUE, 30, respawn=Delay.normal(300, 30), anywhere=True)
CLAY = Kind("clay", _WHITE, 1, respawn=Delay.uniform(9, 11), anywhere=True)
SAND_TRAP = Kind("sand trap", _PURPLE, -5, respawn=Delay.uniform(9, 11), anywhere=True)
WALL = Kind("wall", COLORS[Cell.OBSTACLE], blocking=True)

_WEST, _EAST = (
    Kind(name, color, SquareWave(2000, first, -first), respawn=Delay.uniform(9, 11), anywhere=True)
    for name, color, first in (("frost", _BLUE, 1), ("salt", _WHITE, -1))
)
_QUARTERS = [
    Biome(
        (x, y),
        (x + 12, y + 12),
        {
            Kind(
                f"mineral {i + 1}",
                color,
                Fourier(seed=i),
                respawn=Delay.uniform(20, 40),
                anywhere=True,
            ): 0.15,
            WALL: 0.1,
        },
    )
    for i, (x, y, color) in enumerate(
        [(1, 1, _BLUE), (16, 1, _WHITE), (1, 16, _GREEN), (16, 16, _PURPLE)]
    )
]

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
        biomes=(Biome((1, 2), (5, 13), {_WEST: 0.25}), Biome((10, 2), (14, 13), {_EAST: 0.25})),
        max_steps_in_episode=4000,
    ),
    "MarsForager-Big-v0": ForagerConfig(
        grid_size=(29, 29), biomes=tuple(_QUARTERS), max_steps_in_episode=10_000
    ),
    **foragax.CONFIGS,
}
