"""The work that a waypoint game's first state and its steps share: scan, and update the graph."""

import math
from typing import NamedTuple

import jax
import numpy as np

from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import surveying
from mars_jax.mapping.layouts import Layout
from mars_jax.mapping.poses import Poses
from mars_jax.mapping.scanned import Scanned
from mars_jax.variants.waypoints.scanner import Scanner
from mars_jax.variants.waypoints.state import WaypointState, WaypointTeamState


class Explored(NamedTuple):
    """What came of some scans.

    Attributes:
        state: with each rover in its last pose.
        are_stranded: no rover has a way to anything useful.
        removed: the number of frontiers that are gone.
    """

    state: WaypointState
    are_stranded: jax.Array
    removed: jax.Array


@jax.jit(static_argnums=(0, 1))
def explore(
    layout: Layout, sensor: Scanner, state: WaypointState, way: Poses, scans: jax.Array
) -> Explored:
    """Scan from the [R, n] poses of the rovers that bool[R] `scans`, and update their graphs.

    Each stage is `stored`. XLA then writes over the large arrays in place of copying them, and
    makes the same kernels for a reset as for a step, which it compiles only once.
    """
    state, way, scans = stored((state, way, scans))
    poses = pytree.take(way, np.s_[:, -1])
    if isinstance(state, WaypointTeamState):
        stride = math.ceil(layout.longest_move)
    else:
        stride = 0
        # A second scan all round from one cell would show nothing.
        scans &= ~bitmap.get(state.trail_bits, poses.positions)
    state, revealed = stored(sensor.reveal(state, way, scans, stride))
    state = state.replace(trail_bits=bitmap.with_cells(state.trail_bits, poses.positions))

    before = state.cache.roadmap(layout, state.size)
    scanned = Scanned.of_state(state)
    after, removed = surveying.update(layout, before, scanned, state.trail_bits, revealed)
    after = after.with_visits(layout, poses.positions)
    state, are_stranded = state.joined(layout, after, poses, sensor.field_of_view)
    return stored(Explored(state, are_stranded, removed))
