"""Continual Mars: biomes, samples that come back and rewards that drift. Episodes never end."""

from mars_jax.variants.forager import drawing
from mars_jax.variants.forager.config import ForagerConfig
from mars_jax.variants.forager.objects import Biome, Delay, Kind, Renewal, Zones
from mars_jax.variants.forager.presets import CONFIGS
from mars_jax.variants.forager.schedules import (
    Constant,
    Fourier,
    RandomFourier,
    Series,
    Sine,
    SquareWave,
)
from mars_jax.variants.forager.weather import load_series

__all__ = [
    "CONFIGS",
    "Biome",
    "Constant",
    "Delay",
    "ForagerConfig",
    "Fourier",
    "Kind",
    "RandomFourier",
    "Renewal",
    "Series",
    "Sine",
    "SquareWave",
    "Zones",
    "drawing",
    "load_series",
]
