"""The three worlds of continual-foragax 0.55.0."""

import functools
import itertools

from mars_jax.core.observations import COLORS, Cell
from mars_jax.variants.forager.config import ForagerConfig
from mars_jax.variants.forager.objects import Biome, Delay, Kind, Renewal
from mars_jax.variants.forager.schedules import RandomFourier, SquareWave

_OYSTER, _CHANTERELLE = (124, 61, 81), (218, 145, 0)
WALL = Kind("wall", COLORS[Cell.OBSTACLE], blocking=True)

_world = functools.partial(
    ForagerConfig, timing="foragax", wrap=True, occlusion=False, max_steps_in_episode=10_000
)
_roaming = functools.partial(Kind, respawn=Delay.uniform(9, 10), anywhere=True)


def _two_biomes() -> ForagerConfig:
    morel = Kind("morel", (63, 30, 25), 30, respawn=Delay.normal(300, 30))
    oyster = Kind("oyster", _OYSTER, 1, respawn=Delay.normal(10, 1))
    deathcap = Kind("deathcap", (193, 178, 30), -1, respawn=Delay.normal(10, 1))
    west = Biome((3, 0), (5, 15), {morel: 0.5})
    return _world(biomes=(west, Biome((10, 0), (12, 15), {deathcap: 0.25, oyster: 0.5})))


def _relearning() -> ForagerConfig:
    def strip(side: str, x: int, oyster: int, chanterelle: int) -> Biome:
        swings = ("oyster", _OYSTER, oyster), ("chanterelle", _CHANTERELLE, chanterelle)
        kinds = [
            _roaming(f"{side} {name}", color, SquareWave(500_000, -5 + up, -5 - up), expiry=500)
            for name, color, up in swings
        ]
        counts = {**dict.fromkeys(kinds, 15), WALL: 4}
        return Biome((x, 0), (x + 4, 15), counts=counts, overlay=True)

    plain = Biome((0, 0), (24, 15), counts={WALL: 24})
    biomes = plain, strip("west", 4, 9, 3), strip("east", 16, -3, -9)
    return _world(grid_size=(15, 24), biomes=biomes)


def _unending(renewals: int | None) -> ForagerConfig:
    renewal, fields, cores = Renewal(10_000, renewals), [], []
    for number, (y, x) in enumerate(itertools.product((3, 17), repeat=2), 1):
        looks: dict = {"color": (0, 158, 115), "random_color": True, "family": "food"}
        counts = {_roaming(f"food {number}", reward=RandomFourier(), **looks): 17}
        fields.append(Biome((x, y), (x + 9, y + 9), counts=counts, overlay=True, renewal=renewal))
        cores.append(Biome((x + 3, y + 3), (x + 6, y + 6), counts={WALL: 6}, renewal=renewal))
    return _world(
        grid_size=(28, 28),
        biomes=(Biome((0, 0), (28, 28), counts={WALL: 79}), *fields, *cores),
        observation_type="rgb",
        centred_rewards=True,
        hint=(10, 100),
    )


CONFIGS = {
    "MarsForager-TwoBiomeLarge-v0": _two_biomes(),
    "MarsForager-Relearning-v0": _relearning(),
    # Foragax counts only a biome's first generation of objects, so each renews just once.
    "MarsForager-Unending-v0": _unending(renewals=1),
    "MarsForager-Unending-v1": _unending(renewals=None),
}
FORAGAX_IDS = {
    "ForagaxTwoBiomeLarge-v1": "MarsForager-TwoBiomeLarge-v0",
    "ForagaxSquareWaveTwoBiome-v11": "MarsForager-Relearning-v0",
    "ForagaxBig-v5": "MarsForager-Unending-v0",
}
