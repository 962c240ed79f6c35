"""The generated maps on which scout learns to explore buildings."""

from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage

import mars_jax
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.variants import families
from mars_jax.variants.waypoints.buildings import Enlarged
from mars_jax.variants.waypoints.floor_plans.offices import Offices
from mars_jax.variants.waypoints.floor_plans.warehouses import Warehouse

CELL_METRES = 0.1
SHAPE = 256, 512
SMALLEST = 132, 200
LEAST_FLOOR = 5000


class Kind(NamedTuple):
    """So many `shares` of the maps have this terrain. A part of those, `scanned`, is ragged."""

    terrain: Enlarged
    shape: Shape
    shares: int
    scanned: float


_BARE = Enlarged(Offices(furnished=0), 1)
_FURNISHED = Enlarged(Offices(furnished=100), 1)
_ONE_WING = 132, 448
KINDS = [
    Kind(_BARE, _ONE_WING, 14, 0),
    Kind(_BARE, SHAPE, 9, 0.1),
    Kind(_FURNISHED, _ONE_WING, 6, 0.8),
    Kind(_FURNISHED, SHAPE, 3, 0.7),
    Kind(Enlarged(Warehouse(), 1), SHAPE, 7, 0.2),
    Kind(Enlarged(families.Rooms(), 6), SHAPE, 1, 0.3),
    Kind(Enlarged(families.Caves(), 6), SHAPE, 1, 0),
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
        free = _part_of(rng, ~np.asarray(_walls(kind.terrain, kind.shape, key)))
        if rng.random() < kind.scanned:
            free = _as_a_robot_maps(rng, _slanted(rng, _littered(rng, free)))
        free = _largest_region(free)
        if free.sum() >= LEAST_FLOOR:
            y, x = np.argwhere(free)[0]
            level = mars_jax.Level(~free, (int(x), int(y)))
            levels.append(level.with_scale(CELL_METRES, CELL_METRES))
    return levels


@jax.jit(static_argnums=(0, 1))
def _walls(terrain: Enlarged, shape: Shape, key: jax.Array) -> jax.Array:
    return bitmap.unpack(terrain(key, shape), shape[1])


def _part_of(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    """Wall off a part. Small buildings have short episodes, so more of them end in a run."""
    height, width = np.minimum(rng.integers(SMALLEST, np.multiply(SHAPE, 1.3)), free.shape) - 2
    return np.pad(free[:height, :width], 1)[:: rng.choice([1, -1]), :: rng.choice([1, -1])]


def _littered(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    """Strew legs of chairs and the like near walls. The floor among them is often out of reach."""
    is_near_a_wall = ndimage.distance_transform_edt(free) < rng.uniform(6, 14)
    is_messy = ndimage.gaussian_filter(rng.normal(size=free.shape), 8) > 0
    chance = rng.uniform(0, 0.04) * (is_near_a_wall & is_messy) + rng.uniform(0, 0.002)
    return free & (rng.random(free.shape) > chance)


def _slanted(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    turned = ndimage.rotate(np.float32(free), rng.normal(0, 10), order=1, reshape=False) > 0.7
    return np.pad(turned[1:-1, 1:-1], 1)


def _as_a_robot_maps(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    """Keep the floor that scans from some places show. Such a map has specks and ragged edges."""
    liking = ndimage.gaussian_filter(rng.normal(size=free.shape), 40)
    is_toured = liking >= np.quantile(liking, rng.uniform(0, 0.6))
    is_stop = free & is_toured & (rng.random(free.shape) < 1 / 150)

    stops = np.argwhere(is_stop).T[..., None, None]
    bearings = rng.uniform(0, 2 * np.pi, (is_stop.sum(), 160, 1))
    rays = stops + np.stack([np.sin(bearings), np.cos(bearings)]) * np.arange(0, 60, 0.7)
    y, x = (
        np.rint(axis).astype(int).clip(0, side - 1)
        for axis, side in zip(rays, free.shape, strict=True)
    )
    is_shown = np.logical_and.accumulate(free[y, x], axis=-1)
    shown = np.zeros_like(free)
    shown[y[is_shown], x[is_shown]] = True
    return shown


def _largest_region(free: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(free)
    return free & (labels == np.bincount(labels[free], minlength=1).argmax())
