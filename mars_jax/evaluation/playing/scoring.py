"""One episode under evaluation: how it begins, how it steps, and how its score is kept."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.core.contract import BaseGame, Transition
from mars_jax.core.level import Level
from mars_jax.core.params import EnvParams
from mars_jax.core.policy import fallback_moves_of
from mars_jax.core.rules import Game
from mars_jax.core.state import EnvState, share
from mars_jax.evaluation.measures import own_measures
from mars_jax.evaluation.playing.wrapped import Stepper, game_state, shows_last
from mars_jax.host import pytree
from mars_jax.kernels import bitmap, fingerprints
from mars_jax.kernels.bitmap import morphology

Recorder = Callable[[BaseGame, Any, Transition], Any]
"""A recorder picks a pytree to keep from the game, its state before a step, and that step.

It must be hashable.
"""


class Start(NamedTuple):
    """An `Episode` as arrays.

    Attributes:
        key: key data. The policy's key for action t is this with t folded in.
        horizon: the most actions to take.
        memory: the policy's first memory, if that differs between episodes.
    """

    seed: Any
    level: Level | None
    key: Any
    limit: Any
    horizon: Any
    memory: Any = None


class Milestone(NamedTuple):
    """A score's `steps`, `driven` and `measures` as it reached a coverage. Until then, -1 steps."""

    steps: Any
    driven: Any
    measures: dict[str, Any]


class Score(NamedTuple):
    """How far an episode has come.

    Attributes:
        length: the actions taken. Unlike `steps`, it always counts a crash.
        total: float32[2], the return and the rounding error to take off it.
        invalid: the policy's last `action` was not valid, which stopped the episode.
        cells: how many count towards `coverage`.
        floor: the cells with room for a rover, in reach or not; None if all cells count.
        mapped: the free cells that were seen, if the rows need them.
        measures: the game's own, from the last `info`.
        fingerprint: of its map, if that was drawn as it began.
        start: int32[2], where it began, in a game that has rovers.
        collisions: the moves that were blocked, where a crash ends nothing.
        fallback_moves: those that a fallback made, if the policy has one.
        driven: the sum of `game.driven` over its moves, if the rows need them.
        reached: for each share of coverage, its `Milestone`.
    """

    running: Any
    length: Any
    total: Any
    invalid: Any
    action: Any
    outcome: Any
    coverage: Any
    steps: Any
    cells: Any
    floor: Any
    mapped: Any
    measures: dict[str, Any]
    fingerprint: Any
    start: Any
    collisions: Any
    fallback_moves: Any
    driven: Any
    reached: dict[float, Milestone]


class Slot(NamedTuple):
    """An episode under way."""

    state: Any
    memory: Any
    score: Score


