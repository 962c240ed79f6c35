"""What a game must provide, and what every game gets from that: resets and the one step."""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp

from mars_jax.core import level_sets
from mars_jax.core.level import Level, check_one_level
from mars_jax.core.observations import View
from mars_jax.core.params import EnvParams, check_params
from mars_jax.core.scoring import cells_for_goal
from mars_jax.core.sensor import Sensor
from mars_jax.core.state import Action, EnvState, GameState
from mars_jax.core.terrain import Terrain
from mars_jax.host import checks
from mars_jax.kernels import batching, bitmap, regions
from mars_jax.kernels.bitmap import Shape

Info = dict[str, jax.Array]

jit_method = functools.partial(jax.jit, static_argnums=0)

# The terrain takes a key as it is. Every other use folds one of these into it first.
_START_STREAM = 0x57A27
_BEGIN_STREAM = 0xBE619
_SLIP_STREAM = 0x5119
_MOVE_STREAM = 0x3075E


class Transition(NamedTuple):
    """The result of one step of one episode.

    Attributes:
        observation: of `state`.
        state: the next state, after any restart.
        info: about the move, even if the episode has restarted.
        last: the state before any restart.
        action: the move that was made, after any slip.
    """

    observation: Any
    state: Any
    reward: jax.Array
    info: Info
    last: Any
    action: jax.Array

    @property
    def done(self) -> jax.Array:
        return self.info["terminated"] | self.info["truncated"]


