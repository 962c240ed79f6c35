"""What a scan from any cell would see."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core import bitmap
from mars_jax.core.bitmap import EMPTY, Shape
from mars_jax.core.lidar import RAYS_PER_WORD, Lidar, ray_cells, ray_masks, ray_paths
from mars_jax.core.sensor import as_sensor
from mars_jax.core.state import DIRECTIONS


def count_in_sight(
    lidar: Lidar, obstacles: jax.Array, wanted: jax.Array, shape: Shape
) -> jax.Array:
    """int32[H, W]: how many of the packed `wanted` cells a scan from each cell would see.

    This is the ring sweep from all cells at once. The rays must fit one word.
    """
    (masks,) = ray_masks(lidar)
    _, ys, xs = np.array(ray_cells(lidar), np.int32).T
    obstacles, wanted = (bitmap.unpack(cells, shape[1]) for cells in (obstacles, wanted))
    kinds = jnp.pad(obstacles + 2 * wanted.astype(jnp.uint8), lidar.reach)

    def visit(carry: tuple[jax.Array, jax.Array], cell: tuple[jax.Array, ...]) -> tuple:
        (alive, counts), (y, x, rays) = carry, cell
        kind = lax.dynamic_slice(kinds, (y, x), obstacles.shape, allow_negative_indices=False)
        counts += (kind == 2) & (alive & rays != 0)
        return (jnp.where(kind == 1, alive & ~rays, alive), counts), None

    first = jnp.full(obstacles.shape, ~EMPTY), jnp.zeros(obstacles.shape, jnp.int32)
    return lax.scan(visit, first, (ys, xs, masks[ys, xs]), unroll=16)[0][1]


def sees_any(lidar: Lidar, obstacles: jax.Array, wanted: jax.Array, shape: Shape) -> jax.Array:
    """Packed maps -> the cells from which a scan would see a wanted one, packed."""

    def inwards(seen: jax.Array, offsets: Any) -> tuple[jax.Array, None]:
        def at(cells: jax.Array) -> jax.Array:
            return jax.vmap(lambda offset: bitmap.crop(cells, offset, shape))(offsets)

        return at(wanted) | seen & ~at(obstacles), None

    none = jnp.broadcast_to(wanted ^ wanted, (lidar.rays, *wanted.shape))
    return lax.reduce_or(lax.scan(inwards, none, ray_paths(lidar), reverse=True)[0], (0,))


def shows_neighbours(lidar: Lidar) -> bool:
    """Whether every scan reveals the four cells beside the rover."""
    return all(ray_masks(lidar)[:, y, x].any() for x, y in lidar.reach + DIRECTIONS)


def model_of(sensor: Any, usual_reach: int) -> Lidar:
    """The sensor itself if `count_in_sight` takes it, or else a LIDAR of its reach."""
    if isinstance(sensor, Lidar) and sensor.rays <= RAYS_PER_WORD:
        return sensor
    return Lidar(as_sensor(sensor).reach_or(usual_reach) if sensor else usual_reach, RAYS_PER_WORD)
