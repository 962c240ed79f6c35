"""Gymnasium's `Env` and `VectorEnv`, under the same ids. They take and return NumPy."""

import dataclasses
import math
import sys
from typing import Any

import gymnasium
import jax
import numpy as np

from mars_jax.adapters import gym_base as base
from mars_jax.adapters.gym_vector import GymVectorEnv
from mars_jax.core.contract import BaseGame
from mars_jax.core.params import EnvParams
from mars_jax.core.state import EnvState

__all__ = ["GymEnv", "GymVectorEnv"]


class GymEnv(gymnasium.Env):
    """Gymnasium's interface to one episode at a time.

    Args:
        picture: the mode of `env.render` that "rgb_array" shows.
        known_map: in a waypoint game, add `graph.known_map()` to each observation, by that name.
    """

    metadata = {"render_modes": base.RENDER_MODES, "render_fps": 12}  # noqa: RUF012

    # The episode's own, which decide its slips.
    _key = np.zeros(2, np.uint32)
    _turns = 0

    def __init__(
        self,
        env_id: str,
        render_mode: str | None = None,
        picture: str = "world",
        known_map: bool = False,
        **overrides: Any,
    ) -> None:
        self._shared = base.Base(env_id, render_mode, picture, overrides)
        self._shared.check_one_agent()
        self._shared.ask_for_map(known_map)
        self.render_mode = render_mode
        self.observation_space = self._shared.observation_space()
        self.action_space = gymnasium.spaces.Discrete(self._shared.game.num_actions)

    def __setattr__(self, name: str, value: Any) -> None:
        # Registering a limit would add a TimeLimit that overrules `max_steps`. So the limit goes
        # in when `gymnasium.make` sets the spec, which is also the only time that its own
        # `max_episode_steps`, which it never passes on, can be seen.
        if name == "spec" and value is not None and value.max_episode_steps is None:
            caller = sys._getframe(1)  # noqa: SLF001
            self._shared.allow(caller.f_locals.get("max_episode_steps"))
            value = dataclasses.replace(value, max_episode_steps=self._shared.longest())
        super().__setattr__(name, value)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode. `options` may give a `task` or a `level` to start on."""
        super().reset(seed=seed)
        self._key = base.draw_keys(self.np_random)
        self._turns = 0
        return self._shared.reset(options, self._key)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        shared = self._shared
        state = self._shared.current()
        action = base.checked_actions(action, (), shared.game.num_actions)
        numbers = np.array([*self._key, self._turns, action], np.uint32)
        shared.state, *rest = _step(shared.game, shared.known_map, numbers, state, shared.params)
        self._turns += 1
        observation, reward, info = base.to_numpy(rest)
        info = {name: value if value.ndim else value.item() for name, value in info.items()}
        truncated = info.pop("truncated") or self._turns >= (shared.cut_off() or math.inf)
        return observation, float(reward), info.pop("terminated"), truncated, info

    def action_masks(self) -> np.ndarray:
        """The moves that do not crash, as bool[4]."""
        return np.array(self._shared.game.action_mask(self._shared.current()))

    def render(self) -> Any:
        return self.render_mode and self._shared.draw(self._shared.current())


@jax.jit(static_argnums=(0, 1))
def _step(
    game: BaseGame, known_map: bool, numbers: jax.Array, state: EnvState, params: EnvParams
) -> tuple:
    """Make one step of the game.

    `numbers` are the episode's key, its turns so far and the action: one array is quicker.
    """
    key = jax.random.fold_in(base.as_key(numbers[:2]), numbers[2])
    made = game.step(key, state, numbers[3].astype(np.int32), params, restart=False)
    info = base.with_success(game, made.info) | {"action_mask": game.action_mask(made.state)}
    return made.state, base.as_gymnasium(made.observation, known_map), made.reward, info
