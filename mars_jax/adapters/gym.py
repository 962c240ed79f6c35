"""Gymnasium's `Env` and `VectorEnv`, under the same ids. They take and return NumPy."""

import functools
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mars_jax import registry, tasks
from mars_jax._host import checks
from mars_jax.core.batching import replace_if
from mars_jax.core.rules import Game, jit_method
from mars_jax.core.state import Action, EnvParams, EnvState
from mars_jax.render import render
from mars_jax.variants import starts

_RENDER_MODES = ["rgb_array", "ansi"]


class _Shared:
    """What the single and the batched environment have in common."""

    def __init__(
        self, env_id: str, render_mode: str | None, picture: str, overrides: dict[str, Any]
    ) -> None:
        self.env_id, self.picture = env_id, picture
        self.render_mode = render_mode and checks.choice("render_mode", render_mode, _RENDER_MODES)
        self.config = registry.configure(env_id, **overrides)
        self.game, self.params = self.config.game(), self.config.params()
        self.state: EnvState | None = None

    def observation_space(self) -> gymnasium.spaces.Box:
        high, shape, dtype = self.game.view.space(self.game.shape)
        return gymnasium.spaces.Box(0, high, shape, dtype)

    def current(self) -> EnvState:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.state

    def on_task(self, task: Any) -> EnvState:
        """A task's id, or its index in this tier's `train` split."""
        if not isinstance(task, str):
            return starts.on_task(self.config, task, "train")
        found = tasks.get_task(task)
        if found.env_id != self.env_id:
            raise ValueError(f"{task} is a task of {found.env_id}, not of {self.env_id}")
        return starts.on_task(self.config, found.index, found.split)

    def draw(self, state: EnvState) -> Any:
        mode = "ascii" if self.render_mode == "ansi" else self.picture
        return render(self.game, state, self.params, mode)


class GymEnv(gymnasium.Env):
    """One episode at a time. `picture` is the mode of `env.render` that "rgb_array" shows."""

    metadata = {"render_modes": _RENDER_MODES, "render_fps": 12}  # noqa: RUF012

    def __init__(
        self, env_id: str, render_mode: str | None = None, picture: str = "world", **overrides: Any
    ) -> None:
        self._shared = _Shared(env_id, render_mode, picture, overrides)
        self.render_mode = render_mode
        self.observation_space = self._shared.observation_space()
        self.action_space = gymnasium.spaces.Discrete(len(Action))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        shared, task = self._shared, _task_option(options)
        shared.state = (
            shared.game.reset(_keys(self.np_random)) if task is None else shared.on_task(task)
        )
        return _to_numpy(_first(shared.game, shared.state))

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        shared = self._shared
        shared.state, *rest = _step(
            shared.game, shared.current(), _checked(action, ()), shared.params
        )
        observation, reward, info = _to_numpy(rest)
        info = {name: value if value.ndim else value.item() for name, value in info.items()}
        return observation, float(reward), info.pop("terminated"), info.pop("truncated"), info

    def action_masks(self) -> np.ndarray:
        """bool[4]: the moves that do not crash."""
        return np.array(self._shared.game.action_mask(self._shared.current()))

    def render(self) -> Any:
        return self.render_mode and self._shared.draw(self._shared.current())


