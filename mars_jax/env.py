"""The Gymnax shell round a game."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments import environment, spaces

from mars_jax.core.contract import BaseGame, Info
from mars_jax.core.level import Level, check_level
from mars_jax.core.params import EnvParams, check_params
from mars_jax.core.spaces import as_space
from mars_jax.core.state import EnvState, Outcome
from mars_jax.host import pytree
from mars_jax.mapping.known_map import KnownMap
from mars_jax.render import render, render_level
from mars_jax.variants import beliefs
from mars_jax.variants.config import BaseConfig
from mars_jax.variants.ids import BUILT_IN
from mars_jax.variants.waypoints import WaypointGame, WaypointState

Step = tuple[jax.Array, EnvState, jax.Array, jax.Array, Info]


def with_replaceable_methods(cls: pytree.Class) -> pytree.Class:
    """Let `reset` and `step` be replaced, as gymnax's vector wrapper does on its copy of an env."""
    frozen: Any = cls.__setattr__

    def assign(self: Any, name: str, value: Any) -> None:
        (object.__setattr__ if name in ("reset", "step") else frozen)(self, name, value)

    cls.__setattr__ = assign  # type: ignore[method-assign, assignment]
    return cls


class Actions(spaces.Discrete):
    """The space of one of `n` actions for each of several agents."""

    def __init__(self, num_categories: int, shape: tuple[int, ...]) -> None:
        super().__init__(num_categories)
        self.shape = shape

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, self.shape, 0, self.n, jnp.int32)

    def contains(self, x: Any) -> jax.Array:
        x = jnp.asarray(x)
        return (x.shape == self.shape) & ((x >= 0) & (x < self.n)).all()


