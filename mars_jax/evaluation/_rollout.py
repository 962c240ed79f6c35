"""The one loop that plays episodes. Evaluation, replay, films and curves choose what it records.

Each slot of a batch plays one episode. A compiled call takes them all a chunk of steps on, and the
host then gives each finished slot the next episode. So memory does not grow with the number of
episodes, a long one holds up only its own slot, and an interrupt is soon heard.
"""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding

from mars_jax._host import devices
from mars_jax.core import _pytree
from mars_jax.core.policy import Recurrent, act
from mars_jax.core.scoring import cells_for_goal
from mars_jax.core.state import EnvParams, share
from mars_jax.evaluation._identity import fingerprint
from mars_jax.evaluation._measures import own_measures
from mars_jax.evaluation._stages import Stage, Step, inner

Recorder = Callable[[Any, Step], Any]
"""(the game's state before a move, that move) -> a pytree to keep. It must be hashable."""

Progress = Callable[[int, int], None]
"""Hears of the episodes that have ended and the moves that were made since its last call."""

_SECONDS_A_CHUNK = 0.01, 0.25


class EpisodeSpec(NamedTuple):
    """What sets each episode apart, as NumPy arrays with one leading axis.

    Attributes:
        key: key data; the policy's key for action t is that with t folded in.
        limit: its `max_steps_in_episode`.
        horizon: the most actions to take.
        memory: the policy's first memory, if that differs between episodes.
        patience: so many steps without a new cell count as the limit.
    """

    start: Any
    key: Any
    limit: Any
    horizon: Any
    memory: Any = None
    patience: Any = None


class Score(NamedTuple):
    """How far an episode has come.

    Attributes:
        length: actions taken; unlike `time`, it always counts a crash.
        total: float32[2], the return and the rounding error to take off it.
        invalid: the policy's last `action` was not valid, which stopped the episode.
        cells: how many count towards `coverage`.
        measures: the game's own, from the last `info`.
        last_gain: the `time` at which a cell was last new.
        fingerprint: of its map and its start.
        reached: int32[milestones], the `time` at which it reached each, or -1.
    """

    running: Any
    length: Any
    total: Any
    invalid: Any
    action: Any
    outcome: Any
    coverage: Any
    time: Any
    cells: Any
    measures: dict[str, Any]
    last_gain: Any
    fingerprint: Any
    reached: Any


class Chunk(NamedTuple):
    """What one slot played in one call. `score` is None unless the episode ended in it."""

    episode: int
    records: Any
    score: Score | None
    state: Any


class Slot(NamedTuple):
    state: Any
    memory: Any
    score: Score


class _Carry(NamedTuple):
    steps: jax.Array
    slots: Slot
    records: Any


@dataclasses.dataclass(frozen=True)
class Program:
    """All that decides the compiled loop."""

    stage: Stage
    record: Recorder | None
    keeps_state: bool
    longest_chunk: int
    mesh: Mesh
    key_impl: Any
    milestones: tuple[float, ...] = ()


