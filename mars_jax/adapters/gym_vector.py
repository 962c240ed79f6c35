"""Gymnasium's `VectorEnv`: what `SyncVectorEnv` returns, from one jitted step."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mars_jax.adapters import gym_base as base
from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.level import Level
from mars_jax.core.params import EnvParams
from mars_jax.core.state import EnvState
from mars_jax.host import checks, devices, pytree

_KEYS_AT_ONCE = 8
_NO_LIMIT = 2**31 - 1


class _Streams:
    """The keys of each episode, drawn ahead from a generator of its own, as a single env has."""

    def __init__(self, count: int) -> None:
        self._generators: list[Any] = [None] * count
        self._ahead = np.zeros((count, _KEYS_AT_ONCE, 2), np.uint32)
        self._used = np.zeros(count, int)
        self.current = np.zeros((count, 2), np.uint32)

    def seed(self, i: int, seed: Any) -> None:
        if seed is not None or self._generators[i] is None:
            self._generators[i] = seeding.np_random(None if seed is None else int(seed))[0]
            self._draw(i)

    @property
    def upcoming(self) -> np.ndarray:
        return self._ahead[np.arange(len(self._used)), self._used]

    def take(self, chosen: np.ndarray) -> None:
        self.current = np.where(chosen[:, None], self.upcoming, self.current)
        self._used += chosen
        for i in np.flatnonzero(self._used == _KEYS_AT_ONCE):
            self._draw(i)

    def _draw(self, i: Any) -> None:
        self._ahead[i] = base.draw_keys(self._generators[i], _KEYS_AT_ONCE)
        self._used[i] = 0


class GymVectorEnv(VectorEnv):
    """Gymnasium's interface to many episodes in one jitted step, in any of its reset modes."""

    metadata = {  # noqa: RUF012
        "render_modes": base.RENDER_MODES,
        "render_fps": 12,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        render_mode: str | None = None,
        picture: str = "world",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        known_map: bool = False,
        **overrides: Any,
    ) -> None:
        self._shared = base.Base(env_id, render_mode, picture, overrides)
        self._shared.check_one_agent()
        self._shared.ask_for_map(known_map)
        self.num_envs = checks.integer("num_envs", num_envs, 1, 2**26)
        self.render_mode = render_mode
        modes = [mode.value for mode in AutoresetMode]
        asked = getattr(autoreset_mode, "value", autoreset_mode)
        mode = checks.choice("autoreset_mode", asked, modes)
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(mode)}
        limit = None if max_episode_steps == -1 else max_episode_steps
        limit = checks.optional(checks.integer)("max_episode_steps", limit, 1, 10**9)
        self._shared.allow(limit)
        self._cut_off = min(filter(None, [limit, self._shared.cut_off()]), default=None)
        self.single_observation_space = self._shared.observation_space()
        each = 8 * pytree.nbytes(self.single_observation_space.sample()) + self._shared.game.cells
        devices.check_memory(f"{num_envs:,} environments", num_envs * each, on_host=True)
        self.single_action_space = gymnasium.spaces.Discrete(self._shared.game.num_actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.start_counting([])

    def start_counting(self, seeds: Iterable[int]) -> None:
        """Give the episodes new streams of keys, the first of them with these seeds."""
        self._streams = _Streams(self.num_envs)
        self._turns = np.zeros(self.num_envs, np.int32)
        self._ended = np.zeros(self.num_envs, bool)
        for i, seed in enumerate(seeds):
            self._streams.seed(i, seed)
        if self._shared.state is not None:
            self._ended = np.array(self._shared.state.done)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self.metadata["autoreset_mode"]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "spec" and value is not None:
            limits = filter(None, [self._cut_off, self._shared.longest()])
            value = dataclasses.replace(value, max_episode_steps=min(limits, default=None))
        super().__setattr__(name, value)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset the episodes, so that number i starts as a single env does with seed + i.

        `options` may give a `task` or a `level`, for all or one each, and a `reset_mask`.
        """
        shared = self._shared
        option, value = shared.chosen(options, "reset_mask")
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.dtype != bool or chosen.shape != (self.num_envs,):
            raise ValueError(
                f"reset_mask must be bool[{self.num_envs}], not {checks.brief(chosen)}"
            )
        kept = [] if chosen.all() else [shared.current()]
        counted = seed is not None and not np.ndim(seed)
        seeds = self._one_each("seed", range(seed, seed + self.num_envs) if counted else seed)
        starts = self._one_each(option, value) if option else []
        begun = [shared.begin(option, each) for each in starts]
        for i in np.flatnonzero(chosen).tolist():
            self._streams.seed(i, seeds[i])
        if counted:
            super().reset(seed=int(seed))
        self._streams.take(chosen)
        if begun:
            states = pytree.stack_on_host(begun)
        else:
            states = _reset_all(shared.game, self._streams.current, shared.params)
        base.check_started(states)
        if kept:
            states = jax.tree.map(
                lambda new, old: np.where(chosen, new.T, old.T).T, *jax.device_get([states, *kept])
            )
        shared.state = states
        self._turns = self._turns * ~chosen
        self._ended = self._ended & ~chosen
        observations, infos = base.to_numpy(_first_all(shared.game, shared.known_map, states))
        return observations, _masked(infos, chosen)

    def step(self, actions: Any) -> tuple[Any, ...]:
        shared = self._shared
        mode = self.autoreset_mode
        states = shared.current()
        actions = base.checked_actions(actions, (self.num_envs,), shared.game.num_actions)
        if mode == AutoresetMode.DISABLED and self._ended.any():
            raise gymnasium.error.ResetNeeded(
                f"episode {self._ended.argmax()} has ended; reset it with the option reset_mask"
            )
        same_step = mode == AutoresetMode.SAME_STEP
        waiting = self._ended & (not same_step)  # These are reset now, and make no move.
        cut = ~waiting & (self._turns + 1 >= (self._cut_off or _NO_LIMIT))
        due = cut if same_step else waiting
        batch = states, actions, self._streams.current, self._turns, self._streams.upcoming, due
        shared.state, *rest = _step_all(
            shared.game, shared.known_map, same_step, shared.params, *batch
        )
        observations, rewards, infos, masks, final = base.to_numpy(rest)
        terminated = infos.pop("terminated") & ~waiting
        truncated = infos.pop("truncated") & ~waiting | cut
        self._ended = terminated | truncated
        restarted = self._ended if same_step else waiting
        self._streams.take(restarted)
        self._turns = (self._turns + 1) * ~restarted
        told = _masked(infos, ~restarted) | _masked({"action_mask": masks}, np.ones_like(cut))
        if same_step and restarted.any():
            last = np.full(self.num_envs, None)
            final_observations, final_masks = final
            for i in np.flatnonzero(restarted):
                last[i] = pytree.take(final_observations, i)
            final_info = _masked(infos | {"action_mask": final_masks}, restarted)
            told |= {"final_obs": last, "final_info": final_info}
            told |= {"_final_obs": restarted.copy(), "_final_info": restarted.copy()}
        return observations, np.where(waiting, np.float32(0), rewards), terminated, truncated, told

    def render(self) -> Any:
        states = jax.device_get(self._shared.current())
        each = (pytree.take(states, i) for i in range(self.num_envs))
        return self.render_mode and tuple(map(self._shared.draw, each))

    def _one_each(self, name: str, values: Any) -> list[Any]:
        if isinstance(values, Level):
            several = np.ndim(values.start) > 1
        else:
            several = isinstance(values, list | tuple | range) or np.ndim(values) > 0
        values = list(values) if several else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"give one {name} or {self.num_envs}, not {len(values)}")
        return values


def _masked(infos: dict[str, np.ndarray], present: np.ndarray) -> dict[str, Any]:
    """Values where they are present and zeros elsewhere, each with its mask."""
    values = {name: (value.T * present).T for name, value in infos.items()}
    return values | {f"_{name}": present.copy() for name in infos}


@jit_method
def _reset_all(game: BaseGame, keys: np.ndarray, params: EnvParams) -> EnvState:
    return jax.vmap(game.reset, (0, None))(base.as_key(keys), params)


@jax.jit(static_argnums=(0, 1))
def _first_all(game: BaseGame, known_map: bool, states: EnvState) -> tuple:
    return jax.vmap(functools.partial(base.first, game, known_map))(states)


@jax.jit(static_argnums=(0, 1, 2))
def _step_all(
    game: BaseGame, known_map: bool, same_step: bool, params: EnvParams, *batch: Any
) -> tuple:
    def step(state: EnvState, action: Any, key: Any, turns: Any, reset_key: Any, due: Any) -> tuple:
        def restart(last: EnvState) -> jax.Array:
            return last.done | due if same_step else jnp.asarray(due)

        key = jax.random.fold_in(base.as_key(key), turns)
        moved = game.step(key, state, action, params, restart, base.as_key(reset_key))
        final = None
        if same_step:
            last_seen = base.as_gymnasium(game.observe(moved.last), known_map)
            final = last_seen, game.action_mask(moved.last)
        info = base.with_success(game, moved.info)
        mask = game.action_mask(moved.state)
        seen = base.as_gymnasium(moved.observation, known_map)
        return moved.state, seen, moved.reward, info, mask, final

    return jax.vmap(step)(*batch)