@dataclasses.dataclass(frozen=True)
class Scorer:
    """A scorer holds all that decides the compiled code, other than the policy.

    Attributes:
        measures_ground: it counts the cells driven and mapped.
        keeps_state: a finished episode's state stays as it ended, for the caller to read.
    """

    game: BaseGame
    stepper: Stepper
    key_impl: Any
    measures_ground: bool = False
    record: Recorder | None = None
    keeps_state: bool = False
    milestones: tuple[float, ...] = ()

    @property
    def _counts_collisions(self) -> bool:
        return isinstance(self.game, Game) and self.game.bump is not None

    def begin(self, params: EnvParams, memory: Any, start: Start) -> Slot:
        state = self.stepper.start_episode(jax.random.key(start.seed), start.level, params)
        first = game_state(state)
        covered, cells = first.progress()
        score = Score(
            running=~first.done & (start.horizon > 0),
            length=jnp.int32(0),
            total=jnp.zeros(2, jnp.float32),
            invalid=jnp.bool_(False),
            action=jnp.zeros(self.game.action_shape, jnp.float32),
            outcome=jnp.int32(first.outcome),
            coverage=share(covered, cells),
            steps=jnp.int32(first.time),
            cells=jnp.int32(cells),
            floor=_floor(self.game, first),
            mapped=cells_mapped(first) if self.measures_ground else None,
            measures={name: jnp.float32(0) for name in own_measures(self.game.measures)},
            fingerprint=_fingerprint(first) if start.level is None else None,
            start=first.start if isinstance(first, EnvState) else None,
            collisions=jnp.int32(0) if self._counts_collisions else None,
            fallback_moves=fallback_moves_of(memory),
            driven=jnp.zeros_like(self.game.driven(first, first)) if self.measures_ground else None,
            reached={},
        )
        not_yet = Milestone(jnp.int32(-1), score.driven, score.measures)
        score = _with_milestones(
            self.game, score._replace(reached=dict.fromkeys(self.milestones, not_yet))
        )
        return Slot(state, memory if start.memory is None else start.memory, score)

    def key(self, slot: Slot, start: Start) -> jax.Array:
        """The key of the next step, for both the policy and the game."""
        key = jax.random.wrap_key_data(start.key, impl=self.key_impl)
        return jax.random.fold_in(key, slot.score.length)

    def step(self, params: EnvParams, slot: Slot, start: Start, action: Any) -> tuple[Slot, Any]:
        """Take an action, and return the slot after it and what was recorded."""
        state, memory, before = slot
        key = self.key(slot, start)
        params = params.replace(max_steps_in_episode=start.limit)
        made = self.stepper.step(key, state, action, params, restart=False)
        info = made.info
        score = before._replace(
            running=~made.done & ~info["invalid_action"] & (before.length + 1 < start.horizon),
            length=before.length + 1,
            total=_add_compensated(before.total, jnp.float32(made.reward)),
            invalid=info["invalid_action"],
            action=action.astype(jnp.float32),
            outcome=info["outcome"],
            coverage=info["coverage"],
            steps=info["steps"],
            measures={name: _measure(info, name) for name in before.measures},
            collisions=before.collisions + _crashes(info) if self._counts_collisions else None,
            fallback_moves=fallback_moves_of(memory),
        )
        if self.measures_ground:
            score = score._replace(
                driven=before.driven + cells_driven(self.game, state, made),
                mapped=cells_mapped(game_state(made.last)),
            )
        score = _with_milestones(self.game, score)
        after = pytree.select(before.running, made.state, state) if self.keeps_state else made.state
        record = self.record and self.record(self.game, game_state(state), made)
        return Slot(after, memory, pytree.select(before.running, score, before)), record


def cells_driven(game: BaseGame, before: Any, step: Transition) -> jax.Array:
    """What a step drove, as `game.driven` counts it. It is NaN if a wrapper hides the move."""
    driven = game.driven(game_state(before), game_state(step.last))
    return jnp.where(shows_last(step), driven, jnp.nan)


def cells_mapped(state: Any) -> jax.Array | None:
    """The free cells that were seen, whether they count for coverage or not."""
    if not isinstance(state, EnvState):
        return None
    return bitmap.count(state.explored_bits & ~state.obstacle_bits)


def _floor(game: BaseGame, state: Any) -> jax.Array | None:
    if not isinstance(state, EnvState) or state.counted_bits is None:
        return None
    free = bitmap.complement(state.obstacle_bits, state.width)
    return bitmap.count(morphology.erode_by_disc(free, game.rover_radius))


def _with_milestones(game: BaseGame, score: Score) -> Score:
    """The score, with those milestones noted that it has just reached."""
    covered = jnp.round(score.coverage * score.cells)
    now = Milestone(score.steps, score.driven, score.measures)
    reached = {}
    for coverage, then in score.reached.items():
        is_new = (then.steps < 0) & (covered >= game.cells_for_share(coverage, score.cells))
        reached[coverage] = pytree.select(is_new, now, then)
    return score._replace(reached=reached)


def _measure(info: dict[str, jax.Array], name: str) -> jax.Array:
    if name not in info or jnp.shape(info[name]):
        raise ValueError(f"the game declares the measure {name!r}, but its info has no such scalar")
    return jnp.float32(info[name])


def _add_compensated(total: jax.Array, reward: jax.Array) -> jax.Array:
    """Add by Kahan's summation, since a float32 sum of a thousand rewards drifts by hundredths."""
    addend = reward - total[1]
    new = total[0] + addend
    return jnp.stack([new, (new - total[0]) - addend])


def _crashes(info: dict[str, jax.Array]) -> jax.Array:
    return info["crashed"].sum(dtype=jnp.int32)


def _fingerprint(state: Any) -> jax.Array | None:
    if not isinstance(state, EnvState):
        return None
    return fingerprints.of(state.obstacle_bits, jnp.asarray(state.size), state.shape)
