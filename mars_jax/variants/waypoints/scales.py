"""Checking the size of a level's cells against that of a game in metres."""

import dataclasses

import jax
import numpy as np

from mars_jax.core.level import Level
from mars_jax.host import checks

_SQUARE_WITHIN = 0.01


def filled(level: Level, metres: float | None, advice: str) -> Level:
    """Give a level without a scale this one, if there is one, and `check` it."""
    own = np.asarray(jax.device_get(level.cell_metres))
    if not own.all():
        if metres is None:
            raise ValueError(
                "the map has no scale, which a game in metres needs; give the size of a cell with "
                f"{checks.argument('metres_per_cell')}"
            )
        level = dataclasses.replace(level, cell_metres=np.where(own > 0, own, np.float32(metres)))
    check(level, metres, advice)
    return level


def check(level: Level, metres: float | None, advice: str) -> None:
    """Refuse cells that are not square or, with some advice, not of this size."""
    sides = np.asarray(level.cell_metres)
    is_square = np.allclose(sides[..., 0], sides[..., 1], rtol=_SQUARE_WITHIN)
    if not is_square or (level.cell_skew > _SQUARE_WITHIN * sides[..., 0]).any():
        raise ValueError("a game in metres needs square cells, and this map's are not")
    if metres and not np.allclose(sides, metres, rtol=_SQUARE_WITHIN):
        found = " and ".join(f"{x:g}" for x in np.unique(sides.mean(-1)))
        raise ValueError(
            f"the cells of the map are {found} m, but those of the environment {metres:g} m; "
            f"{advice}"
        )
