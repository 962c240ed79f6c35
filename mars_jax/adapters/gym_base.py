"""What Gymnasium's single and batched environments have in common."""

import os
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax._src import xla_bridge

from mars_jax import registry, tasks
from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.level import check_level
from mars_jax.core.observations import Cell
from mars_jax.core.params import EnvParams
from mars_jax.core.spaces import Box, as_space, by_name
from mars_jax.core.state import EnvState, Outcome, is_success
from mars_jax.host import checks, devices
from mars_jax.render import render
from mars_jax.variants.config import STEP_LIMITS
from mars_jax.variants.waypoints import WaypointGame

RENDER_MODES = ["rgb_array", "ansi"]

_forked_from_jax = False


def _note_fork() -> None:
    global _forked_from_jax
    _forked_from_jax = xla_bridge.backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
devices.spare_accelerator_in_workers()  # A worker may unpickle an env, and never construct one.


class Base:
    _own_limit = False
    known_map = False

    def __init__(
        self, env_id: str, render_mode: str | None, picture: str, overrides: dict[str, Any]
    ) -> None:
        devices.spare_accelerator_in_workers()
        for name in overrides.keys() & {"frameskip"} or overrides.keys() & {"from_pixels"}:
            # TorchRL offers these, and withdraws them only if it is refused in Python's own words.
            raise TypeError(f"__init__() got an unexpected keyword argument '{name}'")
        self.env_id = env_id
        self.picture = picture
        self.render_mode = render_mode and checks.choice("render_mode", render_mode, RENDER_MODES)
        self.config = registry.configure(env_id, **overrides)
        self.game = self.config.game()
        self.params = self.config.params()
        self.state: EnvState | None = None
        self._own_limit = bool(overrides.keys() & STEP_LIMITS)

    def reset(self, options: dict[str, Any] | None, key_data: np.ndarray) -> tuple:
        """Start one episode, and return its observation and info."""
        option, value = self.chosen(options)
        if option:  # Only teams and waypoint games draw their places on a level.
            draws = self.game.action_shape or isinstance(self.game, WaypointGame)
            state = self.begin(option, value, key_data if draws else None)
        else:
            state = _reset(self.game, key_data, self.params)
        check_started(state)
        self.state = state
        return to_numpy(first(self.game, self.known_map, state))

    def check_one_agent(self) -> None:
        if self.game.action_shape:
            raise ValueError(
                "Gymnasium has one agent; for a team, use mars_jax.adapters.pettingzoo.parallel_env"
            )

    def ask_for_map(self, known_map: bool) -> None:
        """Have each observation of a waypoint game hold the map at full resolution."""
        self.known_map = checks.boolean("known_map", known_map)
        if self.known_map and not isinstance(self.game, WaypointGame):
            checks.refuse_unused("known_map", "it is for the waypoint games")

    def observation_space(self) -> Any:
        declared = self.game.observation_space()
        if self.known_map:
            cells = Box(0, int(Cell.OBSTACLE), self.game.shape, np.uint8)
            declared = by_name(declared) | {"known_map": cells}
        return gymnasium_space(declared)

    def allow(self, steps: int | None) -> None:
        """Raise an id's step limit to Gymnasium's `max_episode_steps`, which replaces it."""
        if steps and not self._own_limit and steps > self.params.max_steps_in_episode:
            self.params = self.params.replace(max_steps_in_episode=steps)

    def longest(self) -> int | None:
        """The most steps of an episode, if they are bounded."""
        if not self.game.ends:
            return self.cut_off()
        return self.params.max_steps_in_episode + self.config.steps_past_limit

    def cut_off(self) -> int | None:
        """The step at which a life without an end is truncated: `max_steps`, if that is given."""
        return self.params.max_steps_in_episode if self._own_limit and not self.game.ends else None

    def current(self) -> EnvState:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.state

    def chosen(self, options: dict[str, Any] | None, *more: str) -> tuple[str | None, Any]:
        """Which of `task` and `level` the options give, if any, and its value."""
        if _forked_from_jax:
            raise RuntimeError(
                "JAX cannot run in a fork of a process that has used it. Leave out "
                "vectorization_mode, which is also faster, or pass "
                'vector_kwargs={"context": "spawn"}'
            )
        for name in options or {}:
            checks.choice("option", name, ["task", "level", *more])
        given = [(name, value) for name, value in (options or {}).items() if name not in more]
        given = [(name, value) for name, value in given if value is not None]
        if len(given) > 1:
            raise ValueError("give the option task or level, not both")
        return given[0] if given else (None, None)

    def begin(self, option: str | None, value: Any, key_data: Any = None) -> EnvState:
        """Start on a level, or on a task by its id or its index in this tier's `train` split."""
        key = None if key_data is None else as_key(key_data)
        if option == "task":
            index = value
            split = "train"
            if isinstance(value, str):
                found = tasks.get_task(value)
                if found.env_id != self.env_id:
                    raise ValueError(f"{value} is a task of {found.env_id}, not of {self.env_id}")
                index = found.index
                split = found.split
            value = self.config.task_level(index, split, self.params)
            key = self.config.task_key(index, split)
        self.config.check_level(check_level(value).check_starts())
        return self.game.reset_level(value, self.params, key)

    def draw(self, state: EnvState) -> Any:
        mode = "ascii" if self.render_mode == "ansi" else self.picture
        return render(self.game, state, self.params, mode)


