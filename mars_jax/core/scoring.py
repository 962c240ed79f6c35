"""When an episode ends, and what a move earns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.core.params import EnvParams
from mars_jax.core.state import Outcome, is_crash, is_success


class Attempt(NamedTuple):
    """What came of trying a move, before it is judged. The arrays are scalars."""

    off_map: jax.Array
    blocked: jax.Array
    explored_cells: jax.Array
    all_cells: jax.Array | int

    @property
    def crashed(self) -> jax.Array:
        return self.off_map | self.blocked

    @property
    def crash(self) -> jax.Array:
        """The int32 outcome of the crash, or RUNNING if there was none."""
        return first_outcome(
            (self.off_map, Outcome.OUT_OF_BOUNDS), (self.blocked, Outcome.COLLISION)
        )


Verdict = tuple[jax.Array, jax.Array]
"""The steps after an attempt, and its outcome."""

Referee = Callable[[Attempt, jax.Array, EnvParams], Verdict]
"""A referee gives the verdict on an attempt, from the steps before it and the params."""

Number = jax.Array | float

Bump = Callable[[Number, Number, EnvParams], Number]
"""A bump prices a crash that ends nothing, from its outcome, the usual reward and the params."""

Reward = Callable[[Any, Any, Any, EnvParams], Any]
"""A reward is a function of the outcome, the new cells, the coverage and the params.

It takes arrays or plain numbers.
"""


def crash_first(attempt: Attempt, time: jax.Array, params: EnvParams) -> Verdict:
    """A crash comes first and is no step; then the goal; then the step limit."""
    time = time + ~attempt.crashed
    goal = cells_for_goal(params.coverage_goal, attempt.all_cells)
    return time, first_outcome(
        (attempt.off_map, Outcome.OUT_OF_BOUNDS),
        (attempt.blocked, Outcome.COLLISION),
        (attempt.explored_cells >= goal, Outcome.EXPLORATION_COMPLETE),
        (time >= params.max_steps_in_episode, Outcome.MAX_STEPS),
    )


def blocking(referee: Referee) -> Referee:
    """Make a referee to which a crash is an ordinary step, but never the winning one."""

    def forgiving(attempt: Attempt, time: jax.Array, params: EnvParams) -> Verdict:
        no = jnp.bool_(False)
        explored = jnp.where(attempt.crashed, -1, attempt.explored_cells)
        return referee(Attempt(no, no, explored, attempt.all_cells), time, params)

    return forgiving


def first_outcome(*cases: tuple[jax.Array, Outcome]) -> jax.Array:
    """The int32 outcome of the first case that applies, or RUNNING."""
    result = jnp.int32(Outcome.RUNNING)
    for applies, outcome in reversed(cases):
        result = jnp.where(applies, jnp.int32(outcome), result)
    return result


def cells_for_goal(
    goal: jax.typing.ArrayLike, cells: jax.Array | int, strictly: bool = False
) -> jax.Array:
    """The fewest explored cells whose share of `cells` (at most 2²²) reaches, or passes, `goal`.

    In float32, 0.6 × 25 is more than 15. So the goal is moved by its own rounding error, and
    multiplied as a 25-bit integer, nine bits at a time to stay within int32.
    """
    scaled = (jnp.clip(jnp.asarray(goal, jnp.float32), 0, 2) * 2**25).astype(jnp.int32)
    scaled += 1 if strictly else -1
    low = _shift_up((scaled & 511) * cells, 9)
    middle = _shift_up((scaled >> 9 & 511) * cells + low, 9)
    return _shift_up((scaled >> 18) * cells + middle, 7)


def _shift_up(value: jax.Array, bits: int) -> jax.Array:
    """Divide by 2 ** bits, rounding up."""
    return -(-value >> bits)


def dense_reward(outcome: Number, new_cells: Number, coverage: Number, params: EnvParams) -> Number:
    """Pay the new cells less the movement cost. A terminal reward replaces that."""
    ordinary = (outcome == Outcome.RUNNING) | (outcome == Outcome.MAX_STEPS)
    return (
        ordinary * (new_cells - params.movement_cost)
        + is_success(outcome) * params.bonus_reward
        + (outcome == Outcome.COLLISION) * params.collision_reward
        + (outcome == Outcome.OUT_OF_BOUNDS) * params.out_of_bounds_reward
    )


def coverage_reward(
    outcome: Number, new_cells: Number, coverage: Number, params: EnvParams
) -> Number:
    """Pay nothing until the end, and then the explored fraction, halved after a crash."""
    return (outcome != Outcome.RUNNING) * coverage - is_crash(outcome) * coverage / 2


def _dense_bump(crash: Number, usual: Number, params: EnvParams) -> Number:
    return dense_reward(crash, 0, 0, params)


def _coverage_bump(crash: Number, usual: Number, params: EnvParams) -> Number:
    """Pay the usual reward. If bumping paid half the coverage, a rover would do nothing else."""
    return usual


def pay_at_limit(reward: Reward, coverage: float, params: EnvParams) -> float:
    """What the step limit pays, without a move to go with it."""
    return float(reward(Outcome.MAX_STEPS, 0, coverage, params.replace(movement_cost=0)))


BUMPS = {"dense": _dense_bump, "coverage": _coverage_bump}
REWARDS: dict[str, Reward] = {"dense": dense_reward, "coverage": coverage_reward}


def delay(
    reward: jax.Array, pending: jax.Array | None, acts: jax.Array, ends: jax.Array
) -> tuple[jax.Array, jax.Array | None]:
    """Queue a reward behind float32[n] pending ones, and return what is paid and what waits.

    Nothing is paid or queued unless the rover `acts`; everything is paid if the episode `ends`.
    """
    if pending is not None:
        queue = jnp.append(pending, reward)
        reward = jnp.where(ends, queue.sum(), queue[0])
        pending = jnp.where(acts, jnp.where(ends, 0, queue[1:]), pending)
    return jnp.where(acts, reward, jnp.float32(0)), pending
