"""The game itself: starting an episode and making a move, free of any RL interface."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import bitmap
from mars_jax.core.batching import replace_if
from mars_jax.core.bitmap import Shape
from mars_jax.core.lidar import Sensor
from mars_jax.core.observations import View
from mars_jax.core.scoring import Attempt, Referee, Reward, delay, first_outcome, hosted_referee
from mars_jax.core.state import DIRECTIONS, EnvParams, EnvState, Outcome
from mars_jax.core.terrain import Terrain

Info = dict[str, jax.Array]

jit_method = functools.partial(jax.jit, static_argnums=0)


@dataclasses.dataclass(frozen=True)
class Game:
    """The parts that fix the compiled code. Equal games share it; variants swap parts."""

    shape: Shape
    terrain: Terrain
    sensor: Sensor
    reward: Reward
    view: View
    referee: Referee = hosted_referee
    start: tuple[int, int] = (0, 0)
    reward_delay: int = 0

    @property
    def cells(self) -> int:
        return self.shape[0] * self.shape[1]

    def pack(self, obstacles: jax.Array) -> jax.Array:
        """A terrain's obstacles, bool[H, W] or packed already -> packed."""
        if obstacles.dtype == bool and obstacles.shape == self.shape:
            return bitmap.pack(obstacles)
        if bitmap.is_packed(obstacles, self.shape):
            return obstacles
        raise ValueError(
            f"the terrain must return bool{list(self.shape)}, "
            f"not {obstacles.dtype}{list(obstacles.shape)}"
        )

    @jit_method
    def reset(self, key: jax.Array) -> EnvState:
        """Start on fresh terrain."""
        return self.begin(
            self.pack(self.terrain(key, self.shape)), jnp.array(self.start, jnp.int32)
        )

    @jit_method
    def begin(self, obstacles: jax.Array, position: jax.Array) -> EnvState:
        """Start on packed obstacles at int32[2]. Off the map or on an obstacle, it is over."""
        invalid = off_map(position, self.shape) | bitmap.get(obstacles, position)
        seen = self.sensor(obstacles, position, self.shape)
        # Under `shard_map` a scan needs even the constants to vary as the terrain does.
        zero = 0 * invalid.astype(jnp.int32)
        pending = jnp.full(self.reward_delay, zero, jnp.float32) if self.reward_delay else None
        return EnvState(
            obstacle_bits=obstacles,
            explored_bits=jnp.where(invalid, np.uint32(0), seen),
            position=position + zero,
            time=zero,
            outcome=first_outcome((invalid, Outcome.INVALID_RESET)),
            width=self.shape[1],
            pending_rewards=pending,
        )

    @jit_method
    def move(
        self, state: EnvState, action: jax.Array, params: EnvParams
    ) -> tuple[EnvState, jax.Array, Info]:
        """Make one move. An invalid action, or any after the end, changes nothing and earns 0."""
        direction, valid = decode_action(action)
        acts = valid & ~state.done
        target = state.position + direction
        outside, blocked = off_map(target, self.shape), bitmap.get(state.obstacle_bits, target)
        moves = acts & ~outside & ~blocked

        seen = self.sensor(state.obstacle_bits, target, self.shape)
        explored = state.explored_bits | jnp.where(moves, seen, np.uint32(0))
        explored_cells = bitmap.count(explored)
        new_cells = explored_cells - state.explored_cells
        coverage = explored_cells.astype(jnp.float32) / self.cells

        params = _narrow(params)
        time, outcome = self.referee(
            Attempt(outside, blocked, explored_cells, self.cells), state.time, params
        )
        reward = self.reward(outcome, new_cells, coverage, params)
        reward, pending = delay(reward, state.pending_rewards, acts, outcome != Outcome.RUNNING)
        state = dataclasses.replace(
            state,
            explored_bits=explored,
            position=jnp.where(moves, target, state.position),
            time=jnp.where(acts, time, state.time),
            outcome=jnp.where(acts, outcome, state.outcome),
            pending_rewards=pending,
        )
        return state, reward, report(state, new_cells, valid)

    @jit_method
    def observe(self, state: EnvState) -> jax.Array:
        return self.view(state)

    def restart_if_done(self, key: jax.Array, state: EnvState) -> EnvState:
        """`reset(key)` for a finished episode; any other is left as it is."""
        return replace_if(state.done, self.reset, key, state)

    @jit_method
    def action_mask(self, state: EnvState) -> jax.Array:
        """bool[4]: the moves that do not crash."""
        return self.is_open(state, state.position + DIRECTIONS)

    def is_open(self, state: EnvState, positions: jax.Array) -> jax.Array:
        """int32[..., 2] -> bool[...]: on the map, and no obstacle."""
        return ~off_map(positions, self.shape) & ~bitmap.get(state.obstacle_bits, positions)

    def horizon(self, params: EnvParams) -> int:
        """The most actions that an evaluation takes. A referee may allow one past the limit."""
        return params.max_steps_in_episode + 1


def report(state: EnvState, new_cells: jax.Array, valid: jax.Array) -> Info:
    """The `info` of the move that led to this state."""
    cells = len(state.explored_bits) * state.width
    return {
        "terminated": state.terminated,
        "truncated": state.truncated,
        "outcome": state.outcome,
        "new_cells": new_cells,
        "coverage": state.explored_cells.astype(jnp.float32) / cells,
        "invalid_action": ~valid,
    }


def decode_action(action: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A scalar action -> its int32[2] direction (zero if it has none), and whether it has one."""
    if jnp.shape(action) != ():
        raise ValueError(f"an action is a scalar, but this has shape {jnp.shape(action)}")
    # Compared before any cast, so that neither 1.5 nor 2**32 + 1 passes for 1.
    up, down, left, right = (action == value for value in range(len(DIRECTIONS)))
    direction = jnp.stack([right.astype(jnp.int32) - left, down.astype(jnp.int32) - up])
    return direction, up | down | left | right


def off_map(position: jax.Array, shape: Shape) -> jax.Array:
    """int32[..., 2] -> bool[...]."""
    x, y = position[..., 0], position[..., 1]
    return (x < 0) | (x >= shape[1]) | (y < 0) | (y >= shape[0])


def _narrow(params: EnvParams) -> EnvParams:
    """Cast to 32 bits, so that results do not depend on `jax_enable_x64`."""
    floats = jax.tree.map(lambda value: jnp.asarray(value, jnp.float32), params)
    return dataclasses.replace(floats, max_steps_in_episode=params.max_steps_in_episode)
