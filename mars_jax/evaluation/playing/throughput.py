"""Time any JAX environment: `scan` of its vmapped step, on all devices."""

import dataclasses
import functools
import itertools
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.state import Action
from mars_jax.host import checks, devices, pytree

STREAMS = ("uniform", "safe")

# Without a few lapses no safe episode would end before its step limit.
_LAPSES_PER_256 = 16
_CELLS_OF_A_BUILDING = 256 * 256


class Subject(NamedTuple):
    """An environment, for one episode.

    Attributes:
        reset: key -> (observation, state).
        step: (key, state, action) -> (observation, state, reward, done, ...). It resets itself.
        choose: (state, uint32[] random bits) -> action.
    """

    reset: Callable[[jax.Array], tuple[jax.Array, Any]]
    step: Callable[[jax.Array, Any, jax.Array], tuple]
    choose: Callable[[Any, jax.Array], jax.Array]


@dataclasses.dataclass(frozen=True)
class Measurement:
    """The result of timing one subject.

    `peak_bytes` is what the compiled program holds at once, summed over the devices.
    """

    batch: int
    steps_per_second: float
    reset_share: float
    compile_seconds: float
    peak_bytes: int
    observation_bytes: int
    state_bytes: int
    checksum: int


def subject(env: Any, stream: str) -> Subject:
    """An env from `make`, with "uniform" actions or "safe" ones that seldom crash."""
    safe = checks.choice("action stream", stream, STREAMS) == "safe"
    choose = functools.partial(safe_action, env.action_mask) if safe else uniform_action
    space = env.action_space() if hasattr(env, "action_space") else None
    if space and space.shape:
        choose = functools.partial(_team_action, env.action_mask if safe else None, space.shape[0])
    elif space and space.n != len(Action):
        choose = functools.partial(_any_action, env.action_mask if safe else None, space.n)
    return Subject(env.reset, env.step, choose)


def uniform_action(state: Any, bits: jax.Array, actions: int = 4) -> jax.Array:
    return (bits % actions).astype(jnp.int32)


def safe_action(action_mask: Callable[[Any], jax.Array], state: Any, bits: jax.Array) -> jax.Array:
    """A random move that does not crash, but for one in 16 that is not checked."""
    allowed = action_mask(state) | (bits >> 24 < _LAPSES_PER_256)
    scores = (bits >> np.array([0, 6, 12, 18], np.uint32) & 63) + 1
    return (scores * allowed).argmax().astype(jnp.int32)


def _any_action(action_mask: Any, actions: int, state: Any, bits: jax.Array) -> jax.Array:
    if action_mask is None:
        return uniform_action(state, bits, actions)
    scores = _spread(bits, actions) >> 8
    return ((scores + 1) * action_mask(state)).argmax().astype(jnp.int32)


def _spread(bits: jax.Array, count: int) -> jax.Array:
    """Make so many random words from one."""
    return (bits ^ bits >> 15) * np.random.RandomState(0).randint(2**32, size=count, dtype="u4")


def _team_action(action_mask: Any, agents: int, state: Any, bits: jax.Array) -> jax.Array:
    each = _spread(bits, agents)
    if action_mask is None:
        return uniform_action(state, each >> 8)
    choose = jax.vmap(lambda mask, bits: safe_action(lambda _: mask[:4], state, bits))
    return choose(action_mask(state), each)


def measure(subject: Subject, batch: int, steps: int = 100, runs: int = 5) -> Measurement:
    """The median of `runs` scans, each going on from the last, after one to warm up.

    The batch is rounded up to a multiple of the device count.
    """
    return race([subject], batch, steps, runs)[0]


