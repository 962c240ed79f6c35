"""What a game must provide, and what every game gets from that: resets and the one step."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax._host import checks
from mars_jax.core import _level_sets, _pytree, _regions, bitmap, level, terrain
from mars_jax.core.batching import replace_if
from mars_jax.core.bitmap import Shape
from mars_jax.core.level import Level
from mars_jax.core.lidar import Sensor
from mars_jax.core.observations import View
from mars_jax.core.state import EnvParams, EnvState

Info = dict[str, jax.Array]

jit_method = functools.partial(jax.jit, static_argnums=0)

# Folded into a key, these part its uses from the terrain's, which takes the key as it is.
_START_STREAM, _SLIP_STREAM = 0x57A27, 0x5119


class Transition(NamedTuple):
    """One step. `last` is the state before any restart, and `action` the move after any slip."""

    observation: jax.Array
    state: Any
    reward: jax.Array
    info: Info
    last: Any
    action: jax.Array


class _Source(NamedTuple):
    """The part of the params that decides a level."""

    levels: Level | None = None
    weight_tree: Any = None
    obstacle_share: Any = None


class BaseGame(abc.ABC):
    """A frozen, hashable description of the compiled code. A game writes the abstract methods.

    Attributes:
        start: (x, y) or "random", on fresh terrain.
        moves_starts: `start` also replaces those of the levels that are drawn from a set.
        measures: what its results report.
        ends: whether its episodes do, and so whether `step` restarts them.
    """

    shape: Shape
    terrain: terrain.Terrain
    sensor: Sensor
    view: View
    start: Any
    moves_starts: bool
    measures: ClassVar[tuple[str, ...]]
    ends: ClassVar[bool]

    @abc.abstractmethod
    def begin(self, obstacles: jax.Array, position: jax.Array) -> Any:
        """The first state on packed obstacles, at int32[2]."""

    @abc.abstractmethod
    def move(self, state: Any, action: jax.Array, params: EnvParams) -> tuple[Any, jax.Array, Info]:
        """-> the next state, the reward and the info."""

    @abc.abstractmethod
    def action_mask(self, state: EnvState) -> jax.Array:
        """bool[4]: the moves that succeed."""

    @abc.abstractmethod
    def horizon(self, params: EnvParams) -> int:
        """The most actions that an evaluation takes."""

    @abc.abstractmethod
    def _check(self, state: Any) -> None:
        """While tracing, refuse a state that is not of this game."""

    def _time_after(self, time: jax.Array, outcome: jax.Array, params: EnvParams) -> jax.Array:
        """The step count after a move with this outcome."""
        return time + 1

    @property
    def cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @jit_method
    def sample_level(self, key: jax.Array, params: EnvParams | None = None) -> Level:
        """The level that `reset(key, params)` starts on."""
        return self._sample(key, self._source(params))

    @jit_method
    def reset_level(self, level: Level, params: EnvParams | None = None) -> Any:
        """Start on one level, padded if it is smaller than the game."""
        return _ready_for(self._enter(level, None), params)

    @jit_method
    def reset(self, key: jax.Array, params: EnvParams | None = None) -> Any:
        """Start on fresh terrain, or on one of `params.levels`."""
        return self._reset(key, self._source(params))

    def step(
        self,
        key: jax.Array,
        state: Any,
        action: jax.Array,
        params: EnvParams,
        restart: bool | Callable[[Any], jax.Array] = True,
        reset_key: jax.Array | None = None,
    ) -> Transition:
        """Slip, move, restart and observe.

        Args:
            restart: whether an episode that ends starts again as `reset(key)`, or a function of
                the state after the move that says when to.
            reset_key: for that reset, in place of `key`.
        """
        self._check(state)
        action = _slipped(key, action, _checked(params).slip)
        last, reward, info = self.move(_ready_for(state, params), action, params)
        state, key = last, key if reset_key is None else reset_key
        if callable(restart):
            state = self._restart_if(restart(last), key, last, params)
        elif restart:
            state = self.restart_if_done(key, last, params)
        return Transition(self.observe(state), state, reward, info, last, action)

    @jit_method
    def observe(self, state: EnvState) -> jax.Array:
        self._check(state)
        return self.view(state)

    def restart_if_done(self, key: jax.Array, state: Any, params: EnvParams | None = None) -> Any:
        """`reset(key, params)` for a finished episode; any other is left as it is."""
        return self._restart_if(state.done, key, state, params) if self.ends else state

    def is_open(self, state: EnvState, positions: jax.Array) -> jax.Array:
        """int32[..., 2] -> bool[...]: on the map, and no obstacle."""
        return ~off_map(positions, self.shape) & ~bitmap.get(state.obstacle_bits, positions)

    def pack(self, obstacles: jax.Array) -> jax.Array:
        """A terrain's obstacles, bool[H, W] or packed already -> packed."""
        if obstacles.dtype == bool and obstacles.shape == self.shape:
            return bitmap.pack(obstacles)
        if bitmap.is_packed(obstacles, self.shape):
            return obstacles
        raise ValueError(
            f"the terrain must return bool{list(self.shape)}, "
            f"not {obstacles.dtype}{list(obstacles.shape)}"
        )

    def _level_on(self, obstacles: Any, start: Any) -> Level:
        shape = (
            jnp.asarray(obstacles) if _pytree.is_traced(obstacles) else np.asarray(obstacles)
        ).shape
        if shape != self.shape:
            hint = f"; make the environment with grid_size={shape}" * (len(shape) == 2)
            raise ValueError(f"the map has shape {shape}, but grid_size is {self.shape}{hint}")
        if start is None and self.start == "random":  # There is no key, so always the same cell.
            start = self._start_on(jax.random.key(0), self.pack(jnp.asarray(obstacles) != 0), False)
        return Level(obstacles, self.start if start is None else start)

    def _source(self, params: EnvParams | None) -> _Source:
        if params is None:
            return _Source()
        _level_sets.check_shapes(_checked(params).levels, params.level_weights)
        if params.levels is not None and params.obstacle_share is not None:
            raise ValueError("obstacle_share thins fresh terrain, so it cannot go with levels")
        tree = _level_sets.weight_tree(params.level_weights)
        return _Source(params.levels, tree, jax.lax.stop_gradient(params.obstacle_share))

    def _sample(self, key: jax.Array, source: _Source) -> Level:
        if source.levels is not None:
            drawn = _level_sets.draw(key, source.levels, source.weight_tree)
            return self._restarted(key, level._fitted(drawn, self.shape))
        bits = self.pack(terrain._draw(self.terrain, key, self.shape, source.obstacle_share))
        start = self._start_on(key, bits, getattr(self.terrain, "connected", False))
        return level._packed(bits, start, self.shape[1])

    def _restarted(self, key: jax.Array, given: Level) -> Level:
        """A level from a set or a task, with the game's start if that is to replace its own."""
        if not self.moves_starts:
            return given
        start = jnp.where(given.start < 0, given.start, self._start_on(key, given.bits, False))
        return level._changed(given, start=start)

    def _start_on(self, key: jax.Array, obstacles: jax.Array, connected: bool) -> jax.Array:
        if self.start != "random":
            return jnp.array(self.start, jnp.int32)
        free = bitmap.complement(obstacles, self.shape[1])
        region = free if connected else _regions.largest(free, self.shape)
        return _regions.any_cell(jax.random.fold_in(key, _START_STREAM), region)

    def _reset(self, key: jax.Array, source: _Source) -> Any:
        fresh = source.levels is None and getattr(self.terrain, "connected", False)
        return self._enter(self._sample(key, source), key, connected=fresh)

    def _enter(self, given: Level, key: jax.Array | None, connected: bool = False) -> Any:
        """The first state on a level. `connected` promises that its free cells are one region."""
        given = level._as_level(given)
        if given.bits.ndim != 2:
            raise ValueError(
                f"this is a set of {len(given)} levels; pick one with levels[i], or use vmap"
            )
        given = level._fitted(given, self.shape)
        return self._begin(given, key, connected).replace(level=given.index)

    def _begin(self, given: Level, key: jax.Array | None, connected: bool) -> Any:
        return self.begin(given.bits, given.start).replace(size=given.size)

    def _restart_if(
        self, needed: jax.Array, key: jax.Array, state: Any, params: EnvParams | None
    ) -> Any:
        # Pending rewards are left out of the loop over resets, which `grad` cannot go through.
        pending, bare = (
            state.pending_rewards,
            _ready_for(state, params).replace(pending_rewards=None),
        )
        wanted = bare.size is not None, bare.level is not None

        def build(key: jax.Array, source: _Source) -> Any:
            return _completed(self._reset(key, source), *wanted).replace(pending_rewards=None)

        source = self._source(params)
        costly = source.levels is None and getattr(self.terrain, "connected", False)
        state = replace_if(needed, build, key, bare, source, costly=costly)
        return (
            state
            if pending is None
            else state.replace(pending_rewards=jnp.where(needed, 0, pending))
        )


