"""The one loop that plays episodes. Evaluation, replay, films and curves choose what it records.

A fixed number of lanes each play one episode. A compiled call takes them a few turns on, and the
host then gives each finished lane the next episode. So memory does not grow with the number of
episodes, a long one holds up only its own lane, and an interrupt is soon heard.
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
from mars_jax.core.policy import Recurrent, checked_action
from mars_jax.core.state import EnvParams
from mars_jax.evaluation._stages import Turn, inner

Recorder = Callable[[Any, Turn], Any]
"""(the game's state before a move, that move) -> a pytree to keep. It must be hashable."""

_SECONDS_A_CALL = 0.01, 0.25


class Entry(NamedTuple):
    """What sets each episode apart, as NumPy arrays with one leading axis.

    Attributes:
        key: key data; the policy's key on turn t is that with t folded in.
        limit: its `max_steps_in_episode`.
        horizon: the most actions to take.
        memory: the policy's first memory, if that differs between episodes.
    """

    start: Any
    key: Any
    limit: Any
    horizon: Any
    memory: Any = None


class Score(NamedTuple):
    """How far an episode has come.

    Attributes:
        turns: actions taken; unlike `steps`, it always counts a crash.
        total: float32[2], the return and the rounding error to take off it.
        refused: the policy gave an invalid `action`, which stopped the episode.
        cells: how many count towards `coverage`.
    """

    running: Any
    turns: Any
    total: Any
    refused: Any
    action: Any
    outcome: Any
    coverage: Any
    steps: Any
    cells: Any


class Stretch(NamedTuple):
    """What one lane played in one call. `score` is None unless the episode ended in it."""

    episode: int
    records: Any
    score: Score | None
    state: Any


@dataclasses.dataclass(frozen=True)
class _Program:
    stage: Any
    record: Recorder | None
    keeps_state: bool
    most_turns: int
    mesh: Mesh
    key_impl: Any


def play(
    stage: Any,
    params: EnvParams,
    policy: Recurrent,
    entries: Entry,
    key_impl: Any = None,
    record: Recorder | None = None,
    keep_state: bool = False,
    cells_at_once: int = 2**16,
) -> Iterator[Stretch]:
    """Play on all devices. An episode depends on its entry alone, not on its lane or neighbours.

    Args:
        keep_state: also give the game's last state.
        cells_at_once: a CPU core's lanes hold about this many. A costly policy wants few.
    """
    mesh, count, cells = devices.mesh(), len(entries.key), stage.game.cells
    width = mesh.size * _lanes_per_device(-(-count // mesh.size), cells, cells_at_once)
    most_turns = int(np.clip(2**24 // (width * cells), 1, 256)) if keep_state else 256
    program = _Program(stage, record, keep_state, most_turns, mesh, key_impl)
    shared = jax.device_get((params, policy))
    if jax.process_count() == 1:  # Across processes this would first compare every value.
        shared = jax.device_put(shared, NamedSharding(mesh, devices.WHOLE))

    episodes, turns = np.zeros(width, int), np.zeros(width, int)
    busy, begun, lanes, stride = np.zeros(width, bool), 0, None, min(4, most_turns)
    while begun < count or busy.any():
        fresh = ~busy & (np.cumsum(~busy) <= count - begun)
        episodes[fresh], turns[fresh] = np.arange(begun, begun + fresh.sum()), 0
        begun, busy = begun + fresh.sum(), busy | fresh
        chosen = jax.tree.map(lambda leaf: leaf[episodes], entries)
        lanes = _idle_lanes(program, shared, chosen) if lanes is None else lanes
        began = time.perf_counter()
        lanes, told = _advance(program, (*shared, np.int32(stride)), (lanes, chosen, fresh))
        scores, records, states = jax.tree.map(np.asarray, told)
        stride = _next_stride(stride, time.perf_counter() - began, most_turns)
        for lane in np.flatnonzero(busy if record else busy & ~scores.running):
            taken, ended = scores.turns[lane] - turns[lane], not scores.running[lane]
            yield Stretch(
                int(episodes[lane]),
                jax.tree.map(lambda leaf, i=lane, n=taken: leaf[i, :n].copy(), records),
                Score(*(leaf[lane] for leaf in scores)) if ended else None,
                jax.tree.map(lambda leaf, i=lane: leaf[i], states) if ended else None,
            )
        turns, busy = scores.turns.copy(), busy & scores.running


def _lanes_per_device(episodes: int, cells: int, cells_at_once: int) -> int:
    most = cells_at_once // max(cells, 1024) if jax.default_backend() == "cpu" else 2**25 // cells
    return max(1, min(most, 2**14, 1 << (episodes - 1).bit_length()))


def _next_stride(stride: int, seconds: float, most: int) -> int:
    if jax.process_count() > 1:  # Processes must agree, and their clocks would not.
        return min(32, most)
    short, long = _SECONDS_A_CALL
    return min(2 * stride, most) if seconds < short else max(1, stride // (1 + (seconds > long)))


def _idle_lanes(program: _Program, shared: tuple, entries: Entry) -> Any:
    shapes = jax.eval_shape(functools.partial(_begin_all, program), *shared, entries)
    leaves, structure = jax.tree.flatten(shapes)
    return jax.tree.unflatten(structure, _zeros(tuple(leaves), program.mesh))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _zeros(shapes: tuple, mesh: Mesh) -> Any:
    zeros = [jnp.zeros_like(shape) for shape in shapes]
    return lax.with_sharding_constraint(zeros, NamedSharding(mesh, devices.SPLIT))


def _begin_all(program: _Program, params: EnvParams, policy: Recurrent, entries: Entry) -> tuple:
    def begin(entry: Entry) -> tuple:
        state = program.stage.begin(entry.start, params)
        own = inner(state)
        running = ~own.done & (entry.horizon > 0)
        blank = jnp.int32(0), jnp.zeros(2, jnp.float32), jnp.bool_(False), jnp.float32(0)
        score = Score(
            running, *blank, own.outcome, own.coverage, own.time, jnp.int32(own._counts()[1])
        )
        return state, policy.memory if entry.memory is None else entry.memory, score

    return jax.vmap(begin)(entries)


@functools.partial(jax.jit, static_argnums=0)
def _advance(program: _Program, shared: tuple, batch: tuple) -> tuple:
    share = devices.per_device(functools.partial(_advance_share, program), program.mesh)
    lanes, records = share(shared, batch)
    told = lanes[2], records, inner(lanes[0]) if program.keeps_state else None
    return lanes, devices.gather(told, program.mesh)


def _advance_share(program: _Program, shared: tuple, batch: tuple) -> tuple:
    (params, policy, stride), (lanes, entries, fresh) = shared, batch

    def refill(chosen: jax.Array) -> Any:
        return jax.vmap(_select)(chosen, _begin_all(program, params, policy, entries), lanes)

    lanes = lax.cond(fresh.any(), refill, lambda _: lanes, fresh)
    take_turns = jax.vmap(functools.partial(_take_turn, program, params, policy))

    def advance(carry: tuple) -> tuple:
        i, lanes, records = carry
        lanes, record = take_turns(lanes, entries)
        return i + 1, lanes, jax.tree.map(lambda kept, new: kept.at[:, i].set(new), records, record)

    def blank(lane: tuple) -> Any:
        score = lane[2]
        facts = score.refused, score.refused, score.outcome, score.coverage, score.steps
        record = _record(program, lane[0], Turn(score.turns, score.action, *facts))
        return jax.tree.map(lambda x: jnp.zeros((program.most_turns, *x.shape), x.dtype), record)

    first = jnp.int32(0), lanes, jax.vmap(blank)(lanes)
    return lax.while_loop(lambda c: (c[0] < stride) & c[1][2].running.any(), advance, first)[1:]


def _take_turn(
    program: _Program, params: EnvParams, policy: Recurrent, lane: tuple, entry: Entry
) -> tuple:
    state, memory, score = lane
    key = jax.random.fold_in(
        jax.random.wrap_key_data(entry.key, impl=program.key_impl), score.turns
    )
    action, memory = policy.step(key, program.stage.observe(state), memory)
    action = checked_action(action)
    params = _pytree.assemble(type(params), **vars(params) | {"max_steps_in_episode": entry.limit})
    # An invalid action changes nothing, which keeps an idle lane's state as it ended.
    made = jnp.where(score.running, action, 4)
    after, _, turn, _ = program.stage.advance(key, state, made, params, restart=False)
    turns = score.turns + 1
    scored = Score(
        running=~turn.done & ~turn.invalid & (turns < entry.horizon),
        turns=turns,
        total=_add_compensated(score.total, turn.reward),
        refused=turn.invalid,
        action=action.astype(jnp.float32),
        outcome=turn.outcome,
        coverage=turn.coverage,
        steps=turn.steps,
        cells=score.cells,
    )
    return (after, memory, _select(score.running, scored, score)), _record(program, state, turn)


def _record(program: _Program, state: Any, turn: Turn) -> Any:
    return program.record and program.record(inner(state), turn)


def _select(first: jax.Array, a: Any, b: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, first), a, b)


def _add_compensated(total: jax.Array, reward: jax.Array) -> jax.Array:
    """Kahan's summation: a plain float32 sum of a thousand rewards drifts by hundredths."""
    addend = reward - total[1]
    new = total[0] + addend
    return jnp.stack([new, (new - total[0]) - addend])
