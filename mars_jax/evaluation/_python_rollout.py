"""The episode loop for a planner in plain Python: the host asks it, and JAX makes each step."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from mars_jax._host import checks, devices
from mars_jax.core.policy import PythonPolicy, Recurrent
from mars_jax.core.state import EnvParams
from mars_jax.evaluation._rollout import (
    Chunk,
    EpisodeSpec,
    Program,
    Progress,
    Recorder,
    begin_all,
    step_slot,
)
from mars_jax.evaluation._stages import Stage

_CHUNK = 256

# The planner's action reaches the compiled step as the memory of a policy that repeats it.
_RELAY = Recurrent(jax.tree_util.Partial(lambda key, observation, action: (action, ())), ())


def python_rollout(
    stage: Stage,
    params: EnvParams,
    policy: PythonPolicy,
    specs: EpisodeSpec,
    names: Sequence[str],
    key_impl: Any,
    record: Recorder | None,
    progress: Progress | None,
    milestones: tuple[float, ...],
) -> Iterator[Chunk]:
    """As `rollout`, but one episode after another, so that a planner may keep any state."""
    program = Program(stage, record, False, 1, devices.mesh(), key_impl, milestones)
    for episode, name in enumerate(names):
        spec = jax.tree.map(lambda leaf, i=episode: leaf[i], specs)
        carried, seen = _begin(program, params, spec)
        # Flat lists, since taking our pytrees apart would cost more than the step.
        leaves, structure = jax.tree.flatten(carried)
        planner, records, moves = _blaming(name, 0, policy.begin), list[Any](), 0
        running = bool(carried[2].score.running)
        step, records_like = _stepper(program, structure), _blank_records(program, carried)
        while True:
            while running and len(records) < _CHUNK:
                answer = _blaming(name, moves, planner, jax.tree.map(np.array, seen))
                action = _checked(answer, stage.game.action_shape, name)
                leaves, seen, going, made = step(leaves, action)
                running, moves = bool(going), moves + 1
                records.append(made)
            score = (
                None if running else jax.device_get(jax.tree.unflatten(structure, leaves)[2].score)
            )
            if progress:
                progress(not running, len(records))
            yield Chunk(episode, jax.tree.map(_stacked, records_like, *records), score, None)
            if not running:
                break
            records = []


@functools.partial(jax.jit, static_argnums=0)
def _begin(program: Program, params: EnvParams, spec: EpisodeSpec) -> tuple:
    slots = begin_all(program, params, _RELAY, jax.tree.map(lambda leaf: leaf[None], spec))
    slot = jax.tree.map(lambda leaf: leaf[0], slots)
    return (params, spec._replace(start=None), slot), program.stage.observe(slot.state)


@functools.lru_cache(maxsize=64)
def _stepper(program: Program, structure: Any) -> Any:
    @jax.jit
    def step(leaves: list, action: np.ndarray) -> tuple:
        params, spec, slot = structure.unflatten(leaves)
        slot, record = step_slot(program, params, _RELAY, slot._replace(memory=action), spec)
        seen = program.stage.observe(slot.state)
        return jax.tree.leaves((params, spec, slot)), seen, slot.score.running, record

    return step


def _blank_records(program: Program, carried: tuple) -> Any:
    leaves, structure = jax.tree.flatten(carried)
    action = np.zeros(program.stage.game.action_shape, np.float32)
    return _stepper(program, structure).eval_shape(leaves, action)[-1]


def _stacked(like: Any, *each: jax.Array) -> np.ndarray:
    return np.array([np.asarray(x) for x in each], like.dtype).reshape(-1, *like.shape)


def _blaming(task: str, moves: int, function: Callable, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        error.add_note(f"The planner raised this on {task}, after {moves} move(s).")
        raise


def _checked(answer: Any, shape: tuple[int, ...], task: str) -> np.ndarray:
    action = np.asarray(answer)
    if action.shape != shape or action.dtype.kind not in "iuf":
        wanted = f"{shape[0]} actions, one for each rover" if shape else "one action, an integer"
        hint = "; agents.each makes a team of a single rover's policy" * (
            shape != action.shape == ()
        )
        raise ValueError(
            f"on {task}, the planner must return {wanted}, not {checks.brief(answer)}{hint}"
        )
    return action.astype(np.float32)
