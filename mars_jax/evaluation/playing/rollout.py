"""The loop that plays a suite. Evaluation, replay, films and curves choose what it records.

Each slot of a batch plays one episode. A compiled call takes them all a chunk of steps on, and the
host then gives each finished slot the next episode. So memory does not grow with the number of
episodes, a long one holds up only its own slot, and an interrupt is soon heard.
"""

import collections
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding

from mars_jax.core.params import EnvParams
from mars_jax.core.policy import Policy, PythonPolicy, Reads, SizedPolicy, snapshot
from mars_jax.evaluation.playing.scoring import Score, Scorer, Slot, Start
from mars_jax.evaluation.playing.suites import Suite
from mars_jax.evaluation.playing.wrapped import game_state, with_history
from mars_jax.host import checks, devices, mappings, pytree
from mars_jax.kernels import prng
from mars_jax.tasks import setups

Progress = Callable[[int, int], None]
"""A callback that is told the episodes ended and the moves made since its last call."""

_SECONDS_A_CHUNK = 0.01, 0.25
_LONGEST_CHUNK = 256
_COMPILED_AHEAD = 4
_MOST_MAPPINGS = 35_000


class Chunk(NamedTuple):
    """A chunk is some steps of one episode.

    `score` and `state` are None unless it ended in them.
    """

    episode: int
    records: Any
    score: Score | None
    state: Any


class _Shared(NamedTuple):
    """What all the slots have in common. `steps` is the most to play in one call."""

    params: EnvParams
    policy: Policy
    steps: Any = None


class _Batch(NamedTuple):
    """An entry for each slot. Those that are `fresh` begin their `starts` now."""

    slots: Slot
    starts: Start
    fresh: Any


class _Queue:
    """The host's record of which episode each slot is playing, and how far it has come."""

    def __init__(self, episodes: int, slots: int) -> None:
        self.episodes = np.zeros(slots, int)
        self.lengths = np.zeros(slots, int)
        self.busy = np.zeros(slots, bool)
        self._waiting = range(episodes)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting) or bool(self.busy.any())

    def fill(self) -> np.ndarray:
        """Give the idle slots the next episodes, and return bool[slots] for those that got one."""
        idle = ~self.busy
        fresh = idle & (idle.cumsum() <= len(self._waiting))
        count = int(fresh.sum())
        self.episodes[fresh] = self._waiting[:count]
        self._waiting = self._waiting[count:]
        self.lengths[fresh] = 0
        self.busy |= fresh
        return fresh

    def note(self, scores: Score) -> None:
        self.lengths = scores.length.copy()
        self.busy &= scores.running


