"""What an episode is made of: its actions, its outcomes and its state."""

import dataclasses
import enum
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core import printing
from mars_jax.core.level import Level
from mars_jax.core.printing import dimensions
from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import windows


class Action(enum.IntEnum):
    UP = 0
    DOWN = 1
    LEFT = 2
    RIGHT = 3


LETTERS = "UDLR"
"""How each action is written in a list of moves."""

DIRECTIONS = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)], np.int32)
"""What each action adds to (x, y), as int32[4, 2]."""


class Outcome(enum.IntEnum):
    """How an episode ended. In lower case, the names are the `termination` strings."""

    RUNNING = 0
    EXPLORATION_COMPLETE = 1
    COLLISION = 2
    OUT_OF_BOUNDS = 3
    MAX_STEPS = 4
    INVALID_RESET = 5
    """A traced reset cannot raise, so a bad task index or start gives a finished episode."""
    NOTHING_LEFT = 6
    """In a waypoint game, no node in reach has anything to see, and the goal is not met."""
    MAX_PATH = 7
    """In a waypoint game, the budget of distance is spent."""


def is_success(outcome: Any) -> Any:
    """The one test of success, for an `Outcome`, an array of them, or a row's `termination`."""
    won = Outcome.EXPLORATION_COMPLETE
    return outcome == (won.name.lower() if isinstance(outcome, str) else won)


def is_crash(outcome: Any) -> Any:
    return (outcome == Outcome.COLLISION) | (outcome == Outcome.OUT_OF_BOUNDS)