def off_map(position: jax.Array, shape: Shape) -> jax.Array:
    """int32[..., 2] -> bool[...]."""
    x, y = position[..., 0], position[..., 1]
    return (x < 0) | (x >= shape[1]) | (y < 0) | (y >= shape[0])


def _checked(params: Any) -> EnvParams:
    if not isinstance(params, EnvParams):
        raise ValueError(
            f"params must be an EnvParams, not {checks.brief(params)}; "
            "pass a split or a start by its keyword"
        )
    return params


def _ready_for(state: Any, params: EnvParams | None) -> Any:
    """With the fields that a reset from these params has, so that a scan keeps one structure."""
    from_set = params is not None and _checked(params).levels is not None
    return _completed(state, from_set, from_set)


def _completed(state: Any, sized: bool, indexed: bool) -> Any:
    if sized and state.size is None:
        state = state.replace(
            size=np.array(state._extent, np.int32) + 0 * state.position, tally=state.tally
        )
    if indexed and state.level is None:
        state = state.replace(level=0 * state.time - 1)
    return state


def _slipped(key: jax.Array, action: Any, slip: Any) -> jax.Array:
    if slip is None:
        return action
    chance, side = jax.random.uniform(jax.random.fold_in(key, _SLIP_STREAM), (2,), jnp.float32)
    vertical, horizontal = (action == 0) | (action == 1), (action == 2) | (action == 3)
    sideways = (2 * vertical + (side < 0.5)).astype(jnp.result_type(action))
    return jnp.where((vertical | horizontal) & (chance < slip), sideways, action)
