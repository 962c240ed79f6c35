"""What a scan from any cell would see."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax import tasks
from mars_jax.core.sensor import Lidar
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.rays import RAYS_PER_WORD, ray_cells, ray_masks, ray_paths


def count_in_sight(
    lidar: Lidar, obstacles: jax.Array, wanted: jax.Array, shape: Shape
) -> jax.Array:
    """How many of the packed `wanted` cells a scan from each cell would see, as int32[H, W].

    This is the ring sweep from all cells at once, a quadrant at a time: its rays fit one byte, as
    long as all of them fit one word.
    """
    height, width = shape
    reach = lidar.reach
    y, x, rays, counted = _quadrants(lidar)
    # Laid out in one row with gaps, a map is shifted along both axes by a single slice.
    stride = width + reach
    margins = ((reach + 1, reach + 1), (0, reach))
    obstacles, wanted = (
        jnp.pad(bitmap.unpack(cells, width) * np.uint8(255), margins).ravel()
        for cells in (obstacles, wanted)
    )

    def visit(carry: tuple[jax.Array, jax.Array], cell: tuple[jax.Array, ...]) -> tuple:
        alive, counts = carry
        offset, rays, counted = cell
        blocks, wants = (
            lax.dynamic_slice(cells, (offset,), alive.shape, allow_negative_indices=False)
            for cells in (obstacles, wanted)
        )
        return (alive & ~(blocks & rays), counts + jnp.minimum(alive & wants & counted, 1)), None

    def sweep(counts: jax.Array, cells: Any) -> tuple[jax.Array, None]:
        every_ray = jnp.full(counts.shape, 255, jnp.uint8)
        (_, counts), _ = lax.scan(visit, (every_ray, counts), cells, unroll=8)
        return counts, None

    none = jnp.zeros(height * stride, np.min_scalar_type(len(ray_cells(lidar))))
    counts, _ = lax.scan(sweep, none, ((y + 1) * stride + x - reach, rays, counted))
    return counts.reshape(height, stride)[:, :width].astype(jnp.int32)


@functools.lru_cache(maxsize=64)
def _quadrants(lidar: Lidar) -> tuple[np.ndarray, ...]:
    """List each quadrant's y, x, rays through a cell, and those if it counts, as [4, cells].

    Quadrants share only cells on the axes, which all their rays reach by one path.
    """
    (masks,) = ray_masks(lidar)
    quadrants = []
    counted = set[tuple[int, int]]()
    bounds = [-(-lidar.rays * quarter // 4) for quarter in range(5)]
    for first, last in itertools.pairwise(bounds):
        through = masks >> first & (1 << last - first) - 1
        cells = [(y, x) for _, y, x in ray_cells(lidar) if through[y, x]]
        quadrants.append([(*at, through[at], through[at] * (at not in counted)) for at in cells])
        counted |= set(cells)
    longest = max(map(len, quadrants))
    padded = [cells + [(0, 0, 0, 0)] * (longest - len(cells)) for cells in quadrants]
    y, x, rays, own = np.array(padded, np.int32).transpose(2, 0, 1)
    return y, x, rays.astype(np.uint8), own.astype(np.uint8)


def sees_any(lidar: Lidar, obstacles: jax.Array, wanted: jax.Array, shape: Shape) -> jax.Array:
    """Find the packed cells from which a scan would see a wanted one."""

    def inwards(seen: jax.Array, offsets: Any) -> tuple[jax.Array, None]:
        def at(cells: jax.Array) -> jax.Array:
            return jax.vmap(lambda offset: bitmap.crop(cells, offset, shape))(offsets)

        return at(wanted) | seen & ~at(obstacles), None

    none = jnp.broadcast_to(wanted ^ wanted, (lidar.rays, *wanted.shape))
    by_ray, _ = lax.scan(inwards, none, ray_paths(lidar), reverse=True)
    return lax.reduce_or(by_ray, (0,))


def shows_neighbours(lidar: Lidar) -> bool:
    """Whether every scan reveals the four cells beside the rover."""
    return all(ray_masks(lidar)[:, y, x].any() for x, y in lidar.reach + DIRECTIONS)


def model_of(sensor: Any, shape: Shape) -> Lidar:
    """The sensor itself if `count_in_sight` takes it, or else a LIDAR of its reach.

    For a sensor that states no reach, the model has that of the tier nearest in size.
    """
    if isinstance(sensor, Lidar) and sensor.rays <= RAYS_PER_WORD:
        return sensor
    usual = tasks.CONFIGS[tasks.nearest_tier(shape)].lidar_range
    return Lidar(sensor.reach_or(usual) if sensor else usual, RAYS_PER_WORD)
