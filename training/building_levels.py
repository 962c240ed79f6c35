"""The generated maps on which scout learns to explore buildings."""

from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage

import mars_jax
from mars_jax.kernels import bitmap
from mars_jax.variants import families
from mars_jax.variants.waypoints.buildings import Enlarged
from mars_jax.variants.waypoints.floor_plans.offices import Offices
from mars_jax.variants.waypoints.floor_plans.warehouses import Warehouse

CELL_METRES = 0.1
SHAPE = 256, 512
SMALLEST = 110, 160
LEAST_FLOOR = 5000


class Kind(NamedTuple):
    """So many `shares` of the maps have this terrain. A part of those, `scanned`, is ragged."""

    terrain: Enlarged
    shares: int
    scanned: float


KINDS = [
    Kind(Enlarged(Offices(furnished=0), 1), 19, 0.1),
    Kind(Enlarged(Offices(furnished=100), 1), 10, 0.6),
    Kind(Enlarged(Warehouse(), 1), 10, 0.2),
    Kind(Enlarged(families.Rooms(), 6), 2, 0.3),
    Kind(Enlarged(families.Caves(), 6), 1, 0),
    Kind(Enlarged(families.Maze(corridor=3), 6), 1, 0),
]


def generate(count: int, seed: int) -> list[mars_jax.Level]:
    """Draw maps of many sizes, each a part of a larger building."""
    rng = np.random.default_rng(seed)
    shares = np.array([kind.shares for kind in KINDS])
    levels: list[mars_jax.Level] = []
    while len(levels) < count:
        kind = KINDS[rng.choice(len(KINDS), p=shares / shares.sum())]
        # No task of the train or the test split has such a key.
        key = jax.random.key(rng.integers(2**30, 2**31))
        free = _part_of(rng, ~np.asarray(_walls(kind.terrain, key)))
        if rng.random() < kind.scanned:
            free = _as_a_robot_maps(rng, _slanted(rng, free))
        free = _largest_region(free)
        if free.sum() >= LEAST_FLOOR:
            y, x = np.argwhere(free)[0]
            level = mars_jax.Level(~free, (int(x), int(y)))
            levels.append(level.with_scale(CELL_METRES, CELL_METRES))
    return levels


@jax.jit(static_argnums=0)
def _walls(terrain: Enlarged, key: jax.Array) -> jax.Array:
    return bitmap.unpack(terrain(key, SHAPE), SHAPE[1])


def _part_of(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    """Wall off a part. Small buildings have short episodes, so more of them end in a run."""
    height, width = np.minimum(rng.integers(SMALLEST, np.multiply(SHAPE, 1.3)), SHAPE) - 2
    return np.pad(free[:height, :width], 1)[:: rng.choice([1, -1]), :: rng.choice([1, -1])]


def _slanted(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    turned = ndimage.rotate(np.float32(free), rng.normal(0, 15), order=1, reshape=False) > 0.7
    return np.pad(turned[1:-1, 1:-1], 1)


def _as_a_robot_maps(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    """Keep the floor that scans from some places show. Such a map has specks and ragged edges."""
    cluttered = free & (rng.random(free.shape) > rng.uniform(0, 0.004))
    liking = ndimage.gaussian_filter(rng.normal(size=free.shape), 40)
    is_toured = liking >= np.quantile(liking, rng.uniform(0, 0.6))
    is_stop = cluttered & is_toured & (rng.random(free.shape) < 1 / 250)

    stops = np.argwhere(is_stop).T[..., None, None]
    bearings = rng.uniform(0, 2 * np.pi, (is_stop.sum(), 240, 1))
    rays = stops + np.stack([np.sin(bearings), np.cos(bearings)]) * np.arange(0, 70, 0.7)
    y, x = (
        np.rint(axis).astype(int).clip(0, side - 1)
        for axis, side in zip(rays, free.shape, strict=True)
    )
    is_shown = np.logical_and.accumulate(cluttered[y, x], axis=-1)
    shown = np.zeros_like(free)
    shown[y[is_shown], x[is_shown]] = True
    return shown


def _largest_region(free: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(free)
    return free & (labels == np.bincount(labels[free], minlength=1).argmax())
