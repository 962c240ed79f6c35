"""The one step of the waypoint games: choose, drive, scan, update the graph, and score."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core import rules, scoring
from mars_jax.core.contract import BaseGame, Info, jit_method
from mars_jax.core.level import Level
from mars_jax.core.measures import Measure
from mars_jax.core.params import EnvParams
from mars_jax.core.spaces import Box
from mars_jax.core.state import Outcome
from mars_jax.core.terrain import Terrain
from mars_jax.host import pytree
from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import joining, roadmap
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout
from mars_jax.mapping.poses import Poses
from mars_jax.mapping.roadmap import Roadmap
from mars_jax.mapping.sight import REACH
from mars_jax.variants.waypoints import driving
from mars_jax.variants.waypoints.goals import Goal
from mars_jax.variants.waypoints.scanner import Scanner
from mars_jax.variants.waypoints.starts import Starts, is_invalid
from mars_jax.variants.waypoints.state import WaypointState
from mars_jax.variants.waypoints.truth import unseen_ground

BONUS_REWARD = 20.0
"""The reward for winning, unless the user gives another."""

MEASURES = {"path_cells": Measure(0, style=".1f", less_is_better=True, ranks=True, is_path=True)}

# A reward of 1 is earned by removing so many ranges of frontier, and lost by driving so many.
_FRONTIER_RANGES = 2.5
_DRIVEN_RANGES = 0.8
_EMPTY_SLOT_REWARD = -1.0
# In `path_reward` each move also costs this, since a dungeon allows only so many.
_MOVE_RANGES = 0.005


@dataclasses.dataclass(frozen=True)
class WaypointGame(BaseGame):
    """A waypoint game. All that differs between one and another is a field.

    Attributes:
        layout: where a known map has its nodes and its frontiers.
        starts: where a rover may begin.
        goal: which cells count for coverage, and when nothing is left to see.
        preset: the name of PPO's default settings for it.
        max_path: in cells. A move that would go past it is not made, and ends the episode.
        metres_per_cell: the scale of the terrain that it generates, if that has one.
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

    num_actions: ClassVar[int] = SLOTS
    measures: ClassVar[tuple[str, ...]] = ("success", "path_cells", "moves", "coverage", "return")
    encoder: ClassVar[str] = "graph"
    family: ClassVar[str] = "waypoints"

    @jit_method
    def move(
        self, state: WaypointState, action: Any, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[WaypointState, jax.Array, Info]:
        """Make one step. An empty slot leaves the rover in place, and uses up a move."""
        self.check_state(state)
        if params.slip is not None or params.ray_dropout is not None:
            raise ValueError("slip and ray_dropout are for the games on a grid")
        _, valid = rules.decode_action(action, SLOTS)
        acts = valid & ~state.done

        poses, graphs = state.rovers()
        moves = driving.choose(graphs, jnp.int32(action)[None])
        is_too_far = moves.is_offered & (state.path + moves.lengths > self.max_path)
        drives = acts & moves.is_offered & ~is_too_far
        poses = driving.drive(poses, moves, drives)
        length = jnp.where(drives, moves.lengths, 0).sum()

        after, removed = batching.one_at_a_time(self._explore)(state, poses, drives)

        wins = self._is_won(after, params)
        outcome = scoring.first_outcome(
            (wins, Outcome.EXPLORATION_COMPLETE),
            (self.goal.has_nothing_left(after.graph), Outcome.NOTHING_LEFT),
            (is_too_far.any(), Outcome.MAX_PATH),
            (state.time + 1 >= params.max_steps_in_episode, Outcome.MAX_STEPS),
        )
        after = after.replace(
            path=state.path + length,
            time=state.time + acts,
            outcome=jnp.where(acts, outcome, state.outcome),
        )
        reward = self._reward(removed, length, moves.is_offered.all())
        reward += wins * jnp.asarray(params.bonus_reward, jnp.float32)

        info = rules.report(after, after.progress()[0] - state.progress()[0], valid, params)
        info["path_cells"] = after.path
        info["path_reward"] = -length / self.sensor.reach - np.float32(_MOVE_RANGES) * acts
        return after, jnp.where(acts, reward, 0), info

    def _explore(
        self, state: WaypointState, poses: Poses, scans: jax.Array
    ) -> tuple[WaypointState, jax.Array]:
        """Scan from the poses that bool[R] `scans`, and bring the graphs up to date.

        Returns:
            The state with the rovers in those poses, and how many frontiers the scans removed.
        """
        way = jax.tree.map(lambda each: each[:, None], poses)
        seen = self.sensor.scan(state.obstacle_bits, way, self.shape, state.size)
        revealed = bitmap.union(jnp.where(scans[:, None, None], seen, 0)) & ~state.explored_bits
        trail = state.trail_bits | bitmap.union(
            bitmap.single(x, self.shape) for x in poses.positions
        )
        state = state.replace(explored_bits=state.explored_bits | revealed, trail_bits=trail)

        before = state.cache.roadmap(self.layout, state.size)
        known = KnownMap.of_state(state)
        after = roadmap.update(self.layout, before, known, revealed, poses.positions)
        removed = (before.blocks == Block.FRONTIER) & (after.blocks != Block.FRONTIER)
        return self._joined(state, after, poses), bitmap.count(bitmap.pack(removed))

    def _joined(self, state: WaypointState, made: Roadmap, poses: Poses) -> WaypointState:
        """Join each rover to the roadmap, and put the poses and the graphs in the state."""
        known = KnownMap.of_state(state)
        join = functools.partial(joining.join, self.layout, made, known, trail=state.trail_bits)
        return state.with_rovers(poses, lax.map(join, poses.positions), made.rows.spans)

    def _is_won(self, state: WaypointState, params: EnvParams) -> jax.Array:
        covered, cells = state.progress()
        return (
            covered >= scoring.cells_for_goal(params.coverage_goal, cells) - self.goal.spare_cells
        )

    def _reward(self, removed: jax.Array, length: jax.Array, is_offered: jax.Array) -> jax.Array:
        """Pay for the frontiers that were removed, and charge for the length driven."""
        reach = self.sensor.reach
        reward = jnp.float32(removed) * np.float32(self.layout.block / (_FRONTIER_RANGES * reach))
        reward -= length / np.float32(_DRIVEN_RANGES * reach)
        return jnp.where(is_offered, reward, np.float32(_EMPTY_SLOT_REWARD))

    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> WaypointState:
        return self.begin_level(Level.packed(obstacles, position, self.shape[1]), key)

    @jit_method
    def begin_level(self, level: Level, key: jax.Array | None) -> WaypointState:
        begin = functools.partial(self.starts.begin, self.layout, self._first_state)
        return batching.vary_with(level.bits[0, 0], batching.one_at_a_time(begin)(level))

    def _first_state(self, level: Level) -> WaypointState:
        """Put the rover on a level's start, and make its first scan and graph."""
        invalid = is_invalid(level)
        size = jnp.asarray(level.size)
        poses = Poses.at(level.start[None])
        free = bitmap.complement(level.bits, self.shape[1])
        trail = bitmap.single(level.start, self.shape)
        state = WaypointState(
            obstacle_bits=level.bits,
            explored_bits=self.sensor.within(level.bits, level.start, self.shape, size) * ~invalid,
            position=level.start,
            time=jnp.int32(0),
            outcome=scoring.first_outcome((invalid, Outcome.INVALID_RESET)),
            width=self.shape[1],
            size=size,
            level=level.index,
            counted_bits=self.goal.counted(self.layout, free, trail),
            trail_bits=trail,
            path=jnp.float32(0),
        )
        made = roadmap.build(self.layout, KnownMap.of_state(state), size, level.start)
        return self._joined(state, made, poses)

    @jit_method
    def sample_level(self, key: jax.Array, params: EnvParams | None = None) -> Level:
        level = super().sample_level(key, params)
        metres = self.metres_per_cell
        return level if metres is None else level.with_scale(metres, metres)

    def start_region(self, free: jax.Array, size: jax.Array) -> jax.Array:
        return self.starts.region(self.layout, free, size)

    def start_cells(self, region: jax.Array) -> jax.Array:
        return self.starts.cells(self.layout, region)

    @jit_method
    def observe(self, state: WaypointState) -> Graph:
        self.check_state(state)
        return state.graph

    def observation_space(self) -> Graph:
        count = self.layout.count
        side = max(self.shape) + self.layout.influence
        boxes: dict[str, Any] = {
            "nodes": Box(0, side, (count, 2), np.int32),
            "known": Box(0, 1, (count,), np.bool_),
            "visited": Box(0, 1, (count,), np.bool_),
            "utility": Box(0, (2 * REACH + 1) ** 2, (count,), np.int32),
            "neighbours": Box(-1, count - 1, (count, SLOTS), np.int32),
            "current": Box(0, count - 1, (), np.int32),
            "blocks": Box(0, len(Block) - 1, self.layout.block_shape, np.uint8),
            "block": Box(0, self.layout.block, (), np.int32),
            "lidar_range": Box(0, self.sensor.reach, (), np.int32),
            "size": Box(0, max(self.shape), (2,), np.int32),
        }
        return Graph(**boxes)

    @jit_method
    def action_mask(self, state: WaypointState) -> jax.Array:
        """The slots that hold a move, as bool[20]."""
        self.check_state(state)
        return state.graph.moves >= 0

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
        """The length of a move in cells, whatever its direction (float32[1])."""
        length = jnp.hypot(*jnp.float32(after.position - before.position))
        # Unless it is stored, XLA may skip its rounding as it adds it to a total.
        return stored(length[None].view(jnp.int32)).view(jnp.float32)

    def move_metres(self, cell_metres: Sequence[float]) -> tuple[float, ...]:
        _, width, *_ = cell_metres
        return (width,)

    def true_features(self, state: WaypointState) -> jax.Array:
        find = batching.one_at_a_time(functools.partial(unseen_ground, self.layout))
        return find(state.counted_bits, state.explored_bits, state.position)

    def training_defaults(self, on_cpu: bool, own_network: bool) -> dict[str, Any]:
        return {"preset": self.preset}

    def has_usual_reward(self, params: EnvParams) -> bool:
        bonus = params.bonus_reward
        return not pytree.is_traced(bonus) and np.array_equal(bonus, BONUS_REWARD)

    def check_state(self, state: Any) -> None:
        rules.check_fits(state, self.shape, pending=0)
        if not isinstance(state, WaypointState) or len(state.cache.spans) != self.layout.count:
            raise ValueError("the state is not of this waypoint game")
