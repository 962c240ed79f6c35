"""Exploration: starting an episode and making a move, free of any RL interface."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax._host import checks
from mars_jax.core import _pytree, _regions, bitmap, level
from mars_jax.core.bitmap import Shape
from mars_jax.core.contract import BaseGame, Info, jit_method, off_map
from mars_jax.core.level import Level
from mars_jax.core.lidar import Sensor
from mars_jax.core.observations import View
from mars_jax.core.scoring import Attempt, Referee, Reward, crash_first, delay, first_outcome
from mars_jax.core.state import DIRECTIONS, EnvParams, EnvState, Outcome, is_crash
from mars_jax.core.terrain import Terrain


@dataclasses.dataclass(frozen=True)
class Game(BaseGame):
    """The parts that fix the compiled code. Equal games share it; variants swap parts.

    Attributes:
        counted: (packed free cells, the start alone) -> the cells that coverage counts, or
            None for all cells.
        bump: (the crash's outcome, the usual reward, params) -> what a blocked move earns, or
            None if a crash ends the episode.
    """

    shape: Shape
    terrain: Terrain
    sensor: Sensor
    reward: Reward
    view: View
    referee: Referee = crash_first
    start: tuple[int, int] | str = (0, 0)
    reward_delay: int = 0
    moves_starts: bool = False
    counted: Callable[[jax.Array, jax.Array], jax.Array] | None = None
    bump: Callable[[Any, Any, EnvParams], Any] | None = None

    measures: ClassVar[tuple[str, ...]] = ("success", "moves", "coverage", "return", "crash")
    ends: ClassVar[bool] = True

    @jit_method
    def begin(self, obstacles: jax.Array, position: jax.Array) -> EnvState:
        """Start on packed obstacles at int32[2]. Off the map or on an obstacle, it is over."""
        return self._begin(level._packed(obstacles, position, self.shape[1]), None, False)

    def _begin(self, given: Level, key: jax.Array | None, connected: bool) -> EnvState:
        state = _first_state(self.sensor, given)
        if self.counted:
            free = bitmap.complement(given.bits, given.width)
            start = bitmap.single(given.start, self.shape)
            whole = connected and self.counted is _reachable
            state = state.replace(counted_bits=free if whole else self.counted(free, start))
        if self.reward_delay:
            state = state.replace(
                pending_rewards=jnp.full(self.reward_delay, state.time, jnp.float32)
            )
        return state

    @jit_method
    def move(
        self, state: EnvState, action: jax.Array, params: EnvParams
    ) -> tuple[EnvState, jax.Array, Info]:
        """Make one move. An invalid action, or any after the end, changes nothing and earns 0."""
        self._check(state)
        direction, valid = decode_action(action)
        acts = valid & ~state.done
        target = state.position + direction
        outside, blocked = off_map(target, state._extent), bitmap.get(state.obstacle_bits, target)
        moves = acts & ~outside & ~blocked

        after, new_cells = self._uncover(state, target, moves)
        covered, total = after._counts()

        attempt = Attempt(outside, blocked, covered, total)
        time, outcome, reward = self._judge(attempt, new_cells, state.time, _narrow(params))
        reward, pending = delay(reward, state.pending_rewards, acts, outcome != Outcome.RUNNING)
        after = after.replace(
            position=jnp.where(moves, target, state.position),
            time=jnp.where(acts, time, state.time),
            outcome=jnp.where(acts, outcome, state.outcome),
            pending_rewards=pending,
        )
        return after, reward, report(after, new_cells, valid)

    def _uncover(
        self, state: EnvState, target: jax.Array, fires: jax.Array
    ) -> tuple[EnvState, jax.Array]:
        """Scan from the target -> the state with what that shows, and the new cells that count."""
        if state.tally is None or not getattr(self.sensor, "local", False):
            seen = _scan(self.sensor, state.obstacle_bits, target, self.shape, state.size)
            after = state.replace(
                explored_bits=state.explored_bits | jnp.where(fires, seen, np.uint32(0))
            )
            return after, after._counts()[0] - state._counts()[0]
        # The words within reach are a small map of their own. Its top row is an even one, since
        # a sensor may round by parity.
        reach, (rows, words) = cast(Any, self.sensor).reach, state.explored_bits.shape
        block = min(rows, 2 * reach + 2 + rows % 2), min(words, bitmap.words(2 * reach) + 1)
        top = jnp.clip(target[1] - reach, 0, rows - block[0]) & -2
        first = jnp.clip(target[0] - reach >> 5, 0, words - block[1])
        origin = jnp.stack([top, bitmap.WORD * first])

        def cut(packed: jax.Array) -> jax.Array:
            return lax.dynamic_slice(packed, (top, first), block, allow_negative_indices=False)

        shape = block[0], bitmap.WORD * block[1]
        size = jnp.minimum(jnp.array(state._extent, jnp.int32) - origin, np.array(shape, np.int32))
        seen = _scan(self.sensor, cut(state.obstacle_bits), target - origin[::-1], shape, size)
        known = cut(state.explored_bits)
        new = jnp.where(fires, seen & ~known, np.uint32(0))
        new_cells = bitmap.count(
            new if state.counted_bits is None else new & cut(state.counted_bits)
        )
        explored = lax.dynamic_update_slice(
            state.explored_bits, known | new, (top, first), allow_negative_indices=False
        )
        return state.replace(
            explored_bits=explored, tally=state.tally.at[0].add(new_cells)
        ), new_cells

    def _judge(
        self, attempt: Attempt, new_cells: jax.Array, time: jax.Array, params: EnvParams
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """-> the step count, the outcome and the reward."""
        outside, blocked, covered, total = attempt
        crashed = outside | blocked
        if self.bump:  # A step that uncovers nothing, and so cannot be the winning one.
            attempt = Attempt(
                crashed ^ crashed, crashed ^ crashed, jnp.where(crashed, -1, covered), total
            )
        time, outcome = self.referee(attempt, time, params)
        reward = self.reward(outcome, new_cells, covered.astype(jnp.float32) / total, params)
        if self.bump:
            crash = first_outcome((outside, Outcome.OUT_OF_BOUNDS), (blocked, Outcome.COLLISION))
            reward = jnp.where(crashed, self.bump(crash, reward, params), reward)
        return time, outcome, reward

    @jit_method
    def action_mask(self, state: EnvState) -> jax.Array:
        """bool[4]: the moves that do not crash."""
        self._check(state)
        return self.is_open(state, state.position + DIRECTIONS)

    def horizon(self, params: EnvParams) -> int:
        """The most actions that an evaluation takes. A referee may allow one past the limit."""
        return params.max_steps_in_episode + 1

    def _time_after(self, time: jax.Array, outcome: jax.Array, params: EnvParams) -> jax.Array:
        crashed = is_crash(outcome)
        return self.referee(Attempt(crashed, crashed, time, self.cells), time, params)[0]

    def _check(self, state: Any) -> None:
        _check_state(state, self.shape, self.reward_delay)
        if (state.counted_bits is None) != (self.counted is None):
            raise ValueError("the state is of an environment with another coverage_of")


def report(state: EnvState, new_cells: jax.Array, valid: jax.Array) -> Info:
    """The `info` of the move that led to this state."""
    info = {
        "terminated": state.terminated,
        "truncated": state.truncated,
        "outcome": state.outcome,
        "new_cells": new_cells,
        "coverage": state.coverage,
        "invalid_action": ~valid,
    }
    return info if state.level is None else info | {"level": state.level}


def decode_action(action: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A scalar action -> its int32[2] direction (zero if it has none), and whether it has one."""
    if jnp.shape(action) != ():
        raise ValueError(f"an action is a scalar, but this has shape {jnp.shape(action)}")
    # Compared before any cast, so that neither 1.5 nor 2**32 + 1 passes for 1.
    up, down, left, right = (action == value for value in range(len(DIRECTIONS)))
    direction = jnp.stack([right.astype(jnp.int32) - left, down.astype(jnp.int32) - up])
    return direction, up | down | left | right


def _reachable(free: jax.Array, start: jax.Array) -> jax.Array:
    return _regions.flood(start, free)


def _first_state(sensor: Sensor, given: Level) -> EnvState:
    invalid = off_map(given.start, given.shape) | bitmap.get(given.bits, given.start)
    seen = _scan(sensor, given.bits, given.start, given.shape, given.size)
    # Under `shard_map` a scan needs even the constants to vary as the terrain does.
    zero = 0 * invalid.astype(jnp.int32)
    return EnvState(
        obstacle_bits=given.bits,
        explored_bits=jnp.where(invalid, np.uint32(0), seen),
        position=given.start + zero,
        time=zero,
        outcome=first_outcome((invalid, Outcome.INVALID_RESET)),
        width=given.width,
        size=given.size,
    )


def _scan(
    sensor: Any, obstacles: jax.Array, position: jax.Array, shape: Shape, size: Any
) -> jax.Array:
    """The cells in sight, packed. Padding never is."""
    if size is None:
        return sensor(obstacles, position, shape)
    if hasattr(sensor, "within"):  # Its rays depend on where the edge is.
        return sensor.within(obstacles, position, shape, size)
    return sensor(obstacles, position, shape) & ~bitmap.padding(size, shape)


def _check_state(state: Any, shape: Shape, pending: int) -> None:
    if not isinstance(state, EnvState):
        raise ValueError(f"the state must be an EnvState, not {checks.brief(state)}")
    if state.explored_bits.ndim != 2:
        raise ValueError(f"this is a batch of {state.explored_bits.shape[:-2]} states; use vmap")
    if (found := (len(state.explored_bits), state.width)) != shape:
        raise ValueError(f"the state's map has shape {found}, but grid_size is {shape}")
    if (0 if state.pending_rewards is None else len(state.pending_rewards)) != pending:
        raise ValueError("the state is of an environment with another reward_delay or other rules")


def _narrow(params: EnvParams) -> EnvParams:
    """Cast to 32 bits, so that results do not depend on `jax_enable_x64`."""
    narrow = {
        field.name: jnp.asarray(getattr(params, field.name), jnp.float32)
        for field in dataclasses.fields(EnvParams)
        if field.type is float
    }
    return _pytree.assemble(type(params), **vars(params) | narrow)
