"""Exploration: starting an episode and making a move, free of any RL interface."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import scoring
from mars_jax.core.contract import BaseGame, Info, jit_method, off_map
from mars_jax.core.level import Level
from mars_jax.core.observations import View
from mars_jax.core.params import EnvParams
from mars_jax.core.scoring import Attempt, Referee, Reward
from mars_jax.core.sensor import Sensor
from mars_jax.core.state import DIRECTIONS, EnvState, GameState, Outcome, share
from mars_jax.core.terrain import Terrain
from mars_jax.host import checks
from mars_jax.kernels import bitmap, grid_search
from mars_jax.kernels.bitmap import Shape, windows


@dataclasses.dataclass(frozen=True)
class Game(BaseGame):
    """The parts that fix the compiled code. Equal games share it; variants swap parts.

    Attributes:
        counted: (packed free cells, the start alone) -> the cells that coverage counts, or
            None for all cells.
        bump: (the crash's outcome, the usual reward, params) -> what a blocked move earns, or
            None if a crash ends the episode.
        reward_dtype: the text tool uses float64, so that its rewards are exact Python floats.
    """

    shape: Shape
    terrain: Terrain
    sensor: Sensor
    reward: Reward
    view: View
    referee: Referee = scoring.crash_first
    start: tuple[int, int] | str = (0, 0)
    reward_delay: int = 0
    moves_starts: bool = False
    counted: Callable[[jax.Array, jax.Array], jax.Array] | None = None
    bump: scoring.Bump | None = None
    reward_dtype: str = "float32"

    measures: ClassVar[tuple[str, ...]] = ("success", "moves", "coverage", "return", "crash")
    encoder: ClassVar[str] = "map"
    family: ClassVar[str] = "grid"

    @property
    def hides_padding(self) -> bool:
        return self.view.aperture is not None

    @jit_method
    def begin(
        self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None
    ) -> EnvState:
        """Start on packed obstacles at int32[2]. Off the map or on an obstacle, it is over."""
        state = first_state(self.sensor, obstacles, position, self.shape)
        if self.counted:
            free = bitmap.complement(obstacles, self.shape[1])
            start = bitmap.single(position, self.shape)
            state = state.replace(counted_bits=self.counted(free, start))
        if self.reward_delay:
            state = state.replace(pending_rewards=jnp.zeros(self.reward_delay, self.reward_dtype))
        return state

    def begin_level(self, level: Level, key: jax.Array | None) -> EnvState:
        state = super().begin_level(level, key)
        if not self.sensor.feels_edges:
            return state
        # `begin` took the padding for wall, which is not the same to this sensor.
        padded = (level.size != jnp.array(self.shape)).any() & ~state.done
        seen = self.sensor.within(level.bits, level.start, self.shape, level.size)
        return state.replace(explored_bits=jnp.where(padded, seen, state.explored_bits))

    def on_one_region(self) -> Self:
        return dataclasses.replace(self, counted=_all_free) if self.counted is reachable else self

    @jit_method
    def move(
        self, state: EnvState, action: jax.Array, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[EnvState, jax.Array, Info]:
        """Make one move. An invalid action, or any after the end, changes nothing and earns 0."""
        self.check_state(state)
        direction, valid = decode_action(action)
        sensor = self.sensor.with_dropout(key, params.ray_dropout)
        return self.drive(state, direction, valid, sensor, params)

    def drive(
        self,
        state: EnvState,
        direction: jax.Array,
        valid: jax.Array,
        sensor: Sensor,
        params: EnvParams,
    ) -> tuple[EnvState, jax.Array, Info]:
        """Try to go by int32[2] `direction`, which may be zero, and scan from there."""
        target = state.position + direction
        outside = off_map(target, state.size)
        blocked = bitmap.get(state.obstacle_bits, target)
        moves = valid & ~state.done & ~outside & ~blocked
        after = uncover(state, sensor, target, moves)
        after = after.replace(position=jnp.where(moves, target, state.position))
        attempt = Attempt(outside, blocked, *after.progress())
        return self.score(state, after, attempt, valid, params)

    def score(
        self, before: EnvState, after: Any, attempt: Attempt, valid: jax.Array, params: EnvParams
    ) -> tuple[Any, jax.Array, Info]:
        """Finish a move whose driving and scanning are done: judge it, count it and pay for it."""
        acts = valid & ~before.done
        explored_before, _ = before.progress()
        new_cells = attempt.explored_cells - explored_before
        typed_params = params.astype(self.reward_dtype)
        time, outcome, reward = self.judge(attempt, new_cells, before.time, typed_params)
        ends = outcome != Outcome.RUNNING
        reward, pending = scoring.delay(reward, before.pending_rewards, acts, ends)
        after = after.replace(
            time=jnp.where(acts, time, before.time),
            outcome=jnp.where(acts, outcome, before.outcome),
            pending_rewards=pending,
        )
        info = report(after, new_cells, valid, params)
        if self.bump:  # The outcome does not tell a crash that ends nothing.
            info["crashed"] = acts & attempt.crashed
        return after, reward, info

    def judge(
        self, attempt: Attempt, new_cells: jax.Array, time: jax.Array, params: EnvParams
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Judge an attempt, and return the step count, the outcome and the reward."""
        referee = scoring.blocking(self.referee) if self.bump else self.referee
        time, outcome = referee(attempt, time, params)
        coverage = share(attempt.explored_cells, attempt.all_cells, self.reward_dtype)
        reward = self.reward(outcome, new_cells, coverage, params)
        if self.bump:
            reward = jnp.where(attempt.crashed, self.bump(attempt.crash, reward, params), reward)
        return time, outcome, reward

    @jit_method
    def action_mask(self, state: EnvState) -> jax.Array:
        """The moves that do not crash, as bool[4]."""
        self.check_state(state)
        return self.is_open(state, state.position + DIRECTIONS)

    def horizon(self, params: EnvParams) -> int:
        """The most actions that an evaluation takes. A referee may allow one past the limit."""
        return params.max_steps_in_episode + 1

    def check_state(self, state: Any) -> None:
        check_fits(state, self.shape, self.reward_delay, self.action_shape)
        if (state.counted_bits is None) != (self.counted is None):
            raise ValueError("the state is of an environment with another coverage_of")


def uncover(state: EnvState, sensor: Sensor, place: jax.Array, fires: jax.Array) -> EnvState:
    """The state with what a scan from int32[2] `place` shows, if the sensor `fires`."""
    if state.tally is None or not sensor.local:
        seen = sensor.within(state.obstacle_bits, place, state.shape, state.size)
        seen = jnp.where(fires, seen, bitmap.EMPTY)
        return state.replace(explored_bits=state.explored_bits | seen)
    # On a large map, only a window round the rover is read and written.
    window = windows.Window.around(place, sensor.reach, state.explored_bits.shape)
    size = jnp.minimum(state.size - window.corner[::-1], np.array(window.shape, np.int32))
    seen = sensor.within(window.cut(state.obstacle_bits), place - window.corner, window.shape, size)
    state, _ = state.with_seen(window, jnp.where(fires, seen, bitmap.EMPTY))
    return state


def first_state(
    sensor: Sensor, obstacles: jax.Array, position: jax.Array, shape: Shape
) -> EnvState:
    """A rover at int32[2] on packed obstacles, after its first scan."""
    invalid = off_map(position, shape) | bitmap.get(obstacles, position)
    return EnvState(
        obstacle_bits=obstacles,
        explored_bits=jnp.where(invalid, bitmap.EMPTY, sensor(obstacles, position, shape)),
        position=position,
        time=jnp.int32(0),
        outcome=scoring.first_outcome((invalid, Outcome.INVALID_RESET)),
        width=shape[1],
        size=np.array(shape, np.int32),
        level=np.int32(-1),
    )


def report(
    state: GameState, new_cells: jax.Array, valid: jax.Array, params: EnvParams | None = None
) -> Info:
    """The `info` of the move that led to this state."""
    info = {
        "terminated": state.terminated,
        "truncated": state.truncated,
        "outcome": state.outcome,
        "steps": state.time,
        "new_cells": new_cells,
        "coverage": share(*state.progress()),
        "invalid_action": ~valid,
    }
    if params and params.levels is not None and isinstance(state, EnvState):
        info["level"] = state.level
    return info


def decode_action(action: jax.Array, count: int = len(DIRECTIONS)) -> tuple[jax.Array, jax.Array]:
    """Decode one of `count` actions to an int32[2] direction (0 past the fourth) and validity."""
    if jnp.shape(action) != ():
        raise ValueError(f"an action is a scalar, but this has shape {jnp.shape(action)}")
    # Compared before any cast, so that neither 1.5 nor 2**32 + 1 passes for 1.
    up, down, left, right = (action == value for value in range(len(DIRECTIONS)))
    direction = jnp.stack([right.astype(jnp.int32) - left, down.astype(jnp.int32) - up])
    return direction, bitmap.union(action == value for value in range(count))


def is_action(action: Any, count: Any) -> jax.Array:
    """Whether each is a whole number below `count`. Neither 1.5 nor 2**32 + 1 passes for 1."""
    whole = jnp.int32(action)
    return (whole == action) & (whole >= 0) & (whole < count)


def reachable(free: jax.Array, start: jax.Array) -> jax.Array:
    """What `coverage_of="reachable"` counts."""
    return grid_search.flood(start, free)


def _all_free(free: jax.Array, start: jax.Array) -> jax.Array:
    return free


def check_fits(
    state: object, shape: Shape, pending: int, action_shape: tuple[int, ...] = ()
) -> None:
    """Refuse all but one episode's `EnvState` of this shape, with so many pending rewards."""
    if not isinstance(state, EnvState):
        raise ValueError(f"the state must be an EnvState, not {checks.brief(state)}")
    if state.explored_bits.ndim != 2:
        raise ValueError(f"this is a batch of {state.explored_bits.shape[:-2]} states; use vmap")
    if state.shape != shape:
        raise ValueError(f"the state's map has shape {state.shape}, but grid_size is {shape}")
    if jnp.shape(state.position)[:-1] != action_shape:
        raise ValueError("the state is of an environment with another number of agents")
    queued = 0 if state.pending_rewards is None else len(state.pending_rewards)
    if queued != pending:
        raise ValueError("the state is of an environment with another reward_delay or other rules")