def rollout(
    stage: Stage,
    params: EnvParams,
    policy: Recurrent,
    specs: EpisodeSpec,
    key_impl: Any = None,
    record: Recorder | None = None,
    keep_state: bool = False,
    cells_at_once: int = 2**16,
    progress: Progress | None = None,
    milestones: tuple[float, ...] = (),
) -> Iterator[Chunk]:
    """Play on all devices. An episode depends on its spec alone, not on its slot or neighbours.

    Args:
        keep_state: also give the game's last state.
        cells_at_once: a CPU core's slots hold about this many. A costly policy wants few.
    """
    mesh, count = devices.mesh(), len(specs.key)
    cells = stage.game.cells * int(np.prod(stage.game.action_shape))
    batch = mesh.size * _slots_per_device(-(-count // mesh.size), cells, cells_at_once)
    longest = int(np.clip(2**24 // (batch * cells), 1, 256)) if keep_state else 256
    program = Program(stage, record, keep_state, longest, mesh, key_impl, milestones)
    shared = jax.device_get((params, policy))
    if jax.process_count() == 1:  # Across processes this would first compare every value.
        shared = jax.device_put(shared, NamedSharding(mesh, devices.WHOLE))

    episodes, lengths = np.zeros(batch, int), np.zeros(batch, int)
    busy, begun, slots, steps = np.zeros(batch, bool), 0, None, min(4, longest)
    while begun < count or busy.any():
        fresh = ~busy & (np.cumsum(~busy) <= count - begun)
        episodes[fresh], lengths[fresh] = np.arange(begun, begun + fresh.sum()), 0
        begun, busy = begun + fresh.sum(), busy | fresh
        chosen = jax.tree.map(lambda leaf: leaf[episodes], specs)
        slots = _idle_slots(program, shared, chosen) if slots is None else slots
        began = time.perf_counter()
        slots, outputs = _play_chunk(program, (*shared, np.int32(steps)), (slots, chosen, fresh))
        scores, records, states = jax.tree.map(np.asarray, outputs)
        steps = _next_chunk_length(steps, time.perf_counter() - began, longest)
        for slot in np.flatnonzero(busy if record else busy & ~scores.running):
            taken, ended = scores.length[slot] - lengths[slot], not scores.running[slot]
            yield Chunk(
                int(episodes[slot]),
                jax.tree.map(lambda leaf, i=slot, n=taken: leaf[i, :n].copy(), records),
                *jax.tree.map(
                    lambda leaf, i=slot: leaf[i], (scores, states) if ended else (None, None)
                ),
            )
        if progress:
            progress(
                int((busy & ~scores.running).sum()), int((scores.length - lengths)[busy].sum())
            )
        lengths, busy = scores.length.copy(), busy & scores.running


def _slots_per_device(episodes: int, cells: int, cells_at_once: int) -> int:
    most = cells_at_once // max(cells, 1024) if jax.default_backend() == "cpu" else 2**25 // cells
    return max(1, min(most, 2**14, 1 << (episodes - 1).bit_length()))


def _next_chunk_length(steps: int, seconds: float, most: int) -> int:
    if jax.process_count() > 1:  # Processes must agree, and their clocks would not.
        return min(32, most)
    short, long = _SECONDS_A_CHUNK
    return min(2 * steps, most) if seconds < short else max(1, steps // (1 + (seconds > long)))


def _idle_slots(program: Program, shared: tuple, specs: EpisodeSpec) -> Slot:
    shapes = jax.eval_shape(functools.partial(begin_all, program), *shared, specs)

    def zeros(like: jax.ShapeDtypeStruct) -> jax.Array:
        sharding = NamedSharding(program.mesh, devices.SPLIT)
        if jnp.issubdtype(like.dtype, jax.dtypes.prng_key) or like.weak_type:
            return jnp.zeros_like(like, device=sharding)
        on_host = np.zeros(like.shape, like.dtype)  # JAX would compile to make them.
        return jax.make_array_from_callback(like.shape, sharding, on_host.__getitem__)

    return jax.tree.map(zeros, shapes)


def begin_all(program: Program, params: EnvParams, policy: Recurrent, specs: EpisodeSpec) -> Slot:
    game = program.stage.game

    def begin(spec: EpisodeSpec) -> Slot:
        state = program.stage.begin(spec.start, params)
        own = inner(state)
        covered, cells = own.progress()
        score = Score(
            running=~own.done & (spec.horizon > 0),
            length=jnp.int32(0),
            total=jnp.zeros(2, jnp.float32),
            invalid=jnp.bool_(False),
            action=jnp.zeros(game.action_shape, jnp.float32),
            outcome=jnp.int32(own.outcome),
            coverage=share(covered, cells),
            time=jnp.int32(own.time),
            cells=jnp.int32(cells),
            measures={name: jnp.float32(0) for name in own_measures(game.measures)},
            last_gain=jnp.int32(own.time),
            fingerprint=fingerprint(own),
            reached=jnp.int32(_has_reached(program, share(covered, cells), cells)) - 1,
        )
        return Slot(state, policy.memory if spec.memory is None else spec.memory, score)

    return jax.vmap(begin)(specs)


@functools.partial(jax.jit, static_argnums=0)
def _play_chunk(program: Program, shared: tuple, batch: tuple) -> tuple:
    play = devices.per_device(functools.partial(play_on_device, program), program.mesh)
    slots, records = play(shared, batch)
    outputs = slots.score, records, inner(slots.state) if program.keeps_state else None
    return slots, devices.gather(outputs, program.mesh)


def play_on_device(program: Program, shared: tuple, batch: tuple) -> tuple[Slot, Any]:
    """Refill the `fresh` slots, and play up to so many steps -> the slots and their records."""
    (params, policy, steps), (slots, specs, fresh) = shared, batch

    def refill() -> Slot:
        return jax.vmap(_pytree.select)(fresh, begin_all(program, params, policy, specs), slots)

    step_all = jax.jit(jax.vmap(functools.partial(step_slot, program, params, policy)))

    def unfinished(carry: _Carry) -> jax.Array:
        return (carry.steps < steps) & carry.slots.score.running.any()

    def advance(carry: _Carry) -> _Carry:
        slots, record = step_all(carry.slots, specs)
        records = jax.tree.map(
            lambda kept, new: kept.at[:, carry.steps].set(new), carry.records, record
        )
        return _Carry(carry.steps + 1, slots, records)

    def blank(record: jax.ShapeDtypeStruct) -> jax.Array:
        return jnp.zeros((len(fresh), program.longest_chunk, *record.shape[1:]), record.dtype)

    slots = lax.cond(fresh.any(), refill, lambda: slots)
    records = jax.tree.map(blank, step_all.eval_shape(slots, specs)[1])
    return lax.while_loop(unfinished, advance, _Carry(jnp.int32(0), slots, records))[1:]


def step_slot(
    program: Program, params: EnvParams, policy: Recurrent, slot: Slot, spec: EpisodeSpec
) -> tuple[Slot, Any]:
    (state, memory, score), stage = slot, program.stage
    key = jax.random.wrap_key_data(spec.key, impl=program.key_impl)
    key = jax.random.fold_in(key, score.length)
    seen = inner(state) if policy.sees_state else stage.observe(state)
    action, memory = act(policy, key, seen, memory, stage.game)
    limit = (
        spec.limit
        if spec.patience is None
        else jnp.minimum(spec.limit, score.last_gain + spec.patience)
    )
    params = _pytree.changed(params, max_steps_in_episode=limit)
    after, step, _ = stage.step(key, state, action, params, restart=False)
    if program.keeps_state:
        after = _pytree.select(score.running, after, state)
    invalid = step.info["invalid_action"]
    scored = Score(
        running=~step.done & ~invalid & (score.length + 1 < spec.horizon),
        length=score.length + 1,
        total=_add_compensated(score.total, step.reward),
        invalid=invalid,
        action=action.astype(jnp.float32),
        outcome=step.info["outcome"],
        coverage=step.info["coverage"],
        time=step.time,
        cells=score.cells,
        measures={name: _measure(step, name) for name in score.measures},
        last_gain=jnp.where(step.info["coverage"] > score.coverage, step.time, score.last_gain),
        fingerprint=score.fingerprint,
        reached=jnp.where(
            (score.reached < 0) & _has_reached(program, step.info["coverage"], score.cells),
            step.time,
            score.reached,
        ),
    )
    record = program.record and program.record(inner(state), step)
    return Slot(after, memory, _pytree.select(score.running, scored, score)), record


def _has_reached(program: Program, coverage: jax.Array, cells: jax.Array) -> jax.Array:
    """bool[milestones], by the rule that decides a win."""
    return jnp.round(coverage * cells) >= cells_for_goal(
        np.array(program.milestones, np.float32), cells
    )


def _measure(step: Step, name: str) -> jax.Array:
    if name not in step.info or jnp.shape(step.info[name]):
        raise ValueError(f"the game declares the measure {name!r}, but its info has no such scalar")
    return jnp.float32(step.info[name])


def _add_compensated(total: jax.Array, reward: jax.Array) -> jax.Array:
    """Kahan's summation: a plain float32 sum of a thousand rewards drifts by hundredths."""
    addend = reward - total[1]
    new = total[0] + addend
    return jnp.stack([new, (new - total[0]) - addend])
