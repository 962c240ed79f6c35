"""The worlds of continual-foragax 0.58.0."""

import functools
import itertools

from mars_jax.core.observations import COLORS, Cell
from mars_jax.variants.forager.config import ForagerConfig
from mars_jax.variants.forager.objects import Biome, Delay, Kind, Renewal
from mars_jax.variants.forager.schedules import RandomFourier, SquareWave

_OYSTER = 124, 61, 81
_CHANTERELLE = 218, 145, 0
_MOREL = 63, 30, 25
WALL = Kind("wall", COLORS[Cell.OBSTACLE], blocking=True)

_world = functools.partial(
    ForagerConfig, timing="foragax", wrap=True, occlusion=False, max_steps_in_episode=10_000
)
_roaming = functools.partial(Kind, respawn=Delay.uniform(9, 10), anywhere=True)


def _two_biomes() -> ForagerConfig:
    morel = Kind("morel", _MOREL, 30, respawn=Delay.normal(300, 30))
    oyster = Kind("oyster", _OYSTER, 1, respawn=Delay.normal(10, 1))
    deathcap = Kind("deathcap", (193, 178, 30), -1, respawn=Delay.normal(10, 1))
    west = Biome((3, 0), (5, 15), {morel: 0.5})
    return _world(biomes=(west, Biome((10, 0), (12, 15), {deathcap: 0.25, oyster: 0.5})))


def _mushrooms(side: str, period: int, mean: int, oyster: int, chanterelle: int) -> list[Kind]:
    """Make mushrooms that pay the mean plus a swing for half a period, and then less it."""
    swings = ("oyster", _OYSTER, oyster), ("chanterelle", _CHANTERELLE, chanterelle)
    return [
        _roaming(f"{side} {name}", color, SquareWave(period, mean + up, mean - up), expiry=500)
        for name, color, up in swings
    ]


def _strip(x: int, kinds: list[Kind], overlay: bool = True) -> Biome:
    counts = {**dict.fromkeys(kinds, 15), WALL: 4}
    return Biome((x, 0), (x + 4, 15), counts=counts, overlay=overlay)


def _plain_with(*strips: Biome) -> ForagerConfig:
    plain = Biome((0, 0), (24, 15), counts={WALL: 24})
    return _world(grid_size=(15, 24), biomes=(plain, *strips))


def _relearning() -> ForagerConfig:
    west = _mushrooms("west", period=500_000, mean=-5, oyster=9, chanterelle=3)
    east = _mushrooms("east", period=500_000, mean=-5, oyster=-3, chanterelle=-9)
    return _plain_with(_strip(4, west), _strip(16, east))


def _asymmetric() -> ForagerConfig:
    west = _mushrooms("west", period=200_000, mean=1, oyster=3, chanterelle=-3)
    morel = _roaming("morel", _MOREL, 10, respawn=Delay.uniform(540, 659), expiry=1200)
    # Foragax keeps the plain's walls only under objects whose rewards change.
    return _plain_with(_strip(4, west), _strip(16, [morel], overlay=False))


def _unending(renewals: int | None) -> ForagerConfig:
    renewal = Renewal(10_000, renewals)
    fields = []
    cores = []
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
    "MarsForager-Asymmetric-v0": _asymmetric(),
    "MarsForager-Unending-v0": _unending(renewals=1),  # As in continual-foragax 0.55.0.
    "MarsForager-Unending-v1": _unending(renewals=None),
}
FORAGAX_IDS = {
    "ForagaxTwoBiomeLarge-v1": "MarsForager-TwoBiomeLarge-v0",
    "ForagaxSquareWaveTwoBiome-v11": "MarsForager-Relearning-v0",
    "ForagaxNeverEndingRelearning-v1": "MarsForager-Relearning-v0",
    "ForagaxSquareWaveAsymmetricTwoBiome-v1": "MarsForager-Asymmetric-v0",
    "ForagaxBig-v5": "MarsForager-Unending-v1",
    "ForagaxUnendingTasks-v1": "MarsForager-Unending-v1",
}
