"""A team as PettingZoo's `ParallelEnv`, in NumPy. It needs the `pettingzoo` extra."""

from typing import Any

import gymnasium
import jax
import numpy as np

from mars_jax.adapters import gym_base as base
from mars_jax.adapters.teams import check_team, joint_action, one_agents_space
from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.params import EnvParams
from mars_jax.core.spaces import by_name
from mars_jax.host import checks, pytree
from mars_jax.variants.config import STEP_LIMITS

ParallelEnv: Any = checks.extra("pettingzoo", "pettingzoo").ParallelEnv


def parallel_env(env_id: str, render_mode: str | None = None, **overrides: Any) -> "TeamEnv":
    """Make a team's env from the keywords of `mars_jax.make`, which need `num_rovers`."""
    return TeamEnv(env_id, render_mode, **overrides)


class TeamEnv(ParallelEnv):
    """PettingZoo's interface to a team.

    Every agent gets the team's reward, and finds its `action_mask` in its info.

    With `render_mode="human"`, it prints the map after every reset and step.
    """

    _seeded = False

    def __init__(
        self,
        env_id: str,
        render_mode: str | None = None,
        picture: str = "world",
        max_cycles: int | None = None,
        **overrides: Any,
    ) -> None:
        if max_cycles is not None:
            if overrides.keys() & STEP_LIMITS:
                raise ValueError("give max_cycles or max_steps, not both")
            overrides["max_steps"] = max_cycles
        drawn_as = "ansi" if render_mode == "human" else render_mode
        self._shared = base.Base(env_id, drawn_as, picture, overrides)
        check_team(self._shared.game)
        self.metadata = {
            "name": env_id,
            "render_modes": [*base.RENDER_MODES, "human"],
            "render_fps": 12,
            "is_parallelizable": True,
        }
        self.render_mode = render_mode
        game = self._shared.game
        self.possible_agents = [f"agent_{i}" for i in range(game.action_shape[0])]
        self.agents: list[str] = []
        self.state_space = self._shared.observation_space()
        self.observation_spaces = {
            agent: base.gymnasium_space(one_agents_space(game)) for agent in self.possible_agents
        }
        self.action_spaces: dict[str, gymnasium.spaces.Discrete] = {
            agent: gymnasium.spaces.Discrete(game.num_actions) for agent in self.possible_agents
        }
        self._random = np.random.default_rng()

    @property
    def max_cycles(self) -> int:
        """PettingZoo's name for the step limit."""
        return self._shared.params.max_steps_in_episode

    @max_cycles.setter
    def max_cycles(self, steps: int) -> None:
        limit = checks.integer("max_cycles", steps, 1, 10**9)
        self._shared.params = self._shared.params.replace(max_steps_in_episode=limit)

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.spaces.Discrete:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple:
        """Start an episode.

        `options` may give a `task` or a `level`. PettingZoo has any others ignored.
        """
        # Until it is seeded it draws anew each time, so that copies of it play other episodes.
        if seed is not None or not self._seeded:
            self._random = np.random.default_rng(seed)
            self._seeded = seed is not None
        known = {name: x for name, x in (options or {}).items() if name in ("task", "level")}
        first = self._shared.reset(known, base.draw_keys(self._random))
        self.agents = list(self.possible_agents)
        self._show()
        return self._by_agent(*first)

    def step(self, actions: dict[str, Any]) -> tuple:
        shared = self._shared
        state = self._shared.current()
        agents = self.agents
        if not agents:
            return {}, {}, {}, {}, {}
        listed = joint_action(actions, agents)
        joint = base.checked_actions(listed, shared.game.action_shape, shared.game.num_actions)
        key = base.draw_keys(self._random)
        shared.state, *rest = _step(shared.game, key, state, joint, shared.params)
        observations, reward, info = base.to_numpy(rest)
        ends = bool(info.pop("terminated")), bool(info.pop("truncated"))
        observations, infos = self._by_agent(observations, info)
        self.agents = [] if any(ends) else agents
        self._show()
        return observations, *(dict.fromkeys(agents, x) for x in (float(reward), *ends)), infos

    def state(self) -> Any:
        """The observations of all the agents."""
        return base.to_numpy(by_name(self._shared.game.observe(self._shared.current())))

    def render(self) -> Any:
        if self.render_mode == "human":
            return self._show()
        return self.render_mode and self._shared.draw(self._shared.current())

    def _show(self) -> None:
        if self.render_mode == "human":
            print(self._shared.draw(self._shared.current()))

    def _by_agent(self, observations: Any, info: dict[str, np.ndarray]) -> tuple:
        info["action_mask"] = info["action_mask"].astype(np.int8)  # As `Discrete.sample` wants.
        infos = {
            agent: {name: value[i] if value.ndim else value.item() for name, value in info.items()}
            for i, agent in enumerate(self.agents)
        }
        seen = {
            agent: jax.tree.map(np.atleast_1d, pytree.take(observations, i))
            for i, agent in enumerate(self.agents)
        }
        return seen, infos


@jit_method
def _step(game: BaseGame, key: jax.Array, state: Any, actions: Any, params: EnvParams) -> tuple:
    made = game.step(base.as_key(key), state, actions, params, restart=False)
    info = base.with_success(game, made.info) | {"action_mask": game.action_mask(made.state)}
    return made.state, by_name(made.observation), made.reward, info
