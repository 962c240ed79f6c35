"""What an episode is made of: actions, outcomes, its state and its parameters."""

import dataclasses
import enum
import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax._host import checks
from mars_jax.core import _level_sets, _pytree, bitmap
from mars_jax.core.level import Level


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


_WORDS_WORTH_A_TALLY = 256


def is_success(outcome: Any) -> Any:
    """The one test of success, for an `Outcome`, an array of them, or a row's `termination`."""
    won = Outcome.EXPLORATION_COMPLETE
    return outcome == (won.name.lower() if isinstance(outcome, str) else won)


def is_crash(outcome: Any) -> Any:
    return (outcome == Outcome.COLLISION) | (outcome == Outcome.OUT_OF_BOUNDS)


def _optional() -> Any:
    """A field that is None, and so costs nothing, unless its feature is on."""
    return dataclasses.field(default=None, kw_only=True)


@_pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class EnvState:
    """One episode, or a batch of them along leading axes.

    Attributes:
        obstacle_bits: uint32[..., H, words], the terrain, packed.
        explored_bits: uint32[..., H, words], the cells seen so far, packed.
        position: int32[..., 2], x then y.
        time: int32[...], steps taken.
        outcome: int32[...], an `Outcome`.
        pending_rewards: float32[..., reward_delay], oldest first; None without a delay.
        size: int32[..., 2], the level's height and width; None if it cannot be padded.
        level: int32[...], its index in `params.levels`, or -1; None without such a set.
        counted_bits: uint32[..., H, words], the cells that coverage counts; None if all do.
        tally: int32[..., 2], how many of those are explored, and how many there are. It is kept
            only on maps so large that counting them anew would cost more than a move.
    """

    obstacle_bits: jax.Array
    explored_bits: jax.Array
    position: jax.Array
    time: jax.Array
    outcome: jax.Array
    width: int = _pytree.static()
    pending_rewards: jax.Array | None = None
    size: Any = _optional()
    level: Any = _optional()
    counted_bits: Any = _optional()
    tally: Any = _optional()

    _keeps_tally: ClassVar[bool] = True

    def __post_init__(self) -> None:
        shape = getattr(self.explored_bits, "shape", ())
        if (
            self._keeps_tally
            and self.tally is None
            and math.prod(shape[-2:]) > _WORDS_WORTH_A_TALLY
        ):
            vars(self)["tally"] = jnp.stack(
                jnp.broadcast_arrays(*self._counts()), -1, dtype=jnp.int32
            )

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.__post_init__()

    def replace(self, **updates: Any) -> Self:
        if updates.keys() & {"explored_bits", "counted_bits", "size"}:
            updates.setdefault("tally", None)
        return dataclasses.replace(self, **updates)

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
    def coverage(self) -> jax.Array:
        """float32[...]: the explored share of the cells that count."""
        covered, total = self._counts()
        return covered.astype(jnp.float32) / total

    def _counts(self) -> tuple[jax.Array, Any]:
        """int32[...] each: the cells that count and are explored, and all that count."""
        if self.tally is not None:
            return self.tally[..., 0], self.tally[..., 1]
        if self.counted_bits is not None:
            covered = bitmap.count(self.explored_bits & self.counted_bits)
            return covered, jnp.maximum(bitmap.count(self.counted_bits), 1)
        return self.explored_cells, math.prod(self._extent)

    @property
    def _extent(self) -> tuple[Any, Any]:
        """The height and the width without padding."""
        if self.size is None:
            return self.explored_bits.shape[-2], self.width
        return self.size[..., 0], self.size[..., 1]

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

    def _rows(self, reveal: bool = False) -> list[str]:
        """On the host: one episode's map as the rover knows it or, with `reveal`, as it is."""
        height, width = map(int, self._extent)
        explored, obstacles = (
            bitmap.unpack(np.asarray(bits)[:height], width)
            for bits in (self.explored_bits, self.obstacle_bits)
        )
        known = explored | reveal
        symbols = _SYMBOLS.take(known.astype(np.uint8) + (known & obstacles))
        x, y = self.position.tolist()
        if 0 <= y < height and 0 <= x < width:
            symbols[y, x] = ord("@")
        text = symbols.tobytes().decode()
        return [text[i : i + width] for i in range(0, len(text), width)]

    def __repr__(self) -> str:
        name, leaves = type(self).__name__, jax.tree.leaves(self)
        if not all(map(_pytree.is_concrete, leaves)) or np.ndim(self.explored_bits) < 2:
            return f"{name}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"
        if batch := self.explored_bits.shape[:-2]:
            shape = f"{self.explored_bits.shape[-2]}×{self.width}"
            return f"{name}({'×'.join(map(str, batch))} episodes of {shape})"
        outcome = _OUTCOME_NAMES.get(int(self.outcome), self.outcome)
        status = (
            f"step {self.time}, at {tuple(self.position.tolist())}, {self.coverage:.1%} explored"
        )
        return "\n".join([f"{name}({status}, {outcome})", *self._rows()])


_SYMBOLS = np.frombuffer(b"?.#", np.uint8)
_OUTCOME_NAMES = {int(outcome): outcome.name.lower() for outcome in Outcome}


@_pytree.register
@dataclasses.dataclass(frozen=True)
class EnvParams:
    """What can change, or be swept under `vmap`, without recompiling.

    None turns a feature off, and then it is not in the compiled code.

    Attributes:
        slip: the chance that a move goes to one side instead.
        obstacle_share: how many of the terrain's rectangles are placed, from 0 to 1.
        levels: a set that resets draw from, in place of the terrain.
        level_weights: float[levels], in proportion to which they are drawn.
    """

    max_steps_in_episode: int = 400
    movement_cost: float = 0.2
    bonus_reward: float = 400.0
    collision_reward: float = -400.0
    out_of_bounds_reward: float = -400.0
    coverage_goal: float = 0.95
    slip: float | None = None
    obstacle_share: float | None = None
    levels: Level | None = None
    level_weights: Any = None

    def __post_init__(self) -> None:
        self._check(list(vars(self)))

    def replace(self, **updates: Any) -> Self:
        """A copy with some fields changed. Concrete values are checked."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if unknown := updates.keys() - values.keys():
            raise TypeError(f"EnvParams has no field {min(unknown)!r}")
        params = _pytree.assemble(type(self), **values | updates)
        params._check(list(updates))
        return params

    def _check(self, names: list[str]) -> None:
        for name in names:
            if (value := getattr(self, name)) is None:
                continue
            if name == "levels":
                vars(self)[name] = _level_sets.checked_levels(value)
            elif name == "level_weights":
                vars(self)[name] = _level_sets.checked_weights(value)
            elif isinstance(value, int | float) or _pytree.is_concrete(value):
                _check_numbers(name, np.asarray(value, np.float64))
        one_set = self.levels is not None and np.ndim(self.levels.bits) == 3
        if one_set and "level_weights" in names and np.ndim(self.level_weights) == 1:
            _level_sets.check_shapes(self.levels, self.level_weights)


def _check_numbers(name: str, values: np.ndarray) -> None:
    limits = (0, 1) if name in ("slip", "obstacle_share") else ()
    if name in ("max_steps_in_episode", "coverage_goal"):  # Here infinity means never.
        values = values[np.isnan(values)]
    for extreme in (values.min(), values.max()) if values.size else ():
        checks.number(name, extreme, *limits)
