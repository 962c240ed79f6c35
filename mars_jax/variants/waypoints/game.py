"""The one step of the waypoint games: choose, drive, scan, update the graph, and score."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import rules, scoring
from mars_jax.core.contract import BaseGame, Info, jit_method
from mars_jax.core.level import Level, check_one_level
from mars_jax.core.measures import Measure
from mars_jax.core.params import EnvParams
from mars_jax.core.state import Outcome
from mars_jax.core.terrain import Terrain
from mars_jax.host import pytree
from mars_jax.kernels import batching
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout
from mars_jax.mapping.poses import COMPASS, HEADINGS
from mars_jax.variants.waypoints import driving, exploring, rewards, spaces
from mars_jax.variants.waypoints.beginning import Beginning
from mars_jax.variants.waypoints.driving import DIRECT, Driver, Steered
from mars_jax.variants.waypoints.goals import Goal
from mars_jax.variants.waypoints.scanner import Scanner
from mars_jax.variants.waypoints.starts import Starts
from mars_jax.variants.waypoints.state import WaypointState, WaypointTeamState
from mars_jax.variants.waypoints.truth import unseen_ground

_PATH = Measure(0, style=".1f", less_is_better=True, ranks=True, is_path=True)
MEASURES = {"longest_path_cells": _PATH._replace(is_longest=True), "path_cells": _PATH}

_TEAM_STREAM = 0x7EA4


@dataclasses.dataclass(frozen=True)
class WaypointGame(BaseGame):
    """A waypoint game. All that differs between one and another is a field.

    Attributes:
        layout: where a known map has its nodes and its frontiers.
        starts: where a rover may begin.
        goal: which cells count for coverage, and when nothing is left to see.
        preset: the name of PPO's default settings for it.
        max_path: a rover's, in cells. A move past it is not made, and ends the episode.
        metres_per_cell: the scale of the terrain that it generates, if that has one.
        driver: how many rovers there are, and how they make their moves.
    """

    layout: Layout
    terrain: Terrain
    sensor: Scanner
    starts: Starts
    goal: Goal
    preset: str
    start: tuple[int, int] | str = "random"
    moves_starts: bool = False
    max_path: float = math.inf
    metres_per_cell: float | None = None
    driver: Driver = DIRECT

    begins_slowly: ClassVar[bool] = True

    @jit_method
    def move(
        self, state: WaypointState, action: Any, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[WaypointState, jax.Array, Info]:
        """Make one step. One invalid action, or any after the end, changes nothing and earns 0."""
        self.check_state(state)
        if params.slip is not None or params.ray_dropout is not None:
            raise ValueError("slip and ray_dropout are for the games on a grid")
        slots, headings, valid = self._decode(action, state.headings)
        acts = valid & ~state.done

        moves = self.driver.choose(state.graphs(), slots)
        covered, _ = state.progress()
        # With all reading of the old state behind it, XLA writes the new one over it.
        state, moves, covered = stored((state, moves, covered))
        is_too_far = moves.exists & (state.paths + moves.lengths > self.max_path)
        drives = acts & moves.exists & ~is_too_far
        way = self.driver.drive(state.poses, moves, headings, drives)
        lengths = jnp.where(drives, moves.lengths, 0)

        explore = batching.one_at_a_time(
            functools.partial(exploring.explore, self.layout, self.sensor)
        )
        after, are_stranded, removed = explore(state, way, drives)
        # A batch would otherwise copy the terrain, one episode at a time.
        after = after.replace(obstacle_bits=state.obstacle_bits)

        wins = self._is_won(after, params)
        outcome = scoring.first_outcome(
            (wins, Outcome.EXPLORATION_COMPLETE),
            (are_stranded, Outcome.NOTHING_LEFT),
            (is_too_far.any(), Outcome.MAX_PATH),
            (state.time + 1 >= params.max_steps_in_episode, Outcome.MAX_STEPS),
        )
        after = after.with_driven(lengths).replace(
            time=state.time + acts, outcome=jnp.where(acts, outcome, state.outcome)
        )
        reward = rewards.for_frontiers(removed, lengths, self.layout.block, self.sensor.reach)
        reward = jnp.where(moves.is_offered.all(), reward, rewards.EMPTY_SLOT_REWARD)
        reward += wins * jnp.asarray(params.bonus_reward, jnp.float32)

        info = rules.report(after, after.progress()[0] - covered, valid, params)
        return after, jnp.where(acts, reward, 0), info | self._paths(state, after, lengths, acts)

    def _decode(self, action: Any, headings: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Return the int32[R] slots, the headings that are wanted, and whether all are valid."""
        action = jnp.asarray(action)
        if action.shape != self.action_shape:
            wanted = f"a team of {self.num_rovers} takes one action for each rover"
            wanted = wanted if self.action_shape else "an action is a scalar"
            raise ValueError(f"{wanted}, but this has shape {action.shape}")
        whole = jnp.int32(action).reshape(-1)
        valid = rules.is_action(action, self.num_actions).all()
        if self.sensor.sees_all_round:
            return whole, headings, valid
        return whole // HEADINGS, jnp.asarray(COMPASS)[whole % HEADINGS], valid

    def _is_won(self, state: WaypointState, params: EnvParams) -> jax.Array:
        covered, cells = state.progress()
        return covered >= self.goal.cells_for(params.coverage_goal, cells) - self.goal.spare_cells

    def _paths(
        self, before: WaypointState, after: WaypointState, lengths: jax.Array, acts: jax.Array
    ) -> Info:
        """The measures of the paths, and the reward for keeping them short."""
        info = {"path_cells": after.path}
        if self.has_headings:
            info["longest_path_cells"] = after.paths.max()
            reward = rewards.for_longest_path(before, after, self.sensor.reach)
        else:
            reward = rewards.for_path(lengths, self.sensor.reach)
        return info | {"path_reward": jnp.where(acts, reward, 0)}

    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> WaypointState:
        return self.begin_level(Level.packed(obstacles, position, self.shape[1]), key)

    @jit_method
    def begin_level(
        self, level: Level, key: jax.Array | None, places: jax.Array | None = None
    ) -> WaypointState:
        """Without a key, a team is always scattered over a map in the same way."""
        key = jax.random.fold_in(jax.random.key(0) if key is None else key, _TEAM_STREAM)
        begin = batching.one_at_a_time(self._beginning.first_state)
        return batching.vary_with(level.bits[0, 0], begin(level, key, places))

    @property
    def _beginning(self) -> Beginning:
        return Beginning(self.layout, self.sensor, self.starts, self.goal, self.driver)

    def reset_at(self, level: Level, starts: Any) -> WaypointState:
        """Start on one level, with the rovers on the cells that a user gives."""
        places = self._beginning.checked_places(check_one_level(level), starts)
        return self.begin_level(level.padded_to(self.shape), None, places)

    @jit_method
    def sample_level(self, key: jax.Array, params: EnvParams | None = None) -> Level:
        level = super().sample_level(key, params)
        metres = self.metres_per_cell
        return level if metres is None else level.with_scale(metres, metres)

    def start_region(self, free: jax.Array, size: jax.Array) -> jax.Array:
        return self.starts.region(self.layout, free, size)

    def start_cells(self, region: jax.Array) -> jax.Array:
        return self.starts.cells(self.layout, region)

    def cells_for_share(self, share: float, cells: jax.Array) -> jax.Array:
        return self.goal.cells_for(share, cells)

    @jit_method
    def observe(self, state: WaypointState) -> Graph:
        self.check_state(state)
        if not isinstance(self.driver, Steered):
            return state.graph
        known = KnownMap.of_state(state)
        view = self.sensor.field_of_view
        return self._as_seen(
            state.cache.team_graphs(known, state.poses, state.paths, view, self.driver.turn_rate)
        )

    def observation_space(self) -> Graph:
        if isinstance(self.driver, Steered):
            return spaces.of_team(self.layout, self.driver, self.action_shape)
        return spaces.of_graph(self.layout)

    @jit_method
    def move_targets(self, state: WaypointState) -> jax.Array:
        """The cell that each slot leads to, or -1, as int32[*action_shape, slots, 2]."""
        self.check_state(state)
        return self._as_seen(jax.vmap(driving.targets_of)(state.graphs()))

    @jit_method
    def action_mask(self, state: WaypointState) -> jax.Array:
        """The actions whose slots hold a move."""
        is_offered = self.move_targets(state)[..., 0] >= 0
        return is_offered.repeat(self.num_actions // self.layout.slots, -1)

    def _as_seen(self, of_each: Any) -> Any:
        """To a user, one rover has no axis of rovers."""
        return of_each if self.action_shape else pytree.take(of_each, 0)

    @property
    def num_rovers(self) -> int:
        return self.driver.rovers

    @property
    def has_headings(self) -> bool:
        """Whether it plays by a team's rules, as one rover with a camera does too."""
        return isinstance(self.driver, Steered)

    @property
    def alone(self) -> Self:
        """The game of one of its rovers, for a single rover's policy to be built for."""
        if not isinstance(self.driver, Steered):
            return self
        return dataclasses.replace(self, driver=dataclasses.replace(self.driver, rovers=1))

    @property
    def action_shape(self) -> tuple[int, ...]:
        return (self.num_rovers,) if self.num_rovers > 1 else ()

    @property
    def num_actions(self) -> int:  # type: ignore[override]
        return self.layout.slots * (1 if self.sensor.sees_all_round else HEADINGS)

    @property
    def measures(self) -> tuple[str, ...]:  # type: ignore[override]
        longest = ("longest_path_cells",) if self.has_headings else ()
        return "success", *longest, "path_cells", "moves", "coverage", "return"

    @property
    def family(self) -> str:  # type: ignore[override]
        """A policy for a lone rover that sees all round can play any game with the same actions."""
        is_plain = not self.action_shape and self.num_actions == SLOTS
        return "waypoints" if is_plain else "waypoint teams"

    @property
    def encoder(self) -> str:  # type: ignore[override]
        return "graph" if self.family == "waypoints" else "team graph"

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.layout.shape

    @property
    def rover_radius(self) -> float:
        return self.layout.radius

    @property
    def padding_is_a_rule(self) -> bool:
        return self.layout.stretches

    def driven(self, before: WaypointState, after: WaypointState) -> jax.Array:
        """The length of all the rovers' moves in cells, whatever their direction (float32[1])."""
        length = jnp.hypot(*jnp.float32(after.positions - before.positions).T).sum()
        # Unless it is stored, XLA may skip its rounding as it adds it to a total.
        return stored(length[None].view(jnp.int32)).view(jnp.float32)

    def move_metres(self, cell_metres: Sequence[float]) -> tuple[float, ...]:
        _, width, *_ = cell_metres
        return (width,)

    def true_features(self, state: WaypointState) -> jax.Array:
        find = batching.one_at_a_time(functools.partial(unseen_ground, self.layout))
        return find(state.counted_bits, state.explored_bits, state.positions)

    def training_defaults(self, on_cpu: bool, own_network: bool) -> dict[str, Any]:
        return {"preset": self.preset}

    def has_usual_reward(self, params: EnvParams) -> bool:
        bonus = params.bonus_reward
        return not pytree.is_traced(bonus) and np.array_equal(bonus, rewards.BONUS_REWARD)

    def check_state(self, state: Any) -> None:
        rules.check_fits(state, self.shape, pending=0, action_shape=self.action_shape)
        kind = WaypointTeamState if self.has_headings else WaypointState
        if type(state) is not kind or len(state.cache.spans) != self.layout.count:
            raise ValueError("the state is not of this waypoint game")