class GymVectorEnv(VectorEnv):
    """`num_envs` episodes in one jitted step, in Gymnasium's next-step or same-step reset mode."""

    metadata = {**GymEnv.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        render_mode: str | None = None,
        picture: str = "world",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **overrides: Any,
    ) -> None:
        self._shared = _Shared(env_id, render_mode, picture, overrides)
        self.num_envs, self.render_mode = (
            checks.integer("num_envs", num_envs, 1, 2**26),
            render_mode,
        )
        mode = checks.choice(
            "autoreset_mode",
            getattr(autoreset_mode, "value", autoreset_mode),
            ("NextStep", "SameStep"),
        )
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(mode)}
        self.single_observation_space = self._shared.observation_space()
        self.single_action_space = gymnasium.spaces.Discrete(len(Action))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Episode i starts as a single env does with seed + i. `task` is one task, or one each."""
        shared, task = self._shared, _task_option(options)
        if seed is None:
            keys = _keys(self.np_random, self.num_envs)
        else:
            seeds = self._one_each(
                "seed", seed if np.ndim(seed) else np.arange(self.num_envs, dtype=object) + seed
            )
            keys = np.stack(
                [_keys(gymnasium.utils.seeding.np_random(int(each))[0]) for each in seeds]
            )
            self.np_random = np.random.default_rng([int(each) for each in seeds] + [1])
        if task is None:
            shared.state = jax.vmap(shared.game.reset)(keys)
        else:
            states = [shared.on_task(each) for each in self._one_each("task", task)]
            shared.state = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
        observations, infos = _to_numpy(
            jax.vmap(functools.partial(_first, shared.game))(shared.state)
        )
        return observations, self._masked(infos)

    def step(self, actions: Any) -> tuple[Any, ...]:
        shared, same_step = self._shared, self.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
        actions, keys = _checked(actions, (self.num_envs,)), _keys(self.np_random, self.num_envs)
        shared.state, *rest = _step_batch(
            shared.game, same_step, keys, shared.current(), actions, shared.params
        )
        observations, rewards, infos, final = _to_numpy(rest)
        terminated, truncated = infos.pop("terminated"), infos.pop("truncated")
        infos = self._masked(infos)
        if same_step and (ended := terminated | truncated).any():
            last = np.full(self.num_envs, None)
            for i in np.flatnonzero(ended):
                last[i] = final[i]
            final_info = {name: ended if name[0] == "_" else value for name, value in infos.items()}
            infos |= {
                "final_obs": last,
                "_final_obs": ended,
                "final_info": final_info,
                "_final_info": ended,
            }
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        states = jax.device_get(self._shared.current())
        each = (jax.tree.map(lambda leaf, i=i: leaf[i], states) for i in range(self.num_envs))
        return self.render_mode and tuple(map(self._shared.draw, each))

    def _one_each(self, name: str, values: Any) -> list[Any]:
        values = list(values) if np.ndim(values) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"give one {name} or {self.num_envs}, not {len(values)}")
        return values

    def _masked(self, infos: dict[str, Any]) -> dict[str, Any]:
        return infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}


@jit_method
def _first(game: Game, state: EnvState) -> tuple[jax.Array, dict[str, jax.Array]]:
    return game.observe(state), {"action_mask": game.action_mask(state)}


@jit_method
def _step(game: Game, state: EnvState, action: jax.Array, params: EnvParams) -> tuple:
    state, reward, info = game.move(state, action, params)
    observation, mask = _first(game, state)
    return state, observation, reward, info | mask


@functools.partial(jax.jit, static_argnums=(0, 1))
def _step_batch(
    game: Game,
    same_step: bool,
    keys: jax.Array,
    states: EnvState,
    actions: jax.Array,
    params: EnvParams,
) -> tuple:
    def step(key: jax.Array, before: EnvState, action: jax.Array) -> tuple:
        last, reward, info = game.move(before, action, params)
        state = replace_if(last.done if same_step else before.done, game.reset, key, last)
        # In next-step mode, the call that resets an episode reports no move.
        info = {
            name: jnp.where(before.done, jnp.zeros_like(value), value)
            for name, value in info.items()
        }
        observation, mask = _first(game, state)
        return state, observation, reward, info | mask, game.observe(last) if same_step else None

    return jax.vmap(step)(keys, states, actions)


def _keys(generator: np.random.Generator, *batch: int) -> np.ndarray:
    return generator.integers(2**32, size=(*batch, 2), dtype=np.uint32)


def _task_option(options: dict[str, Any] | None) -> Any:
    for name in options or {}:
        checks.choice("option", name, ["task"])
    return (options or {}).get("task")


def _checked(actions: Any, shape: tuple[int, ...]) -> np.ndarray:
    found = np.asarray(actions)
    if found.shape != shape or found.dtype.kind not in "iu" or ((found < 0) | (found > 3)).any():
        raise ValueError(
            f"actions are integers from 0 to 3, of shape {shape}, not {checks.brief(actions)}"
        )
    return found.astype(np.int32)


def _to_numpy(tree: Any) -> Any:
    """Copies, since callers may write to what they get."""
    return jax.tree.map(np.array, tree)
