"""The rules of the waypoint games: drive to a node, scan, and bring the graph up to date."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import rules, scoring
from mars_jax.core.contract import BaseGame, Info, jit_method
from mars_jax.core.level import Level
from mars_jax.core.measures import Measure
from mars_jax.core.params import EnvParams
from mars_jax.core.printing import dimensions
from mars_jax.core.spaces import Box
from mars_jax.core.state import EnvState, Outcome
from mars_jax.core.terrain import Terrain
from mars_jax.host import pytree
from mars_jax.kernels import batching, bitmap, grid_search, regions
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import roadmap, routes
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.mapping.joining import GraphCache, join
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout, Tiles
from mars_jax.mapping.sight import REACH
from mars_jax.variants.waypoints import starts
from mars_jax.variants.waypoints.buildings import DUNGEON_TILE
from mars_jax.variants.waypoints.scanner import Scanner
from mars_jax.variants.waypoints.truth import unseen_ground

ARIADNE_START = 15, 7
"""Where the rover starts, from the top left corner of its tile."""

BONUS_REWARD = 20.0
"""For winning, unless the user says otherwise."""

MEASURES = {"path_cells": Measure(0, style=".1f", less_is_better=True, ranks=True, is_path=True)}

# A reward of 1 is earned by removing so many ranges of frontier, and lost by driving so many.
_FRONTIER_RANGES = 2.5
_DRIVEN_RANGES = 0.8
_EMPTY_SLOT_REWARD = -1.0
# In `path_reward` each move also costs this, since a dungeon allows only so many.
_MOVE_RANGES = 0.005


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class WaypointState(EnvState):
    """Beside the maps, it has the rover's graph.

    Attributes:
        trail_bits: uint32[..., H, words], the cells that the rover has stood on.
        path: float32[...], the cells driven so far.
    """

    cache: Any = None
    trail_bits: Any = None
    path: Any = None

    keeps_tally: ClassVar[bool] = False

    @property
    def graph(self) -> Graph:
        return self.cache.graph

    @property
    def truncated(self) -> jax.Array:
        return (self.outcome == Outcome.MAX_STEPS) | (self.outcome == Outcome.MAX_PATH)

    def __repr__(self) -> str:
        if not pytree.has_values(self) or np.ndim(self.explored_bits) != 2:
            return super().__repr__()
        place = f"step {self.time}, at {tuple(self.position.tolist())} of {dimensions(self.shape)}"
        outcome = Outcome(int(self.outcome)).name.lower()
        return f"WaypointState({place}, {self.coverage:.1%} explored, {outcome})"


@dataclasses.dataclass(frozen=True)
class WaypointGame(BaseGame):
    """What the two games share.

    Attributes:
        spare_cells: it is won with so many cells fewer than the goal.
        max_path: in cells. A move that would go past it is not made, and ends the episode.
    """

    layout: Layout
    terrain: Terrain
    sensor: Scanner
    start: tuple[int, int] | str = "random"
    moves_starts: bool = False
    spare_cells: int = 0
    max_path: float = math.inf

    num_actions: ClassVar[int] = SLOTS
    measures: ClassVar[tuple[str, ...]] = ("success", "path_cells", "moves", "coverage", "return")
    encoder: ClassVar[str] = "graph"

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.layout.shape

    @property
    def rover_radius(self) -> float:
        return self.layout.radius

    def counted(self, free: jax.Array, start: jax.Array) -> jax.Array:
        """Packed free cells and the start alone -> the cells that coverage counts."""
        return free

    def has_nothing_left(self, graph: Graph) -> Any:
        """Whether the episode ends for want of anything to see."""
        return False

    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> WaypointState:
        return self.begin_level(Level.packed(obstacles, position, self.shape[1]), key)

    @jit_method
    def begin_level(self, level: Level, key: jax.Array | None) -> WaypointState:
        return batching.vary_with(level.bits[0, 0], batching.one_at_a_time(self.first_state)(level))

    @jit_method
    def move(
        self, state: WaypointState, action: Any, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[WaypointState, jax.Array, Info]:
        """An empty slot leaves the rover in place, and uses up a move."""
        self.check_state(state)
        if params.slip is not None or params.ray_dropout is not None:
            raise ValueError("slip and ray_dropout are for the games on a grid")
        _, valid = rules.decode_action(action, SLOTS)
        acts = valid & ~state.done
        target = state.graph.moves[jnp.int32(action)]
        length = routes.lengths_from(state.graph, state.graph.current)[jnp.int32(action)]
        is_too_far = (target >= 0) & (state.path + length > self.max_path)
        drives = acts & (target >= 0) & ~is_too_far
        length = jnp.where(drives, length, 0)

        place = jnp.where(drives, state.graph.nodes[target], state.position)
        after, removed = batching.one_at_a_time(self._arrive)(state, place, drives)
        covered, cells = after.progress()
        wins = covered >= scoring.cells_for_goal(params.coverage_goal, cells) - self.spare_cells
        outcome = scoring.first_outcome(
            (wins, Outcome.EXPLORATION_COMPLETE),
            (self.has_nothing_left(after.graph), Outcome.NOTHING_LEFT),
            (is_too_far, Outcome.MAX_PATH),
            (state.time + 1 >= params.max_steps_in_episode, Outcome.MAX_STEPS),
        )
        after = after.replace(
            path=state.path + length,
            time=state.time + acts,
            outcome=jnp.where(acts, outcome, state.outcome),
        )

        reach = self.sensor.reach
        reward = jnp.float32(removed) * np.float32(self.layout.block / (_FRONTIER_RANGES * reach))
        reward -= length / np.float32(_DRIVEN_RANGES * reach)
        reward = jnp.where(target >= 0, reward, np.float32(_EMPTY_SLOT_REWARD))
        reward += wins * jnp.asarray(params.bonus_reward, jnp.float32)
        covered_before, _ = state.progress()
        info = rules.report(after, covered - covered_before, valid, params)
        info["path_cells"] = after.path
        info["path_reward"] = -length / reach - np.float32(_MOVE_RANGES) * acts
        return after, jnp.where(acts, reward, 0), info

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
        """bool[20]: the slots that hold a move."""
        self.check_state(state)
        return state.graph.moves >= 0

    def driven(self, before: WaypointState, after: WaypointState) -> jax.Array:
        """float32[1]: the length of a move in cells, whatever its direction."""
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
        return {"preset": "buildings"}

    def has_usual_reward(self, params: EnvParams) -> bool:
        bonus = params.bonus_reward
        return not pytree.is_traced(bonus) and np.array_equal(bonus, BONUS_REWARD)

    def check_state(self, state: Any) -> None:
        rules.check_fits(state, self.shape, pending=0)
        if not isinstance(state, WaypointState) or len(state.graph.nodes) != self.layout.count:
            raise ValueError("the state is not of this waypoint game")

    def first_state(self, level: Level) -> WaypointState:
        """The rover on a level's start, after its first scan."""
        start = level.start
        invalid = starts.is_invalid(level)
        free = bitmap.complement(level.bits, self.shape[1])
        seen = self.sensor.within(level.bits, start, self.shape, level.size)
        trail = bitmap.single(start, self.shape)
        state = WaypointState(
            obstacle_bits=level.bits,
            explored_bits=jnp.where(invalid, bitmap.EMPTY, seen),
            position=start,
            time=jnp.int32(0),
            outcome=scoring.first_outcome((invalid, Outcome.INVALID_RESET)),
            width=self.shape[1],
            size=level.size,
            level=level.index,
            counted_bits=self.counted(free, trail),
            trail_bits=trail,
            path=jnp.float32(0),
        )
        known = KnownMap.of_state(state)
        built = roadmap.build(self.layout, known, level.size, start)
        graph = join(self.layout, built, known, start, trail)
        return state.replace(cache=GraphCache(graph, built.rows.spans))

    def _arrive(
        self, state: WaypointState, place: jax.Array, scans: jax.Array
    ) -> tuple[WaypointState, jax.Array]:
        """-> the state with the rover at this place, and how many frontiers its scan removed."""
        seen = self.sensor.within(state.obstacle_bits, place, self.shape, state.size)
        revealed = jnp.where(scans, seen & ~state.explored_bits, bitmap.EMPTY)
        trail = state.trail_bits | bitmap.single(place, self.shape)
        after = state.replace(
            position=place, explored_bits=state.explored_bits | revealed, trail_bits=trail
        )
        known = KnownMap.of_state(after)
        cached = state.cache.roadmap(self.layout, state.size)
        updated = roadmap.update(self.layout, cached, known, revealed, place[None])
        graph = join(self.layout, updated, known, place, trail)
        removed = (state.graph.blocks == Block.FRONTIER) & (graph.blocks != Block.FRONTIER)
        after = after.replace(cache=GraphCache(graph, updated.rows.spans))
        return after, bitmap.count(bitmap.pack(removed))