@with_replaceable_methods
@dataclasses.dataclass(frozen=True)
class MarsExplorer(environment.Environment):
    """What `make` returns. Its methods are pure, and `params` is optional in all of them."""

    config: BaseConfig
    env_id: str = dataclasses.field(default="MarsExplorer", compare=False)

    @functools.cached_property
    def game(self) -> BaseGame:
        return self.config.game()

    @functools.cached_property
    def default_params(self) -> EnvParams:
        return self.config.params()

    def __reduce__(self) -> tuple:
        """A built-in id is stored as that id and its keywords, which later releases can build."""
        usual = BUILT_IN.get(self.env_id)
        if usual is None or type(usual) is not type(self.config):
            return type(self), (self.config, self.env_id)
        return type(self).from_keywords, (self.env_id, self.config.keywords_from(usual))

    @classmethod
    def from_keywords(cls, env_id: str, keywords: dict[str, Any]) -> "MarsExplorer":
        return cls(dataclasses.replace(BUILT_IN[env_id], **keywords), env_id)

    @property
    def name(self) -> str:
        return self.env_id

    @property
    def num_actions(self) -> int:
        return self.game.num_actions

    def reset(self, key: jax.Array, params: EnvParams | None = None) -> tuple[jax.Array, EnvState]:
        """Start on fresh terrain drawn from the key, or on one of `params.levels`."""
        return self._observed(self.game.first_reset(key, self._or_default(params)))

    reset_env = reset

    def sample_level(self, key: jax.Array, params: EnvParams | None = None) -> Level:
        """The level that `reset(key, params)` starts on."""
        return self.game.sample_level(key, self._or_default(params))

    def reset_level(
        self,
        level: Level,
        params: EnvParams | None = None,
        *,
        key: jax.Array | None = None,
        starts: Any = None,
    ) -> tuple[jax.Array, EnvState]:
        """Start on a level. One that is smaller than the env is padded.

        A `key` decides what else is drawn at the start, such as a spread team's places. In a
        waypoint game, int32[R, 2] `starts` put the rovers on those cells instead.
        """
        level = check_level(level).check_starts()
        self.config.check_level(level)
        params = self._or_default(params)
        if starts is not None:
            return self._observed(self._on_waypoints("starts").reset_at(level, starts))
        return self._observed(self.game.reset_level(level, params, key))

    def reset_task(
        self, index: Any, params: EnvParams | None = None, split: str = "train"
    ) -> tuple[jax.Array, EnvState]:
        """Start a fixed task. A traced index out of range gives `Outcome.INVALID_RESET`."""
        level = self.config.task_level(index, split, self._or_default(params))
        return self.reset_level(level, params, key=self.config.task_key(index, split))

    def reset_map(
        self, obstacles: Any, params: EnvParams | None = None, start: Any = None
    ) -> tuple[jax.Array, EnvState]:
        """Start on bool[H, W] obstacles, at `start` (x, y) or else the env's own start."""
        return self.reset_level(_level_on(self.game, obstacles, start), params)

    def state_from(self, observation: Any, obstacles: Any = None, time: Any = 0) -> EnvState:
        """What a whole-map observation shows, and a guess at the rest, as a state to plan on.

        Args:
            obstacles: bool[H, W], used where the map is unexplored; by default there are none.
            time: the steps taken, which an observation does not show.
        """
        return beliefs.state_from(self.game, observation, obstacles, time)

    def step(
        self, key: jax.Array, state: EnvState, action: Any, params: EnvParams | None = None
    ) -> Any:
        """Move, and if that ends the episode, start the one that `reset(key)` gives.

        Returns `(obs, state, reward, done, info)`, or with `step_api="terminated_truncated"`
        `(obs, state, reward, terminated, truncated, info)`.
        """
        return _step(self.game, self.config.step_api, key, state, action, self._or_default(params))

    def step_env(
        self, key: jax.Array, state: EnvState, action: Any, params: EnvParams | None = None
    ) -> Step:
        """Move, and never reset. Returns `(obs, state, reward, terminated, info)`."""
        return _step_env(self.game, key, state, action, self._or_default(params))

    def action_mask(self, state: EnvState, params: EnvParams | None = None) -> jax.Array:
        """The actions that do not crash or are on offer, with a row for each rover of a team."""
        return self.game.action_mask(state)

    def move_targets(self, state: WaypointState) -> jax.Array:
        """In a waypoint game, the (x, y) to which each slot leads, or -1 if it is empty.

        It is int32[slots, 2], with a leading axis of rovers if there are several.
        """
        return self._on_waypoints("move_targets").move_targets(state)

    def get_obs(
        self, state: EnvState, params: EnvParams | None = None, key: Any = None
    ) -> jax.Array:
        return self.game.observe(state)

    def known_map(self, state: EnvState) -> jax.Array:
        """What has been seen, with the ground under the rover, as uint8[H, W] of `Cell` values."""
        self.game.check_state(state)
        return jnp.asarray(KnownMap.of_state(state).ground())

    def is_terminated(self, state: EnvState, params: EnvParams | None = None) -> jax.Array:
        return state.terminated

    def is_truncated(self, state: EnvState, params: EnvParams | None = None) -> jax.Array:
        return state.truncated

    def action_space(self, params: EnvParams | None = None) -> spaces.Discrete:
        shape = self.game.action_shape
        return Actions(self.num_actions, shape) if shape else spaces.Discrete(self.num_actions)

    def observation_space(self, params: EnvParams | None = None) -> Any:
        return as_space(self.game.observation_space(), spaces.Box, spaces.Dict)

    def state_space(self, params: EnvParams | None = None) -> spaces.Dict:
        height, width = shape = self.game.shape
        corner = jnp.array([width - 1, height - 1])
        return spaces.Dict(
            {
                "obstacles": spaces.Box(0, 1, shape, jnp.bool_),
                "explored": spaces.Box(0, 1, shape, jnp.bool_),
                "position": spaces.Box(0, corner, (*self.game.action_shape, 2), jnp.int32),
                "time": spaces.Discrete(2**31 - 1),
                "outcome": spaces.Discrete(len(Outcome)),
            }
        )

    def render(
        self,
        state: EnvState | Level,
        params: EnvParams | None = None,
        render_mode: str = "ascii",
        **options: Any,
    ) -> Any:
        """Draw an episode or a level: a string for `"ascii"`, else uint8[h, w, 3], jittable."""
        if isinstance(state, Level):
            return render_level(self.game, state, self._or_default(params), render_mode, **options)
        return render(self.game, state, self._or_default(params), render_mode, **options)

    def _on_waypoints(self, name: str) -> WaypointGame:
        if not isinstance(self.game, WaypointGame):
            raise ValueError(f"{name} is for the waypoint games, such as MarsWaypoints-v0")
        return self.game

    def _observed(self, state: EnvState) -> tuple[jax.Array, EnvState]:
        return self.game.observe(state), state

    def _or_default(self, params: EnvParams | None) -> EnvParams:
        return self.default_params if params is None else check_params(params)


def _level_on(game: BaseGame, obstacles: Any, start: Any) -> Level:
    """Make a level of bool[H, W] obstacles of the game's shape, with `start` or else the game's."""
    shape = pytree.array_module(obstacles).asarray(obstacles).shape
    if shape != game.shape:
        hint = f"; make the environment with grid_size={shape}" if len(shape) == 2 else ""
        raise ValueError(f"the map has shape {shape}, but grid_size is {game.shape}{hint}")
    if start is None and game.start == "random":  # There is no key, so always the same cell.
        start = game.start_on(jax.random.key(0), game.pack(jnp.asarray(obstacles) != 0), shape)
    return Level(obstacles, game.start if start is None else start)


# These are keyed on the game, not the env, so envs that differ only in params share their code.
@jax.jit(static_argnums=0)
def _step_env(
    game: BaseGame, key: jax.Array, state: EnvState, action: jax.Array, params: EnvParams
) -> Step:
    made = game.step(key, state, action, params, restart=False)
    return made.observation, made.state, made.reward, made.info["terminated"], made.info


@jax.jit(static_argnums=(0, 1))
def _step(
    game: BaseGame, step_api: str, key: jax.Array, state: EnvState, action: Any, params: EnvParams
) -> tuple:
    made = game.step(key, state, action, params, restart=params.restarts)
    last = made.last
    if step_api == "done":
        return made.observation, made.state, made.reward, last.done, made.info
    info = made.info | {"final_observation": game.observe(last)}
    return made.observation, made.state, made.reward, last.terminated, last.truncated, info
