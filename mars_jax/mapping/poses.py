"""Poses say where rovers are and which way they face.

A heading is in degrees from +x towards +y.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

HEADINGS = 36
"""A rover with a camera chooses among so many headings, and frontiers are counted in as many."""

COMPASS = np.arange(HEADINGS, dtype=np.float32) * (360 // HEADINGS)
"""Those headings."""


class Poses(NamedTuple):
    """The int32[R, 2] `positions` of R rovers, as (x, y), and their float32[R] `headings`."""

    positions: jax.Array
    headings: jax.Array


def bearings(offsets: ArrayLike) -> jax.Array:
    """The float32[...] heading along each of [..., 2] offsets, from 0 to under 360."""
    x, y = jnp.moveaxis(jnp.float32(offsets), -1, 0)
    return jnp.degrees(jnp.arctan2(y, x)) % 360


def in_view(bearing: Any, heading: Any, field_of_view: Any, circle: int = 360) -> Any:
    """Whether a bearing is within half the field of view of a heading.

    Args:
        circle: a full turn, if the angles are not in degrees.
    """
    turn = (bearing - heading) % circle
    return (2 * turn <= field_of_view) | (2 * (circle - turn) <= field_of_view)


def turns(start: ArrayLike, end: ArrayLike) -> jax.Array:
    """The degrees from one heading to another, the shorter way or else as end − start."""
    turn = jnp.subtract(end, start)
    return jnp.where(abs(turn) > 180, turn - 360 * jnp.sign(turn), turn)


def faced(headings: ArrayLike, field_of_view: ArrayLike) -> jax.Array:
    """Which of the `COMPASS`'s sectors are wholly in view at each heading, as bool[..., 36]."""
    needed = 2 * abs(turns(jnp.asarray(headings)[..., None], COMPASS)) + COMPASS[1]
    return (needed <= field_of_view) | (jnp.asarray(field_of_view) >= 360)