def race(subjects: Sequence[Subject], batch: int, steps: int, runs: int) -> list[Measurement]:
    """Time some subjects.

    The subjects take turns, so that a machine's changing load falls on all alike.
    """
    timers = [_timer(subject, batch, steps) for subject in subjects]
    rounds = [[next(timer) for timer in timers] for _ in range(runs + 1)]
    rates = np.median([[x.steps_per_second for x in each] for each in rounds[1:]], 0).tolist()
    pairs = zip(rounds[-1], rates, strict=True)
    return [dataclasses.replace(last, steps_per_second=rate) for last, rate in pairs]


def _timer(subject: Subject, batch: int, steps: int) -> Iterator[Measurement]:
    mesh = devices.mesh()
    batch += -batch % mesh.size

    def each_episode(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        on_devices = devices.per_device(lambda _, share: jax.vmap(function)(share), mesh)
        return functools.partial(on_devices, ())

    def start(index: jax.Array) -> _Carry:
        key, reset_key = jax.random.split(jax.random.fold_in(jax.random.key(0), index))
        return _Carry(key, *subject.reset(reset_key), *jnp.zeros(3, jnp.uint32))

    def run(carry: _Carry) -> _Carry:
        return jax.lax.scan(lambda x, _: (_advance(subject, x), None), carry, length=steps)[0]

    each = pytree.nbytes(jax.eval_shape(start, np.uint32(0)))
    devices.check_memory(f"a batch of {batch:,}", 2 * batch * each)
    carry = jax.block_until_ready(jax.jit(each_episode(start))(np.arange(batch, dtype=np.uint32)))
    began = time.perf_counter()
    compiled = jax.jit(each_episode(run), donate_argnums=0).lower(carry).compile()
    compile_seconds = time.perf_counter() - began

    # Fetching totals from every device keeps processes in step, so each times the slowest.
    totals = jax.jit(lambda carry: devices.gather((carry.resets.sum(), carry.checksum.sum()), mesh))
    memory = compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.temp_size_in_bytes if memory else 0
    for runs in itertools.count(1):
        began = time.perf_counter()
        carry = compiled(carry)
        resets, checksum = jax.device_get(totals(carry))
        yield Measurement(
            batch=batch,
            steps_per_second=batch * steps / (time.perf_counter() - began),
            reset_share=int(resets) / (batch * steps * runs),
            compile_seconds=compile_seconds,
            peak_bytes=mesh.size * held,
            observation_bytes=pytree.nbytes(carry.observation) // batch,
            state_bytes=pytree.nbytes(carry.state) // batch,
            checksum=int(checksum),
        )


class _Carry(NamedTuple):
    key: jax.Array
    observation: Any
    state: Any
    steps: jax.Array
    resets: jax.Array
    checksum: jax.Array


def _advance(subject: Subject, carry: _Carry) -> _Carry:
    key = jax.random.fold_in(carry.key, carry.steps)
    bits, probe = jax.random.key_data(key)
    # The action depends on a random cell of the last observation, so each is written in full.
    parts = jax.tree.leaves(carry.observation)
    cell = sum(part.reshape(-1)[probe % part.size].astype(jnp.uint32) for part in parts)
    action = subject.choose(carry.state, bits ^ cell)
    observation, state, reward, done, *_ = subject.step(key, carry.state, action)
    checksum = carry.checksum + cell + (reward > 0)
    return _Carry(carry.key, observation, state, carry.steps + 1, carry.resets + done, checksum)


def usual_batch(cells: int = 1) -> int:
    """A batch that keeps this kind of device busy, on maps of so many cells."""
    batch = 1024 if jax.default_backend() == "cpu" else 131_072
    return batch // 32 if cells > _CELLS_OF_A_BUILDING else batch


def hardware() -> str:
    """The devices that `measure` runs on, in words."""
    device = jax.devices()[0]
    name = device.device_kind
    if device.platform == "cpu":
        listing = Path("/proc/cpuinfo")
        lines = listing.read_text().splitlines() if listing.exists() else []
        models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
        name = f"{models[0] if models else platform.machine()} CPU"
    return f"{name}, {jax.device_count()} device(s), JAX {jax.__version__}"
