"""Several rovers that move at once, and earn one reward for the map that they uncover together."""

import dataclasses
import functools
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import scoring
from mars_jax.core.contract import Info, jit_method, off_map
from mars_jax.core.level import Level
from mars_jax.core.measures import Measure
from mars_jax.core.params import EnvParams
from mars_jax.core.rules import Game, decode_action
from mars_jax.core.scoring import Attempt
from mars_jax.core.state import DIRECTIONS, EnvState, is_success, share
from mars_jax.host import pytree
from mars_jax.kernels import bitmap, grid_search, regions
from mars_jax.variants.rovers import heading, radio, steering, view

WAIT = 4
MAX_ROVERS = 32

MEASURES = {"overlap": Measure(less_is_better=True), "imbalance": Measure(less_is_better=True)}


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class TeamState(EnvState):
    """A team's state has the joined map as `explored_bits`, and an int32[..., N, 2] `position`.

    Attributes:
        own_bits: uint32[..., N, H, words], what each rover saw with its own sensor.
        known_bits: the same with what it heard by radio; None if all share one map.
        headings: int32[..., N]; None without a field of view.
    """

    own_bits: Any = None
    known_bits: Any = None
    headings: Any = None

    keeps_tally: ClassVar[bool] = False

    @property
    def positions(self) -> jax.Array:
        """The rovers' positions, as int32[..., N, 2]."""
        return self.position

    def side(self, rover: Any) -> EnvState:
        """Give one episode as one of its rovers knows it."""
        known = self.explored_bits if self.known_bits is None else self.known_bits[rover]
        fields = pytree.fields_of(self, EnvState)
        fields.update(explored_bits=known, position=self.position[rover])
        return EnvState(**fields)

    def on_level(self, level: Level) -> Self:
        inside = ~bitmap.padding(level.size, self.shape)
        own, known = jax.tree.map(lambda maps: maps & inside, (self.own_bits, self.known_bits))
        return super().on_level(level).replace(own_bits=own, known_bits=known)

    def count(self, cells: jax.Array) -> jax.Array:
        """Count the cells that count for coverage in packed maps, along any leading axes."""
        return bitmap.count(cells if self.counted_bits is None else cells & self.counted_bits)