class GameState:
    """What the state of any game has. A subclass is a pytree with `time` and `outcome`.

    Attributes:
        time: int32[...], steps taken.
        outcome: int32[...], an `Outcome`.
    """

    time: jax.Array
    outcome: jax.Array

    @property
    def done(self) -> jax.Array:
        """Whether the episode has ended, for any reason, as bool[...]."""
        return self.outcome != Outcome.RUNNING

    @property
    def truncated(self) -> jax.Array:
        """Whether the step limit ended the episode, as bool[...]."""
        return self.outcome == Outcome.MAX_STEPS

    @property
    def terminated(self) -> jax.Array:
        """Whether something other than the step limit ended the episode, as bool[...]."""
        return self.done & ~self.truncated

    def progress(self) -> tuple[jax.Array, jax.Array]:
        """Count the cells that count and are explored, and all that count, as int32[...] each."""
        return jnp.zeros_like(self.time), jnp.ones_like(self.time)

    def on_level(self, level: Level) -> Self:
        """A first state, told which level it is on."""
        return self


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class EnvState(GameState):
    """The state of one episode of exploration, or of a batch of them along leading axes.

    Attributes:
        obstacle_bits: uint32[..., H, words], the terrain, packed.
        explored_bits: uint32[..., H, words], the cells seen so far, packed.
        position: int32[..., 2], x then y.
        pending_rewards: float32[..., reward_delay], oldest first; None without a delay.
        size: int32[..., 2], the level's height and width without padding.
        level: int32[...], its index in `params.levels`, or -1.
        counted_bits: uint32[..., H, words], the cells that coverage counts; None if all do.
        tally: int32[..., 2], `progress()` on maps too large to count at every move. Making a
            state counts it anew, unless `trust_tally` is passed too.
    """

    obstacle_bits: jax.Array
    explored_bits: jax.Array
    position: jax.Array
    time: jax.Array
    outcome: jax.Array
    width: int = pytree.static()
    pending_rewards: jax.Array | None = None
    _: dataclasses.KW_ONLY
    size: Any
    level: Any
    counted_bits: jax.Array | None = None
    tally: jax.Array | None = None
    trust_tally: dataclasses.InitVar[bool] = False

    def __post_init__(self, trust_tally: bool) -> None:
        # A tally that was passed in could be stale, as after `dataclasses.replace`.
        if trust_tally or not pytree.is_array(self.explored_bits):
            return
        tally = None
        if windows.is_large(self.shape):
            tally = jnp.stack(self._count(), -1, dtype=jnp.int32)
        object.__setattr__(self, "tally", tally)

    def replace(self, **updates: Any) -> Self:
        """A copy with some fields changed."""
        tally_holds = updates.keys().isdisjoint({"explored_bits", "counted_bits", "size", "tally"})
        return dataclasses.replace(self, **updates, trust_tally=tally_holds)

    def with_seen(self, window: windows.Window, seen: jax.Array) -> tuple[Self, jax.Array]:
        """Explore the packed cells of a window. Also return those of them that are new."""
        known = window.cut(self.explored_bits)
        new = seen & ~known
        tally = self.tally
        if tally is not None:
            counted = new if self.counted_bits is None else new & window.cut(self.counted_bits)
            tally = tally.at[0].add(bitmap.count(counted))
        explored = window.put(self.explored_bits, known | new)
        return dataclasses.replace(self, explored_bits=explored, tally=tally, trust_tally=True), new

    def on_level(self, level: Level) -> Self:
        explored = self.explored_bits & ~bitmap.padding(level.size, self.shape)
        return self.replace(explored_bits=explored, size=level.size, level=level.index)

    @property
    def shape(self) -> bitmap.Shape:
        """The map's (H, W), padding included."""
        return self.explored_bits.shape[-2], self.width

    @property
    def start(self) -> jax.Array:
        """Of a first state, the int32[2] cell on which its level would start it again."""
        return self.position.reshape(-1, 2)[0]

    @property
    def obstacles(self) -> jax.Array:
        """The cells seen so far, as bool[..., H, W]."""
        return bitmap.unpack(self.obstacle_bits, self.width)

    @property
    def explored(self) -> jax.Array:
        """The cells seen so far, as bool[..., H, W]."""
        return bitmap.unpack(self.explored_bits, self.width)

    @property
    def explored_cells(self) -> jax.Array:
        """The number of cells seen so far, as int32[...]."""
        return bitmap.count(self.explored_bits)

    @property
    def coverage(self) -> jax.Array:
        """The explored share of the cells that count, from the maps themselves (float32[...])."""
        return share(*self._count())

    def progress(self) -> tuple[jax.Array, jax.Array]:
        return self._count() if self.tally is None else (self.tally[..., 0], self.tally[..., 1])

    def progress_on_host(self) -> tuple[int, int]:
        """Count one episode's `progress` without a call of JAX."""
        explored = np.asarray(self.explored_bits)
        cells = int(np.prod(self.size))
        if self.counted_bits is not None:
            counted = np.asarray(self.counted_bits)
            explored = explored & counted
            cells = max(1, int(np.bitwise_count(counted).sum()))
        return int(np.bitwise_count(explored).sum()), cells

    def _count(self) -> tuple[jax.Array, jax.Array]:
        if self.counted_bits is None:
            return self.explored_cells, self.size[..., 0] * self.size[..., 1]
        covered = bitmap.count(self.explored_bits & self.counted_bits)
        return covered, jnp.maximum(bitmap.count(self.counted_bits), 1)

    def map_lines(self, reveal: bool = False) -> list[str]:
        """Draw one episode's map as text: what the rover knows or, with `reveal`, all of it."""
        height, width = self.size.tolist()
        explored, obstacles = (
            np.asarray(bitmap.unpack(np.asarray(bits)[:height], width))
            for bits in (self.explored_bits, self.obstacle_bits)
        )
        return printing.map_lines(explored | reveal, obstacles, np.asarray(self.position))

    def __repr__(self) -> str:
        name = type(self).__name__
        if not pytree.has_values(self) or np.ndim(self.explored_bits) < 2:
            fields = (f"{field}={value!r}" for field, value in pytree.fields_of(self).items())
            return f"{name}({', '.join(fields)})"
        if batch := self.explored_bits.shape[:-2]:
            return f"{name}({dimensions(batch)} episodes of {dimensions(self.shape)})"
        status = f"step {self.time}, at {tuple(self.position.tolist())}"
        outcome = Outcome(int(self.outcome)).name.lower()
        head = f"{name}({status}, {self.coverage:.1%} explored, {outcome})"
        return "\n".join([head, *self.map_lines()])


def share(covered: jax.Array, total: jax.Array | int, dtype: str = "float32") -> jax.Array:
    """The ratio of two int32 counts."""
    return jnp.asarray(covered, dtype) / jnp.asarray(total, dtype)