class BaseGame(abc.ABC):
    """A frozen dataclass that describes the compiled code. Its state is a `GameState`.

    A game has a `shape` and a `terrain`, and writes `begin` and `move`. All else has a default.

    Attributes:
        view: what `observe` and `observation_space` use, unless the game writes those.
        start: (x, y) or "random", on fresh terrain.
        moves_starts: `start` also replaces those of the levels that are drawn from a set.
        num_actions: an action is an integer below this. The first four are the directions.
        measures: what its results report. A name other than "success", "moves", "coverage",
            "return" and "crash" is a key of the last move's `info`, unless a `Measure` in
            `variants.ids.MEASURES` says otherwise.
        ends: whether its episodes do, and so whether `step` restarts them.
        begins_slowly: a first state costs so much that no step should build one in vain.
        encoder: the name of the `Encoder` that turns its observations into a network's inputs.
        family: which of the shipped planners can play it, as `agents.table` lists them.
    """

    shape: Shape
    terrain: Terrain
    sensor: Sensor
    view: View
    start: tuple[int, int] | str = (0, 0)
    moves_starts: bool = False

    num_actions: ClassVar[int] = len(Action)
    measures: ClassVar[tuple[str, ...]] = ("moves", "return")
    ends: ClassVar[bool] = True
    begins_slowly: ClassVar[bool] = False
    encoder: ClassVar[str] = "plain"
    family: ClassVar[str] = "own"

    @abc.abstractmethod
    def begin(self, obstacles: jax.Array, position: jax.Array, key: jax.Array | None = None) -> Any:
        """The first state on packed obstacles, at int32[2]. `reset_level` may have no key."""

    @abc.abstractmethod
    def move(
        self, state: Any, action: jax.Array, params: EnvParams, key: jax.Array | None = None
    ) -> tuple[Any, jax.Array, Info]:
        """Move, and return the next state, the reward, and `rules.report`'s info with any more."""

    @property
    def cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def action_shape(self) -> tuple[int, ...]:
        """An action's shape is () for one agent, or (N,) for N, as observations then begin."""
        return ()

    @property
    def rover_radius(self) -> float:
        """The cells that a rover's centre keeps from every wall."""
        return 0

    @property
    def hides_padding(self) -> bool:
        """Whether a padded level looks to every policy just as it does at its own size."""
        return False

    @property
    def padding_is_a_rule(self) -> bool:
        """Whether a level plays otherwise once it is padded, so that results must say so."""
        return not self.hides_padding

    def observation_space(self) -> Any:
        """An observation's highest value (the lowest is 0), its shape and its dtype.

        If the observation is a pytree, this is the same tree with a `Box` for each array.
        """
        return self.view.space(self.shape)

    @jit_method
    def observe(self, state: Any) -> Any:
        self.check_state(state)
        return self.view(state)

    def action_mask(self, state: Any) -> jax.Array:
        """The moves that succeed, as `bool[*action_shape, num_actions]`."""
        return jnp.ones((*self.action_shape, self.num_actions), bool)

    def driven(self, before: Any, after: Any) -> jax.Array:
        """The cells that a move drove along x and along y, by all the rovers (float32[2])."""
        moved = after.position != before.position
        return moved.reshape(-1, 2).sum(0, dtype=jnp.float32)

    def move_metres(self, cell_metres: Sequence[float]) -> tuple[float, ...]:
        """The metres for each cell that `driven` counts, on a map with this size of cell."""
        height, width, *skew = cell_metres
        return width, math.hypot(height, *skew)

    def cells_for_share(self, share: float, cells: jax.Array) -> jax.Array:
        """How many of the cells that count must be explored, to reach a share of coverage."""
        return cells_for_goal(share, cells)

    def horizon(self, params: EnvParams) -> int:
        """The most actions that an evaluation takes."""
        return params.max_steps_in_episode

    def training_defaults(self, on_cpu: bool, own_network: bool) -> dict[str, Any]:
        """PPO's settings for this game, by name. `own_network` says that it is the user's.

        The entry "preset" names a set of the learner's own, which the other entries then change.
        """
        if not self.ends:
            return {"preset": "life"}
        return {"preset": "exploring" if "coverage" in self.measures else "episodes"}

    def has_usual_reward(self, params: EnvParams) -> bool:
        """Whether the reward is unchanged, so that a `learn_from` may stand in for it."""
        return True

    def true_features(self, state: Any) -> jax.Array:
        """The state, hidden parts included, as a critic's input in training (float32[n])."""
        if isinstance(state, EnvState):
            place = state.position / jnp.float32(max(self.shape))
            state = state.obstacles, state.explored, place
        parts = [leaf for leaf in jax.tree.leaves(state) if leaf.dtype != jnp.uint32]
        return jnp.concatenate([jnp.float32(part).ravel() for part in parts])

    def check_life(self, steps: int) -> None:  # noqa: B027
        """Refuse a run of so many steps in one env, if its clock could not count them."""

    def check_state(self, state: object) -> None:
        """While tracing, refuse a state that is not of this game."""
        if not isinstance(state, GameState):
            raise ValueError(f"the state must be a GameState, not {checks.brief(state)}")

    @jit_method
    def reset(self, key: jax.Array, params: EnvParams | None = None) -> Any:
        """Start on fresh terrain, or on one of `params.levels`."""
        game = self.on_one_region() if self._draws_one_region(params) else self
        return game.begin_level(self.sample_level(key, params), key)

    @jit_method
    def first_reset(self, key: jax.Array, params: EnvParams | None = None) -> Any:
        """Reset, in a form that shares its compiled code with the restarts of `step`."""
        if self._draws_one_region(params):
            return batching.build_costly(self.reset, key, params)
        return self.reset(key, params)

    @jit_method
    def sample_level(self, key: jax.Array, params: EnvParams | None = None) -> Level:
        """The level that `reset(key, params)` starts on."""
        params = EnvParams() if params is None else check_params(params)
        level_sets.check_shapes(params.levels, params.level_weights)
        if params.levels is None:
            obstacles = self.pack(self.terrain.draw(key, self.shape, params.obstacle_share))
            start = self._start_on_terrain(key, obstacles)
            return Level.packed(obstacles, start, self.shape[1])
        if params.obstacle_share is not None:
            raise ValueError("obstacle_share thins fresh terrain, so it cannot go with levels")
        return self.fit(key, level_sets.draw(key, params.levels, params.level_weights))

    @jit_method
    def reset_level(
        self, level: Level, params: EnvParams | None = None, key: jax.Array | None = None
    ) -> Any:
        """Start on one level, padded if it is smaller than the game."""
        return self.begin_level(check_one_level(level).padded_to(self.shape), key)

    def begin_level(self, level: Level, key: jax.Array | None) -> Any:
        """The first state on a level of the game's shape."""
        state = self.begin(level.bits, level.start, _stream(key, _BEGIN_STREAM))
        return batching.vary_with(level.bits[0, 0], state.on_level(level))

    def start_episode(self, key: jax.Array, level: Level | None, params: EnvParams) -> Any:
        """The first state on a level or, without one, on the terrain that `reset` draws."""
        if level is None:
            return self.reset(key, params)
        return self.begin_level(self.fit(key, level), key)

    def step(
        self,
        key: jax.Array,
        state: GameState,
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
        self.check_state(state)
        action = _slipped(key, action, check_params(params).slip)
        last, reward, info = self.move(state, action, params, _stream(key, _MOVE_STREAM))
        if params.slip is not None:
            info = info | {"action": jnp.int32(action)}

        if reset_key is None:
            reset_key = key
        if callable(restart):
            state = self._restart_if(restart(last), reset_key, last, params)
        elif restart and self.ends:
            state = self._restart_if(last.done, reset_key, last, params)
        else:
            state = last
        return Transition(self.observe(state), state, reward, info, last, action)

    def fit(self, key: jax.Array, level: Level) -> Level:
        """A level of a set or a task, padded, and with the game's start if it `moves_starts`."""
        level = level.padded_to(self.shape)
        if not self.moves_starts:
            return level
        cannot_start = level.start < 0
        start = jnp.where(cannot_start, level.start, self.start_on(key, level.bits, level.size))
        return level.with_start(start)

    @jit_method
    def start_on(self, key: jax.Array, obstacles: jax.Array, size: Any) -> jax.Array:
        """The fixed start, or a random one of a level's `start_cells` (int32[2])."""
        if self.start != "random":
            return jnp.array(self.start, jnp.int32)
        free = bitmap.complement(obstacles, self.shape[1])
        cells = self.start_cells(self.start_region(free, size))
        return regions.any_cell(jax.random.fold_in(key, _START_STREAM), cells)

    def start_region(self, free: jax.Array, size: jax.Array) -> jax.Array:
        """Pick from a level's packed free cells those among which a start is chosen."""
        return regions.start_region(free, size, self.shape)

    def start_cells(self, region: jax.Array) -> jax.Array:
        """The packed cells of a free region on which a random start may fall."""
        return region

    def _start_on_terrain(self, key: jax.Array, obstacles: jax.Array) -> jax.Array:
        if self.start != "random":
            return jnp.array(self.start, jnp.int32)
        region = bitmap.complement(obstacles, self.shape[1])
        if not self.terrain.connected:
            region = regions.largest(region, self.shape)
        return regions.any_cell(jax.random.fold_in(key, _START_STREAM), self.start_cells(region))

    def on_one_region(self) -> Self:
        """Specialise the game for levels whose free cells are all connected.

        It may skip some work.
        """
        return self

    def is_open(self, state: EnvState, positions: jax.Array) -> jax.Array:
        """Whether each of int32[..., 2] positions is on the map and no obstacle, as bool[...]."""
        return ~off_map(positions, self.shape) & ~bitmap.get(state.obstacle_bits, positions)

    def pack(self, obstacles: jax.Array) -> jax.Array:
        """Pack a terrain's obstacles, which are bool[H, W] or packed already."""
        if obstacles.dtype == bool and obstacles.shape == self.shape:
            return bitmap.pack(obstacles)
        if bitmap.is_packed(obstacles, self.shape):
            return obstacles
        raise ValueError(
            f"the terrain must return bool{list(self.shape)}, "
            f"not {obstacles.dtype}{list(obstacles.shape)}"
        )

    def _draws_one_region(self, params: EnvParams | None) -> bool:
        draws_terrain = params is None or check_params(params).levels is None
        return draws_terrain and self.terrain.connected

    @jit_method
    def _restart_if(
        self, needed: jax.Array, key: jax.Array, state: GameState, params: EnvParams | None
    ) -> Any:
        # A connected terrain is grown or flooded in loops.
        costly = self.begins_slowly or self._draws_one_region(params)
        return batching.replace_if(needed, self.reset, key, state, params, costly=costly)


def off_map(position: jax.Array, shape: Shape | jax.Array) -> jax.Array:
    """Whether each of int32[..., 2] positions lies off the map, as bool[...]."""
    x = position[..., 0]
    y = position[..., 1]
    return (x < 0) | (x >= shape[1]) | (y < 0) | (y >= shape[0])


def _stream(key: jax.Array | None, stream: int) -> jax.Array | None:
    return None if key is None else jax.random.fold_in(key, stream)


def _slipped(key: jax.Array, action: jax.Array, slip: float | None) -> jax.Array:
    """Turn each direction into one of its two sides, with the chance `slip`."""
    if slip is None:
        return action
    key = jax.random.fold_in(key, _SLIP_STREAM)
    chance, side = jax.random.uniform(key, (2, *jnp.shape(action)), jnp.float32)
    vertical = (action == 0) | (action == 1)
    horizontal = (action == 2) | (action == 3)
    sideways = (2 * vertical + (side < 0.5)).astype(jnp.result_type(action))
    return jnp.where((vertical | horizontal) & (chance < slip), sideways, action)