@dataclasses.dataclass(frozen=True)
class DungeonGame(WaypointGame):
    """ARiADNE's rules."""

    def training_defaults(self, on_cpu: bool, own_network: bool) -> dict[str, Any]:
        return {"preset": "dungeons"}

    def start_cells(self, region: jax.Array) -> jax.Array:
        y, x = np.indices(self.shape) % DUNGEON_TILE
        return region & bitmap.pack_on_host((x == ARIADNE_START[0]) & (y == ARIADNE_START[1]))


@dataclasses.dataclass(frozen=True)
class BuildingGame(WaypointGame):
    """The rules in metres, for a rover with a radius."""

    layout: Tiles
    metres_per_cell: float = 0.1

    @property
    def padding_is_a_rule(self) -> bool:
        """It only adds nodes and blocks that are never known."""
        return False

    @jit_method
    def sample_level(self, key: jax.Array, params: EnvParams | None = None) -> Level:
        level = super().sample_level(key, params)
        return level.with_scale(self.metres_per_cell, self.metres_per_cell)

    def start_region(self, free: jax.Array, size: jax.Array) -> jax.Array:
        """Not only the largest free region, since that may be too narrow for the rover."""
        return regions.indoors(free, size, self.shape)

    def start_cells(self, region: jax.Array) -> jax.Array:
        return starts.open_ground(self.layout, region)

    def first_state(self, level: Level) -> WaypointState:
        """A default start that turns out to be a nook with no way out is given up for another."""
        choices = starts.choose(self.layout, level)
        begin_at = jax.jit(lambda start: WaypointGame.first_state(self, level.with_start(start)))

        def tries_again(carry: tuple[jax.Array, WaypointState]) -> jax.Array:
            tried, state = carry
            is_shut_in = level.start_is_default & ~starts.sets_off(state.graph, choices.ground)
            return (tried == 0) | (tried == 1) & is_shut_in

        def try_one(carry: tuple[jax.Array, WaypointState]) -> tuple[jax.Array, WaypointState]:
            tried, _ = carry
            return tried + 1, begin_at(jnp.where(tried == 0, choices.first, choices.second))

        # As a loop, the first scan and its graph are compiled once.
        blank = jnp.int32(0), jax.tree.map(jnp.zeros_like, begin_at.eval_shape(level.start))
        _, state = jax.lax.while_loop(
            tries_again, try_one, batching.vary_with(level.bits[0, 0], blank)
        )
        return state

    def counted(self, free: jax.Array, start: jax.Array) -> jax.Array:
        """Those that the rover's centre can reach, from the nearest place with room for it."""
        passable = self.layout.passable(free)
        way_out = grid_search.spread_until(start, free, passable, self.layout.leeway)
        return grid_search.flood(way_out.reached, passable)

    def has_nothing_left(self, graph: Graph) -> jax.Array:
        return ~routes.has_anything_to_see(graph)