def gymnasium_space(declared: Any) -> Any:
    return as_space(declared, _box, gymnasium.spaces.Dict)


def _box(low: float, high: float, shape: tuple[int, ...], dtype: Any) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(low, high, shape or (1,), dtype)


def as_gymnasium(observation: Any, known_map: bool) -> Any:
    """Give an observation as arrays by name. Each has an axis, which stable-baselines3 needs."""
    arrays = jax.tree.map(jnp.atleast_1d, by_name(observation))
    return arrays | {"known_map": observation.known_map()} if known_map else arrays


@jax.jit(static_argnums=(0, 1))
def first(game: BaseGame, known_map: bool, state: EnvState) -> tuple[Any, dict[str, jax.Array]]:
    """A reset's observation and info."""
    return as_gymnasium(game.observe(state), known_map), {"action_mask": game.action_mask(state)}


def with_success(game: BaseGame, info: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Add `is_success` to an info, since stable-baselines3 logs it."""
    if "success" not in game.measures:
        return info
    return info | {"is_success": is_success(info["outcome"])}


def check_started(states: EnvState) -> None:
    if (np.asarray(states.outcome) == Outcome.INVALID_RESET).any():
        raise ValueError("the episode cannot start: the terrain put an obstacle on its start")


def draw_keys(generator: np.random.Generator, *batch: int) -> np.ndarray:
    return generator.integers(2**32, size=(*batch, 2), dtype=np.uint32)


def as_key(data: Any) -> jax.Array:
    """Turn uint32[..., 2] from `draw_keys` into keys, whatever JAX's default generator is."""
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@jit_method
def _reset(game: BaseGame, data: np.ndarray, params: EnvParams) -> EnvState:
    return game.reset(as_key(data), params)


def checked_actions(actions: Any, shape: tuple[int, ...], count: int) -> np.ndarray:
    found = np.asarray(actions)
    are_integers = found.shape == shape and found.dtype.kind in "iu"
    if not are_integers or ((found < 0) | (found >= count)).any():
        raise ValueError(
            f"actions are integers from 0 to {count - 1}, of shape {shape}, "
            f"not {checks.brief(actions)}"
        )
    return found.astype(np.int32)


def to_numpy(tree: Any) -> Any:
    """Copy a tree to NumPy, since callers may write to what they get."""
    return jax.tree.map(np.array, tree)
