"""What a critic is told of the true map: how much is still unseen, and how far off that lies."""

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.kernels import bitmap, grid_search
from mars_jax.kernels.bitmap.block_counts import any_in_blocks
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.layouts import Layout

_BANDS = 16
_BAND = 4


def unseen_ground(
    layout: Layout, counted: jax.Array, explored: jax.Array, positions: jax.Array
) -> jax.Array:
    """Sum up the unseen ground as a float32 vector, from the packed counted and explored cells.

    Distances are from the nearest of the int32[R, 2] positions.
    """
    side = min(2 * layout.block + 2, bitmap.WORD)
    unseen_cells = counted & ~explored
    ground, unseen = (
        stored(bitmap.pack(stored(any_in_blocks(cells, side, layout.shape[1]))))
        for cells in (counted, unseen_cells)
    )
    shape = -(-layout.shape[0] // side), -(-layout.shape[1] // side)

    def drive_on(reached: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        reached = grid_search.spread(reached, ground, _BAND)
        return reached, bitmap.count(unseen & ~reached)

    rovers = bitmap.union(bitmap.single(position // side, shape) for position in positions)
    _, beyond = lax.scan(drive_on, rovers, length=_BANDS)
    # The patches of about a range that hold unseen ground tell how long a tour of it would be.
    patches = [any_in_blocks(unseen, size, shape[1]).sum() * size / 80 for size in (2, 4, 8)]
    area = bitmap.count(unseen_cells) / layout.reach**2
    extents = [area / 4, jnp.sqrt(area), *patches]
    parts = [jnp.stack(extents), jnp.log1p(beyond) / 4, beyond > 0]
    return jnp.concatenate(parts, dtype=jnp.float32)
