"""The kinds of cell that teams and headings add to an observation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import observations
from mars_jax.core.observations import Cell, View, known_cells
from mars_jax.core.state import EnvState
from mars_jax.mapping.known_map import FACING, TEAMMATE

# Their grays differ too, from each other and from those of `Cell`.
_COLORS = (
    *observations.COLORS,
    (40, 120, 200),
    (255, 255, 180),
    (150, 255, 130),
    (230, 60, 130),
    (0, 190, 110),
)
NOWHERE = np.full(2, -(2**20), np.int32)
"""A position that no map or aperture shows."""


def widened(view: View, has_heading: bool) -> View:
    """A single rover's view, with room for teammates and perhaps for headings."""
    colors = _COLORS if has_heading else _COLORS[:FACING]
    return dataclasses.replace(view, colors=colors, has_more_kinds=True)


def observe(
    view: View, state: EnvState, heading: jax.Array | None, teammates: jax.Array | None = None
) -> jax.Array:
    """What one rover sees of its own state, and of teammates at int32[n, 2] (x, y) or `NOWHERE`."""
    if view.aperture:
        place: Any = np.array(view.aperture[::-1], np.int32) // 2
        cells = known_cells(state, view.aperture)
        teammates = None if teammates is None else teammates - state.position + place
    else:  # Without the rover, a map that a team shares is unpacked once for all.
        place = state.position
        cells = known_cells(state.replace(position=NOWHERE))
    if teammates is not None:
        at_teammates = cells.at[teammates[:, 1], teammates[:, 0]]
        cells = at_teammates.set(TEAMMATE, mode="drop", wrap_negative_indices=False)
    y, x = np.indices(cells.shape, np.int32, sparse=True)
    itself = jnp.uint8(Cell.ROVER if heading is None else FACING + heading)
    return view.show(jnp.where((x == place[0]) & (y == place[1]), itself, cells))