@dataclasses.dataclass(frozen=True)
class Rollout:
    """A suite, ready to play. An episode's result does not depend on its slot or its neighbours.

    Attributes:
        starts: one for each episode, on the host. Each `level` is an index into `levels`.
        cells_at_once: a CPU core's slots hold about this many cells. A costly policy wants few.
    """

    scorer: Scorer
    suite: Suite
    policy: Any
    starts: Any
    levels: Any
    cells_at_once: int = 2**16

    @classmethod
    def of(
        cls, suite: Suite, policy: Policy | PythonPolicy, key: jax.Array | None, **options: Any
    ) -> "Rollout":
        """Make the rollout of a suite, with the options of `Scorer`."""
        key = checked_key(key)
        starts = _starts(suite, key)
        levels = None
        if suite.episodes[0].level is not None:
            levels, places = _distinct_levels(suite)
            starts = starts._replace(level=places)
            if isinstance(policy, SizedPolicy) and suite.fits_levels:
                starts = starts._replace(memory=levels.size[places])
        stepper = with_history(suite.stepper, suite.game, policy.reads is Reads.HISTORY)
        key_impl = jax.random.key_impl(key)
        scorer = Scorer(suite.game, stepper, key_impl, suite.has_lengths, **options)
        return cls(scorer, suite, policy, starts, levels)

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.policy, Policy)

    def start_of(self, episodes: Any) -> Start:
        start = pytree.take(self.starts, episodes)
        return start._replace(level=pytree.take(self.levels, start.level))

    def chunks(self, progress: Progress = lambda episodes, moves: None) -> Iterator[Chunk]:
        """Play on all devices."""
        program, shared, slots = self.prepared
        queue = _Queue(len(self.suite.episodes), len(slots.score.running))
        steps = min(4, program.longest_chunk)
        while queue.has_work:
            began = time.perf_counter()
            fresh = queue.fill()
            batch = _Batch(slots, self.start_of(queue.episodes), fresh)
            slots, outputs = _play_chunk(program, shared._replace(steps=np.int32(steps)), batch)
            scores, records, states = jax.tree.map(np.asarray, outputs)
            steps = _next_chunk_length(steps, time.perf_counter() - began, program.longest_chunk)

            taken = scores.length - queue.lengths
            ended = queue.busy & ~scores.running
            for slot in np.flatnonzero(queue.busy if self.scorer.record else ended):
                made = jax.tree.map(np.copy, pytree.take(records, np.s_[slot, : taken[slot]]))
                score, state = pytree.take((scores, states), slot) if ended[slot] else (None, None)
                yield Chunk(int(queue.episodes[slot]), made, score, state)
            progress(int(ended.sum()), int(taken[queue.busy].sum()))
            queue.note(scores)

    def lower(self) -> jax.stages.Lowered:
        """The loop, ready to compile."""
        program, shared, slots = self.prepared
        idle = np.zeros(len(slots.score.running), bool)
        batch = _Batch(slots, self.start_of(idle.astype(int)), idle)
        return _play_chunk.lower(program, shared._replace(steps=np.int32(0)), batch)

    @functools.cached_property
    def prepared(self) -> tuple["Program", _Shared, Slot]:
        """The loop, what all its slots share, and a batch of idle slots."""
        scorer = self.scorer
        params = self.suite.params
        mesh = devices.mesh()
        cells = scorer.game.cells * math.prod(scorer.game.action_shape)
        batch = mesh.size * self._slots_per_device(mesh.size, cells)
        longest = 2**24 // (batch * cells) if scorer.keeps_state else _LONGEST_CHUNK
        program = Program(scorer, int(np.clip(longest, 1, _LONGEST_CHUNK)), mesh)

        def first(params: EnvParams, start: Start) -> tuple:
            slot = scorer.begin(params, self.policy.memory, start)
            return slot, scorer.key(slot, start), scorer.stepper.observe(slot.state)

        slot, key, observation = jax.eval_shape(first, params, self.start_of(0))
        policy = snapshot(self.policy, scorer.game, key, game_state(slot.state), observation)
        shared = jax.device_get(_Shared(params, policy))
        if jax.process_count() == 1:  # Across processes this would first compare every value.
            shared = jax.device_put(shared, NamedSharding(mesh, devices.WHOLE))
        return program, shared, jax.tree.map(functools.partial(devices.zeros, mesh, batch), slot)

    def _slots_per_device(self, device_count: int, cells: int) -> int:
        on_cpu = jax.default_backend() == "cpu"
        most = self.cells_at_once // max(cells, 1024) if on_cpu else 2**25 // cells
        needed = -(-len(self.suite.episodes) // device_count)
        return max(1, min(most, 2**14, 1 << (needed - 1).bit_length()))


def _starts(suite: Suite, key: jax.Array) -> Start:
    """Stack the starts of all the episodes, without their levels."""
    episodes = suite.episodes
    seed = setups.seed_of(key)
    limits = np.array([each.limit for each in episodes], np.int32)
    horizon = suite.game.horizon(suite.params.replace(max_steps_in_episode=limits))
    return Start(
        seed=np.array([each.map.start_seed(seed, each.repeat) for each in episodes], np.uint32),
        level=None,
        key=prng.fold_all(key, np.array([each.stream for each in episodes], np.uint32)),
        limit=limits,
        horizon=np.full(len(episodes), horizon, np.int32),
    )


def _distinct_levels(suite: Suite) -> tuple[Any, Any]:
    """Return one copy of each level, stacked, and each episode's place among them."""
    distinct: dict[int, Any] = {id(each.level): each.level for each in suite.episodes}
    places = {identity: place for place, identity in enumerate(distinct)}
    levels = pytree.stack_on_host(level.padded_to(suite.game.shape) for level in distinct.values())
    return levels, np.array([places[id(each.level)] for each in suite.episodes])


def compiled_ahead(rollouts: Iterable[Rollout]) -> Iterator[Rollout]:
    """Yield each rollout in turn, while the next few compile on other cores.

    They are traced in this thread, since JAX's context managers hold only here.
    """
    # The processes of a cluster tune their kernels together, so they must compile in one order.
    threads = _COMPILED_AHEAD if jax.process_count() == 1 else 1
    with ThreadPoolExecutor(threads, "work") as pool:
        waiting = collections.deque[Future[Rollout]]()
        for rollout in rollouts:
            if mappings.count() > _MOST_MAPPINGS:  # Maps of many sizes would use them all up.
                while waiting:
                    yield waiting.popleft().result()
                jax.clear_caches()
            lowered = rollout.lower() if rollout.is_compiled else None
            waiting.append(pool.submit(_compiled, rollout, lowered))
            if len(waiting) > _COMPILED_AHEAD:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def _compiled(rollout: Rollout, lowered: jax.stages.Lowered | None) -> Rollout:
    if lowered:
        lowered.compile()  # JAX keeps it for the first call.
    return rollout


@dataclasses.dataclass(frozen=True)
class Program:
    """The compiled loop."""

    scorer: Scorer
    longest_chunk: int
    mesh: Mesh

    def play_on_device(self, shared: _Shared, batch: _Batch) -> tuple[Slot, Any]:
        """Refill the `fresh` slots, play up to so many steps, and return slots and records."""
        params, policy, most_steps = shared
        slots, starts, fresh = batch
        scorer = self.scorer

        def refill() -> Slot:
            begun = jax.vmap(functools.partial(scorer.begin, params, policy.memory))(starts)
            return begun if len(fresh) == 1 else jax.vmap(pytree.select)(fresh, begun, slots)

        @jax.jit
        @jax.vmap
        def step_all(slot: Slot, start: Start) -> tuple[Slot, Any]:
            look = game_state if policy.reads is Reads.STATE else scorer.stepper.observe
            action, memory = policy.step(scorer.key(slot, start), look(slot.state), slot.memory)
            return scorer.step(params, slot._replace(memory=memory), start, action)

        def unfinished(carry: tuple) -> jax.Array:
            steps, slots, _ = carry
            return (steps < most_steps) & slots.score.running.any()

        def advance(carry: tuple) -> tuple:
            steps, slots, records = carry
            slots, record = step_all(slots, starts)
            records = jax.tree.map(lambda kept, new: kept.at[:, steps].set(new), records, record)
            return steps + 1, slots, records

        def blank(record: jax.ShapeDtypeStruct) -> jax.Array:
            return jnp.zeros((len(fresh), self.longest_chunk, *record.shape[1:]), record.dtype)

        slots = lax.cond(fresh.any(), refill, lambda: slots)
        records = jax.tree.map(blank, step_all.eval_shape(slots, starts)[1])
        _, slots, records = lax.while_loop(unfinished, advance, (jnp.int32(0), slots, records))
        return slots, records


@functools.partial(jax.jit, static_argnums=0)
def _play_chunk(program: Program, shared: _Shared, batch: _Batch) -> tuple:
    slots, records = devices.per_device(program.play_on_device, program.mesh)(shared, batch)
    states = game_state(slots.state) if program.scorer.keeps_state else None
    return slots, devices.gather((slots.score, records, states), program.mesh)


def _next_chunk_length(steps: int, seconds: float, most: int) -> int:
    if jax.process_count() > 1:  # Processes must agree, and their clocks would not.
        return min(32, most)
    short, long = _SECONDS_A_CHUNK
    if seconds < short:
        return min(2 * steps, most)
    return max(1, steps // 2) if seconds > long else steps


def checked_key(key: Any) -> jax.Array:
    key = jax.random.key(0) if key is None else key
    try:
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        return (key if typed else jax.random.wrap_key_data(key)).reshape(())
    except (AttributeError, TypeError) as error:
        raise ValueError(
            f"key must be one key, like jax.random.key(0), not {checks.brief(key)}"
        ) from error
