"""Playing a planner in plain Python: the host asks it for each action, and JAX makes the step."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax.core.params import EnvParams
from mars_jax.core.policy import fallback_moves_of
from mars_jax.evaluation.playing.rollout import Chunk, Progress, Rollout
from mars_jax.evaluation.playing.scoring import Scorer, Slot, Start
from mars_jax.host import checks

_CHUNK = 256


class _Carry(NamedTuple):
    params: EnvParams
    slot: Slot
    start: Start


def python_chunks(rollout: Rollout, progress: Progress) -> Iterator[Chunk]:
    """Yield as `Rollout.chunks`, but an episode at a time, so that a planner may keep any state."""
    scorer = rollout.scorer
    policy = rollout.policy
    shape = rollout.scorer.game.action_shape
    for episode, played in enumerate(rollout.suite.episodes):
        name = played.name
        carry, seen = _begin(scorer, rollout.suite.params, rollout.start_of(episode))
        # A flat list, since taking our pytrees apart at each call would cost more than the step.
        leaves, structure = jax.tree.flatten(carry)
        step = _compiled_step(scorer, structure)
        running = bool(carry.slot.score.running)
        moves = 0
        blank = step.eval_shape(leaves, np.zeros(shape, np.float32))[-1]
        with _blamed(name, moves):
            planner = policy.begin()
        score = None
        while score is None:
            records: list[Any] = []
            while running and len(records) < _CHUNK:
                with _blamed(name, moves):
                    answer = planner(jax.tree.map(np.array, seen))
                leaves, seen, going, record = step(leaves, _checked(answer, shape, name))
                running = bool(going)
                moves += 1
                records.append(record)
            if not running:
                score = jax.device_get(jax.tree.unflatten(structure, leaves).slot.score)
                score = score._replace(fallback_moves=fallback_moves_of(planner))
            progress(not running, len(records))
            yield Chunk(episode, jax.tree.map(_stacked, blank, *records), score, None)


@functools.partial(jax.jit, static_argnums=0)
def _begin(scorer: Scorer, params: EnvParams, start: Start) -> tuple:
    slot = scorer.begin(params, (), start)
    return _Carry(params, slot, start._replace(level=None)), scorer.stepper.observe(slot.state)


@functools.lru_cache(maxsize=64)
def _compiled_step(scorer: Scorer, structure: Any) -> Any:
    @jax.jit
    def step(leaves: list, action: np.ndarray) -> tuple:
        params, slot, start = structure.unflatten(leaves)
        slot, record = scorer.step(params, slot, start, action)
        seen = scorer.stepper.observe(slot.state)
        return jax.tree.leaves((params, slot, start)), seen, slot.score.running, record

    return step


def _stacked(like: Any, *each: jax.Array) -> np.ndarray:
    return np.array([np.asarray(x) for x in each], like.dtype).reshape(-1, *like.shape)


@contextlib.contextmanager
def _blamed(task: str, moves: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"The planner raised this on {task}, after {moves} move(s).")
        raise


def _checked(answer: Any, shape: tuple[int, ...], task: str) -> np.ndarray:
    action = np.asarray(answer)
    if action.shape == shape and action.dtype.kind in "iuf":
        return action.astype(np.float32)
    wanted = f"{shape[0]} actions, one for each rover" if shape else "one action, an integer"
    message = f"on {task}, the planner must return {wanted}, not {checks.brief(answer)}"
    if shape and not action.shape:
        message += "; agents.each makes a team of a single rover's policy"
    raise ValueError(message)
