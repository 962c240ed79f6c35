"""Wrappers for trainers. Unlike gymnax's, they survive `deepcopy` and `pickle`."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from gymnax.environments import spaces

from mars_jax.core.history import History
from mars_jax.core.spaces import Box, arrays_of, as_space
from mars_jax.env import Actions, MarsExplorer, with_replaceable_methods
from mars_jax.host import checks, pytree


@with_replaceable_methods
@dataclasses.dataclass(frozen=True)
class Wrapper:
    """Passes everything on to `env`. Subclasses change first states or observations.

    A subclass that writes its own `step` must pass `params` on to that of `env`.
    """

    env: Any

    def __getattr__(self, name: str) -> Any:
        # A copy is asked for attributes before it has an `env`, and must not ask `env` for one.
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def started(self, observation: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        return observation, state

    def reset(self, *arguments: Any, **keywords: Any) -> tuple[jax.Array, Any]:
        return self.started(*self.env.reset(*arguments, **keywords))

    reset_env = reset

    def reset_task(self, *arguments: Any, **keywords: Any) -> tuple[jax.Array, Any]:
        return self.started(*self.env.reset_task(*arguments, **keywords))

    def reset_level(self, *arguments: Any, **keywords: Any) -> tuple[jax.Array, Any]:
        return self.started(*self.env.reset_level(*arguments, **keywords))

    def reset_map(self, *arguments: Any, **keywords: Any) -> tuple[jax.Array, Any]:
        return self.started(*self.env.reset_map(*arguments, **keywords))


@with_replaceable_methods
@dataclasses.dataclass(frozen=True)
class _Transform(Wrapper):
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(
                f"{type(self).__name__} takes an env and a function, "
                f"not {checks.brief(self.function)}"
            )

    def _last_state(self, key: jax.Array, state: Any, action: Any, params: Any, after: Any) -> Any:
        """The state to which a step led before any restart, given the one `after` that."""
        params = self.env.default_params if params is None else params
        if not params.restarts:
            return after
        _, last, *_ = self.env.step(key, state, action, params.without_restart())
        return last


class TransformObservation(_Transform):
    """Observations become `function(observation, state)`, which may be any pytree of arrays."""

    def started(self, observation: Any, state: Any) -> tuple[Any, Any]:
        return self.function(observation, state), state

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple:
        observation, after, *rest, info = self.env.step(key, state, action, params)
        if "final_observation" in info:
            last = self._last_state(key, state, action, params, after)
            info = info | {"final_observation": self.function(info["final_observation"], last)}
        return self.function(observation, after), after, *rest, info

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple:
        observation, after, *rest = self.env.step_env(key, state, action, params)
        return self.function(observation, after), after, *rest

    def get_obs(self, state: Any, *arguments: Any, **keywords: Any) -> Any:
        return self.function(self.env.get_obs(state, *arguments, **keywords), state)

    def observation_space(self, params: Any = None) -> Any:
        """The space has the function's shapes and types, and the widest bounds that those allow."""
        observation, _ = jax.eval_shape(self.reset, jax.random.key(0), params)
        return as_space(jax.tree.map(_widest_box, observation), spaces.Box, spaces.Dict)


def _widest_box(array: jax.ShapeDtypeStruct) -> Box:
    if array.dtype == bool:
        return Box(0, 1, array.shape, array.dtype)
    if jnp.issubdtype(array.dtype, jnp.integer):
        limits = jnp.iinfo(array.dtype)
        return Box(limits.min, limits.max, array.shape, array.dtype)
    return Box(-jnp.inf, jnp.inf, array.shape, array.dtype)


class TransformReward(_Transform):
    """Rewards become `function(reward, state, info)`.

    That state is the one to which the move led, even if the episode has restarted since.
    """

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple:
        observation, after, reward, *ends, info = self.env.step(key, state, action, params)
        last = self._last_state(key, state, action, params, after)
        return observation, after, self._paid(reward, last, info), *ends, info

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple:
        observation, after, reward, done, info = self.env.step_env(key, state, action, params)
        return observation, after, self._paid(reward, after, info), done, info

    def _paid(self, reward: jax.Array, state: Any, info: dict) -> jax.Array:
        paid = self.function(reward, state, info)
        if paid is None or jnp.shape(paid):
            raise ValueError(f"a reward must be one number, not {checks.brief(paid)}")
        return jnp.asarray(paid, reward.dtype)


