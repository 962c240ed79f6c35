"""The first state of a waypoint game: a lone rover's, and then that of a team round it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import scoring
from mars_jax.core.level import Level
from mars_jax.core.state import Outcome
from mars_jax.host import checks, pytree
from mars_jax.kernels import batching, bitmap
from mars_jax.mapping import joining, surveying
from mars_jax.mapping.joining import GraphCache
from mars_jax.mapping.layouts import Layout
from mars_jax.mapping.poses import Poses
from mars_jax.mapping.roadmap import Roadmap
from mars_jax.mapping.scanned import Scanned
from mars_jax.variants.waypoints.driving import Direct, Driver
from mars_jax.variants.waypoints.exploring import explore
from mars_jax.variants.waypoints.goals import Goal
from mars_jax.variants.waypoints.scanner import Scanner
from mars_jax.variants.waypoints.starts import Starts, is_invalid
from mars_jax.variants.waypoints.state import WaypointState, WaypointTeamState

_FIRST_HEADING = 270


@dataclasses.dataclass(frozen=True)
class Beginning:
    """The parts of a `WaypointGame` that decide how it begins."""

    layout: Layout
    sensor: Scanner
    starts: Starts
    goal: Goal
    driver: Driver

    def first_state(self, level: Level, key: jax.Array, places: jax.Array | None) -> WaypointState:
        """Begin on a level, with the rovers on int32[R, 2] `places` or where the rules say."""
        if places is not None and self.starts.is_a_rovers:
            level = level.with_start(places[0])
        alone = self.starts.begin(self.layout, self._alone, level)
        if isinstance(self.driver, Direct):
            return alone
        if places is None:
            places = self.starts.team(self.layout, alone.graph, self.driver.rovers, key)
        return self._team(level, alone, places)

    def checked_places(self, level: Level, given: Any) -> Any:
        """Check the cells that a user gives the rovers, as far as their values are known."""
        places = pytree.array_module(given).asarray(given)
        rovers = self.driver.rovers
        shapes = [(rovers, 2), (2,)] if rovers == 1 else [(rovers, 2)]
        if places.shape not in shapes or places.dtype.kind not in "iu":
            raise ValueError(
                f"starts must be (x, y) in integers for each of {rovers} rover(s), "
                f"not {checks.brief(given)}"
            )
        places = places.reshape(-1, 2)
        for place in places if pytree.has_values((places, level.start)) else ():
            level.with_start(place).check_starts()
            if not self.layout.admits(place, np.asarray(level.start)):
                raise ValueError(
                    f"the start {tuple(place.tolist())} is no node of the lattice through the "
                    f"level's own start, {tuple(level.start.tolist())}"
                )
        return places.astype(np.int32)

    def _alone(self, level: Level) -> WaypointState:
        """Put one rover on a level's start, and make its first scan all round and its graph."""
        invalid = is_invalid(level)
        size = jnp.asarray(level.size)
        free = bitmap.complement(level.bits, self.layout.shape[1])
        start = bitmap.single(level.start, self.layout.shape)
        blank = Roadmap.blank(self.layout, size, level.start, by_bearing=False)
        nothing = jnp.zeros_like(level.bits)
        state = WaypointState(
            obstacle_bits=level.bits,
            explored_bits=nothing,
            position=level.start,
            time=jnp.int32(0),
            outcome=scoring.first_outcome((invalid, Outcome.INVALID_RESET)),
            width=self.layout.shape[1],
            size=size,
            level=level.index,
            counted_bits=self.goal.counted(self.layout, free, start),
            cache=GraphCache(joining.shared_graph(self.layout, blank), blank.rows.spans),
            trail_bits=nothing,
            path=jnp.float32(0),
        )
        state = batching.vary_with(level.bits[0, 0], state)
        way = Poses(level.start[None, None], jnp.zeros((1, 1), jnp.float32))
        return explore(self.layout, self.sensor.all_round, state, way, ~invalid[None]).state

    def _team(self, level: Level, alone: WaypointState, places: jax.Array) -> WaypointTeamState:
        """Replace a lone rover with a team on these places, and let each scan."""
        is_wrong = is_invalid(level.with_start(places)) | ~self.layout.admits(
            places, alone.position
        )
        invalid = alone.done | is_wrong.any()
        poses = Poses(places, jnp.full(len(places), _FIRST_HEADING, jnp.float32))
        sensor = self.sensor.all_round if self.starts.is_a_rovers else self.sensor
        seen = sensor.standing(alone, poses)

        state = WaypointTeamState(**pytree.fields_of(alone)).replace(
            explored_bits=jnp.where(invalid, bitmap.EMPTY, seen),
            outcome=scoring.first_outcome((invalid, Outcome.INVALID_RESET)),
            trail_bits=bitmap.union(bitmap.single(place, self.layout.shape) for place in places),
            cache=None,
            paths=jnp.zeros(len(places), jnp.float32),
            origin=alone.position,
        )
        scanned = Scanned.of_state(state)
        made = surveying.build(
            self.layout, scanned, state.trail_bits, state.size, state.origin, by_bearing=True
        )
        state, _ = state.joined(self.layout, made, poses, self.sensor.field_of_view)
        return state
