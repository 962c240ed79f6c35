"""What an episode is made of: actions, outcomes, its state and its parameters."""

import enum

import jax
import numpy as np
from flax import struct

from mars_jax.core import bitmap


class Action(enum.IntEnum):
    UP = 0
    DOWN = 1
    LEFT = 2
    RIGHT = 3


LETTERS = "UDLR"
"""How each action is written in a list of moves."""

DIRECTIONS = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)], np.int32)
"""int32[4, 2]: what each action adds to (x, y)."""


class Outcome(enum.IntEnum):
    """How an episode ended. In lower case, the names are the `termination` strings."""

    RUNNING = 0
    EXPLORATION_COMPLETE = 1
    COLLISION = 2
    OUT_OF_BOUNDS = 3
    MAX_STEPS = 4
    INVALID_RESET = 5
    """A traced reset cannot raise, so a bad task index or start gives a finished episode."""


@struct.dataclass
class EnvState:
    """One episode, or a batch of them along leading axes.

    Attributes:
        obstacle_bits: uint32[..., H, words], the terrain, packed.
        explored_bits: uint32[..., H, words], the cells seen so far, packed.
        position: int32[..., 2], x then y.
        time: int32[...], steps taken.
        outcome: int32[...], an `Outcome`.
        pending_rewards: float32[..., reward_delay], oldest first; None without a delay.
    """

    obstacle_bits: jax.Array
    explored_bits: jax.Array
    position: jax.Array
    time: jax.Array
    outcome: jax.Array
    width: int = struct.field(pytree_node=False)
    pending_rewards: jax.Array | None = None

    @property
    def obstacles(self) -> jax.Array:
        """bool[..., H, W]."""
        return bitmap.unpack(self.obstacle_bits, self.width)

    @property
    def explored(self) -> jax.Array:
        """bool[..., H, W]."""
        return bitmap.unpack(self.explored_bits, self.width)

    @property
    def explored_cells(self) -> jax.Array:
        """int32[...]."""
        return bitmap.count(self.explored_bits)

    @property
    def done(self) -> jax.Array:
        """bool[...]: the episode has ended, for any reason."""
        return self.outcome != Outcome.RUNNING

    @property
    def truncated(self) -> jax.Array:
        """bool[...]: the step limit ended it."""
        return self.outcome == Outcome.MAX_STEPS

    @property
    def terminated(self) -> jax.Array:
        """bool[...]: something other than the step limit ended it."""
        return self.done & ~self.truncated


@struct.dataclass
class EnvParams:
    """The numbers that can be swept under `vmap` without recompiling."""

    max_steps_in_episode: int = 400
    movement_cost: float = 0.2
    bonus_reward: float = 400.0
    collision_reward: float = -400.0
    out_of_bounds_reward: float = -400.0
    coverage_goal: float = 0.95