class FlattenObservation(Wrapper):
    """Observations as vectors, one for each rover of a team, in either step convention."""

    @property
    def _agents(self) -> tuple[int, ...]:
        space = self.env.action_space(self.env.default_params)
        return space.shape if isinstance(space, Actions) else ()

    def _flat(self, observation: Any) -> jax.Array:
        parts = [part.reshape(*self._agents, -1) for part in arrays_of(observation)]
        return jnp.concatenate(parts, -1)

    def started(self, observation: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        return self._flat(observation), state

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple:
        observation, *rest, info = self.env.step(key, state, action, params)
        if "final_observation" in info:
            info = {**info, "final_observation": self._flat(info["final_observation"])}
        return self._flat(observation), *rest, info

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple:
        observation, *rest = self.env.step_env(key, state, action, params)
        return self._flat(observation), *rest

    def get_obs(self, *arguments: Any, **keywords: Any) -> jax.Array:
        return self._flat(self.env.get_obs(*arguments, **keywords))

    def observation_space(self, params: Any = None) -> spaces.Box:
        space = self.env.observation_space(params)
        flat, _ = jax.eval_shape(self.reset, jax.random.key(0), params)
        if not isinstance(space, spaces.Box):
            return spaces.Box(-jnp.inf, jnp.inf, flat.shape, flat.dtype)
        return spaces.Box(space.low, space.high, flat.shape, space.dtype)


@pytree.register
@dataclasses.dataclass(frozen=True)
class StatisticsState:
    """The env's state, with the totals of the episode under way and of the last to end."""

    env_state: Any
    episode_returns: jax.Array
    episode_lengths: jax.Array
    returned_episode_returns: jax.Array
    returned_episode_lengths: jax.Array
    timestep: jax.Array

    def replace(self, **updates: Any) -> Self:
        return dataclasses.replace(self, **updates)


class _Stateful(Wrapper):
    """A wrapper whose state holds the env's own as `env_state`."""

    def action_mask(self, state: Any, *arguments: Any) -> jax.Array:
        return self.env.action_mask(state.env_state, *arguments)

    def render(self, state: Any, *arguments: Any, **keywords: Any) -> Any:
        return self.env.render(state.env_state, *arguments, **keywords)


class EpisodeStatistics(_Stateful):
    """Adds purejaxrl's keys to the `info` of a five-value `step`.

    They are `returned_episode_returns`, `returned_episode_lengths`, `returned_episode` and
    `timestep`. Methods other than the steps, `render` and `action_mask` take `state.env_state`.
    """

    def started(self, observation: jax.Array, state: Any) -> tuple[jax.Array, StatisticsState]:
        # An array each, since a buffer cannot be donated twice.
        dtypes = "float32", "int32", "float32", "int32", "int32"
        return observation, StatisticsState(state, *(jnp.zeros((), dtype) for dtype in dtypes))

    def step(
        self, key: jax.Array, state: StatisticsState, action: Any, params: Any = None
    ) -> tuple:
        stepped = self.env.step(key, state.env_state, action, params)
        if len(stepped) != 5:
            raise ValueError(
                "EpisodeStatistics needs five values; for six, use gymnax's LogWrapper"
            )
        observation, env_state, reward, done, info = stepped
        total = state.episode_returns + reward
        length = state.episode_lengths + 1
        reported = {
            "returned_episode_returns": jnp.where(done, total, state.returned_episode_returns),
            "returned_episode_lengths": jnp.where(done, length, state.returned_episode_lengths),
            "timestep": state.timestep + 1,
        }
        so_far = jnp.where(done, 0, total), jnp.where(done, 0, length)
        state = StatisticsState(env_state, *so_far, **reported)
        return observation, state, reward, done, {**info, **reported, "returned_episode": done}

    def step_env(
        self, key: jax.Array, state: StatisticsState, action: Any, params: Any = None
    ) -> tuple:
        """Step without ever restarting, and count nothing."""
        observation, env_state, *rest = self.env.step_env(key, state.env_state, action, params)
        return observation, state.replace(env_state=env_state), *rest


class HistoryState(NamedTuple):
    env_state: Any
    history: History


class ActionAndReward(_Stateful):
    """Adds the last action, the last reward and traces of it to the observation.

    The new observation is a float32 vector: the old one flat, the action one-hot, the reward, and
    its moving averages with decays of 0.9, 0.99 and 0.999. They are zero as an episode starts.
    The env's own state is `state.env_state`.
    """

    def started(self, observation: Any, state: Any) -> tuple[jax.Array, HistoryState]:
        history = History.blank(self.game)
        return history.added_to(observation, self.game), HistoryState(state, history)

    def step(self, key: jax.Array, state: HistoryState, action: Any, params: Any = None) -> tuple:
        stepped = self.env.step(key, state.env_state, action, params)
        observation, after, reward, *ends, info = stepped
        history = state.history.after(action, reward)
        if "final_observation" in info:
            final = history.added_to(info["final_observation"], self.game)
            info = info | {"final_observation": final}
        if params is None or params.restarts:
            history = history.forgotten_if(jnp.stack(ends).any(), self.game)
        observation = history.added_to(observation, self.game)
        return observation, HistoryState(after, history), reward, *ends, info

    def step_env(
        self, key: jax.Array, state: HistoryState, action: Any, params: Any = None
    ) -> tuple:
        observation, after, reward, *rest = self.env.step_env(key, state.env_state, action, params)
        history = state.history.after(action, reward)
        return history.added_to(observation, self.game), HistoryState(after, history), reward, *rest

    def get_obs(self, state: HistoryState, *arguments: Any, **keywords: Any) -> jax.Array:
        observation = self.env.get_obs(state.env_state, *arguments, **keywords)
        return state.history.added_to(observation, self.game)

    def observation_space(self, params: Any = None) -> spaces.Box:
        shape = jax.eval_shape(self.reset, jax.random.key(0), params)[0].shape
        return spaces.Box(-jnp.inf, jnp.inf, shape, jnp.float32)


def keeps_reward(env: Any) -> bool:
    """Whether it is sure to pay what its game does. A wrapper of the user's may not."""
    if type(env) in _THAT_KEEP_THE_REWARD:
        return keeps_reward(env.env)
    return type(env) is MarsExplorer


_THAT_KEEP_THE_REWARD = (
    *(Wrapper, TransformObservation, FlattenObservation),
    *(EpisodeStatistics, ActionAndReward),
)