@dataclasses.dataclass(frozen=True)
class TeamGame(Game):
    """The game of a team, whose further attributes are the keywords of `make`."""

    num_rovers: int = 1
    spread: bool = False
    contact: str = "pass"
    radio_range: float | None = None
    field_of_view: int | None = None

    num_actions: ClassVar[int] = WAIT + 1
    measures: ClassVar[tuple[str, ...]] = (*Game.measures, *MEASURES)
    family: ClassVar[str] = "team"

    def __post_init__(self) -> None:
        if self.sensor.feels_edges:
            raise ValueError("a team cannot have a sensor that feels the map's edges")

    @property
    def action_shape(self) -> tuple[int, ...]:
        return (self.num_rovers,)

    @functools.cached_property
    def alone(self) -> Game:
        """The game of one of its rovers, for a single rover's policy to be built for."""
        parts = pytree.fields_of(self, Game)
        if self.field_of_view is None:
            return Game(**parts)
        return heading.HeadingGame(**parts, field_of_view=self.field_of_view)

    @jit_method
    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> TeamState:
        """Start a team on packed obstacles.

        Without a key, a team is always spread over a map in the same way.
        """
        first = super().begin(obstacles, position, key)
        nothing = jnp.zeros((self.num_rovers, *obstacles.shape), jnp.uint32)
        starts = self._starts(obstacles, position, jax.random.key(0) if key is None else key)
        blank = TeamState(
            **pytree.fields_of(first.replace(explored_bits=nothing[0], position=starts)),
            own_bits=nothing,
            known_bits=None if self.radio_range is None else nothing,
            headings=steering.first_headings(self.field_of_view, self.action_shape),
        )
        return self._learn(blank, jnp.where(first.done, nothing, self.scans(blank)))

    @jit_method
    def move(
        self, state: TeamState, action: jax.Array, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[TeamState, jax.Array, Info]:
        """Move all the rovers at once.

        One invalid action, or any after the end, changes nothing and earns 0.
        """
        self.check_state(state)
        headings, targets, valid = self._intentions(state, action)
        acts = valid & ~state.done
        held = self._held(state.position, targets)
        outside = acts & ~held & off_map(targets, state.size)
        blocked = acts & ~held & bitmap.get(state.obstacle_bits, targets)
        crashed = outside | blocked
        scanning = acts & ~(crashed if self.bump else jnp.full_like(crashed, crashed.any()))

        moved = state.replace(
            position=jnp.where((scanning & ~held)[:, None], targets, state.position),
            headings=pytree.select(scanning, headings, state.headings),
        )
        seen = self.scans(moved, key, params.ray_dropout)
        seen = jnp.where(scanning[:, None, None], seen, bitmap.EMPTY)
        after = self._learn(moved, seen)
        attempts = Attempt(outside, blocked, *after.progress())
        after, reward, info = self.score(state, after, attempts, valid, params)
        each = {"rover_cells": state.count(seen & ~state.explored_bits), "crashed": crashed}
        return after, reward, info | each | _teamwork(after)

    def scans(self, state: TeamState, key: jax.Array | None = None, dropout: Any = None) -> Any:
        """What each rover has in sight, as uint32[N, H, words]."""

        def scan(position: jax.Array, faces: Any, key: jax.Array | None) -> jax.Array:
            sensor = steering.facing(self.sensor, self.field_of_view, faces)
            sensor = sensor.with_dropout(key, dropout)
            return sensor.within(state.obstacle_bits, position, self.shape, state.size)

        keys = None if key is None else jax.random.split(key, self.num_rovers)
        return jax.vmap(scan)(state.position, state.headings, keys)

    @jit_method
    def observe(self, state: TeamState) -> jax.Array:
        self.check_state(state)

        def observe(rover: jax.Array, faces: Any) -> jax.Array:
            teammates = state.position
            if self.radio_range is not None:
                in_group = radio.groups(state.position, self.radio_range)[rover]
                teammates = jnp.where(in_group[:, None], teammates, view.NOWHERE)
            return view.observe(self.view, state.side(rover), faces, teammates)

        return jax.vmap(observe)(jnp.arange(self.num_rovers, dtype=jnp.int32), state.headings)

    def observation_space(self) -> tuple[float, tuple[int, ...], type]:
        high, shape, dtype = self.view.space(self.shape)
        return high, (self.num_rovers, *shape), dtype

    @jit_method
    def action_mask(self, state: TeamState) -> jax.Array:
        """The actions that do not crash, as bool[N, 5]. A teammate in the way is no crash."""
        self.check_state(state)
        is_open = self.is_open(state, state.position[:, None] + DIRECTIONS)
        safe = steering.with_turns(is_open, state.headings)
        return jnp.pad(safe, ((0, 0), (0, 1)), constant_values=True)

    def check_state(self, state: Any) -> None:
        super().check_state(state)
        absent = state.known_bits is None, state.headings is None
        if absent != (self.radio_range is None, self.field_of_view is None):
            raise ValueError("the state is of a team with another radio_range or field_of_view")

    def _starts(self, obstacles: jax.Array, start: jax.Array, key: jax.Array) -> jax.Array:
        if not self.spread:
            return jnp.broadcast_to(start, (self.num_rovers, 2))
        free = bitmap.complement(obstacles, self.shape[1])
        region = grid_search.flood(bitmap.single(start, self.shape), free)
        keys = jax.random.split(key, self.num_rovers)
        places = jax.vmap(regions.any_cell, (0, None))(keys, region).at[0].set(start)
        if self.contact == "pass":
            return places

        def settle(vacant: jax.Array, rover: tuple) -> tuple[jax.Array, jax.Array]:
            """A rover whose cell is taken draws another, while there are any."""
            key, place = rover
            stays = bitmap.get(vacant, place) | (bitmap.count(vacant) == 0)
            place = jnp.where(stays, place, regions.any_cell(jax.random.fold_in(key, 1), vacant))
            return vacant & ~bitmap.single(place, self.shape), place

        _, settled = jax.lax.scan(settle, region, (keys, places))
        return settled

    def _intentions(self, state: TeamState, actions: Any) -> tuple[Any, jax.Array, jax.Array]:
        """Return the headings and int32[N, 2] cells that the actions ask for, and validity."""
        if jnp.shape(actions := jnp.asarray(actions)) != self.action_shape:
            raise ValueError(
                f"a team of {self.num_rovers} takes actions of shape {self.action_shape}, one for "
                f"each rover, not {actions.shape}; for a single rover, leave out num_rovers"
            )
        directions, valid = jax.vmap(decode_action, (0, None))(actions, self.num_actions)
        headings, directions = steering.steer(state.headings, actions, directions)
        return headings, state.position + directions, valid.all()

    def _held(self, positions: jax.Array, targets: jax.Array) -> jax.Array:
        """The rovers that stay where they are on account of a teammate, as bool[N]."""
        if self.contact == "pass":
            return jnp.zeros(self.num_rovers, bool)
        lower = np.tri(self.num_rovers, k=-1, dtype=bool)
        occupied, wanted = ((targets[:, None] == x).all(-1) for x in (positions, targets))
        return (occupied | wanted & lower).any(1)

    def _learn(self, state: TeamState, seen: jax.Array) -> TeamState:
        """Add each rover's scan to the maps, and pass it on by radio."""
        known = state.known_bits
        if self.radio_range is not None:
            known = radio.joined(known | seen, radio.groups(state.position, self.radio_range))
        return state.replace(
            explored_bits=state.explored_bits | bitmap.union(seen),
            own_bits=state.own_bits | seen,
            known_bits=known,
        )

    def judge(
        self, attempt: Attempt, new_cells: jax.Array, time: jax.Array, params: EnvParams
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Judge a team's attempt, whose `off_map` and `blocked` are bool[N]."""
        crashed = attempt.crashed
        if not self.bump:
            first = crashed.argmax()
            lowest = Attempt(attempt.off_map[first], attempt.blocked[first], *attempt[2:])
            return super().judge(lowest, new_cells, time, params)
        as_one = attempt._replace(off_map=crashed.all(), blocked=crashed.all())
        time, outcome = scoring.blocking(self.referee)(as_one, time, params)
        params = params.replace(movement_cost=params.movement_cost * ~crashed.any())
        coverage = share(attempt.explored_cells, attempt.all_cells)
        bumps = jnp.where(crashed, self.bump(attempt.crash, jnp.float32(0), params), 0).sum()
        usual = self.reward(outcome, new_cells, coverage, params)
        return time, outcome, usual + bumps * ~is_success(outcome)


def _teamwork(state: TeamState) -> Info:
    once = twice = jnp.zeros_like(state.explored_bits)
    for seen in state.own_bits:
        twice = twice | once & seen
        once = once | seen
    explored = jnp.maximum(state.progress()[0], 1)
    return {
        "overlap": share(state.count(twice), explored),
        "imbalance": share(state.count(state.own_bits), explored).std(),
    }
