"""Open warehouses."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels.bitmap import Shape
from mars_jax.variants.waypoints.floor_plans.drafting import Boxes, Dice, FloorPlan, Spans, painted

# The least and the most of each length.
_ZONE = 70, 170
_GANGWAY = 8, 18
_AISLE = 10, 30
_PILLAR = 3, 6
_BETWEEN_PILLARS = 60, 150
# The same for the depth and the length of racks, pallets and the legs of open shelves.
_STOCK = np.array([[(8, 24), (40, 130)], [(8, 16), (10, 24)], [(1, 2), (1, 2)]], np.int32)
_MOST_IN_LINE = 12

# In percent, the least and the most of a building's zones that are stocked, and of a zone's places.
_STOCKED = 30, 100
_TAKEN = 60, 110


@dataclasses.dataclass(frozen=True)
class Warehouse(FloorPlan):
    """One hall with pillars. Each of its zones has rows of one kind of stock, or is empty."""

    def walls(self, dice: Dice, shape: Shape) -> jax.Array:
        return painted(shape, _stock(dice, shape), _pillars(dice, shape))


def _stock(dice: Dice, shape: Shape) -> Boxes:
    """Draw the stock, as [rows of zones, columns of zones, rows of places, columns of places]."""
    rows, columns = (
        Spans.whole(side).cut(dice.between(*_ZONE, (side // _ZONE[0] + 1,))) for side in shape
    )
    zones = len(rows.low), len(columns.low), 1, 1
    sizes = jnp.asarray(_STOCK)[dice.between(0, len(_STOCK) - 1, zones)]
    depth, length = (dice.between(sizes[..., i, 0], sizes[..., i, 1], zones) for i in (0, 1))
    is_turned = dice.chance(50, zones)
    places = np.arange(_MOST_IN_LINE, dtype=np.int32)

    def in_line(zone: Spans, size: jax.Array, number: np.ndarray) -> tuple[Spans, jax.Array]:
        floor = zone.grown(-dice.between(*_GANGWAY, zones))
        low = floor.low + number * (size + dice.between(*_AISLE, zones))
        item = Spans(low, floor.high).first(size)
        return item, 2 * item.length > jnp.minimum(size, floor.length)

    across = columns.indexed(np.s_[:, None, None])
    down = rows.indexed(np.s_[:, None, None, None])
    x, fits_across = in_line(across, jnp.where(is_turned, depth, length), places)
    y, fits_down = in_line(down, jnp.where(is_turned, length, depth), places[:, None])
    fits = fits_across & fits_down
    is_stocked = dice.chance(dice.between(*_STOCKED), zones)
    is_stocked |= ~(is_stocked & fits).any()  # Or a third of the smallest would be one bare hall.
    return Boxes(x, y, fits & is_stocked & dice.chance(dice.between(*_TAKEN, zones), fits.shape))


def _pillars(dice: Dice, shape: Shape) -> Boxes:
    side = dice.between(*_PILLAR)

    def along(length: int) -> Spans:
        apart = dice.between(*_BETWEEN_PILLARS)
        low = apart // 2 + apart * np.arange(length // _BETWEEN_PILLARS[0] + 1, dtype=np.int32)
        return Spans(low, low + side)

    height, width = shape
    return Boxes(along(width), along(height).indexed(np.s_[:, None]))
