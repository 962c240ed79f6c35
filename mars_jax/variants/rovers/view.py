"""The kinds of cell that teams and headings add to an observation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core import _pytree, bitmap, observations
from mars_jax.core.observations import Cell, View, known_cells
from mars_jax.core.state import EnvState

TEAMMATE = 5
FACING = 6
"""With a heading, the rover's cell is this plus the action that it faces."""

# Their grays differ too, from each other and from those of `Cell`.
_COLORS = (
    *observations.COLORS,
    (40, 120, 200),
    (255, 255, 180),
    (150, 255, 130),
    (230, 60, 130),
    (0, 190, 110),
)
_NOWHERE = np.array([-1, -1], np.int32)


def widened(view: View, has_heading: bool) -> View:
    """A single rover's view, with room for teammates and perhaps for headings."""
    return dataclasses.replace(view, colors=_COLORS if has_heading else _COLORS[:FACING])


def decode(observation: jax.Array) -> jax.Array:
    """One rover's observation, of any type -> uint8[h, w] as the `"grid"` type has it."""
    return observations.decode(observation, _COLORS)


def observe(
    view: View, state: EnvState, heading: jax.Array | None, group: jax.Array | None = None
) -> jax.Array:
    """What one rover sees of its own state, and of the packed cells on which its `group` stands."""
    if view.aperture:
        place: Any = np.array(view.aperture[::-1], np.int32) // 2
        cells = known_cells(state, view.aperture)
        group = None if group is None else bitmap.crop(group, state.position - place, view.aperture)
    else:  # Without the rover, a map that a team shares is unpacked once for all.
        place, cells = state.position, known_cells(_pytree.changed(state, position=_NOWHERE))
    if group is not None:
        cells = jnp.where(bitmap.unpack(group, cells.shape[1]), np.uint8(TEAMMATE), cells)
        cells = lax.optimization_barrier(cells)
    y, x = np.indices(cells.shape, np.int32, sparse=True)
    itself = jnp.uint8(Cell.ROVER if heading is None else FACING + heading)
    return view.show(jnp.where((x == place[0]) & (y == place[1]), itself, cells))
