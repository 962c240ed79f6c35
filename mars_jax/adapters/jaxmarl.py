"""A team as a JaxMARL environment. It needs the `jaxmarl` extra."""

import contextlib
import math
import sys
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax._host import checks
from mars_jax.adapters._team import team_config
from mars_jax.core import _pytree
from mars_jax.core.contract import Transition, jit_method
from mars_jax.variants.rovers import TeamState

# Importing JaxMARL points both streams at the terminal, which would silence a notebook.
with contextlib.redirect_stdout(sys.stdout), contextlib.redirect_stderr(sys.stderr):
    spaces = checks.extra("jaxmarl.environments.spaces", "jaxmarl")
MultiAgentEnv: Any = checks.extra("jaxmarl.environments.multi_agent_env", "jaxmarl").MultiAgentEnv

ByAgent = dict[str, jax.Array]


def make(env_id: str, flatten: bool = True, **overrides: Any) -> "TeamEnv":
    """Takes the keywords of `mars_jax.make`, of which `num_rovers` is needed.

    Args:
        flatten: each observation is a float32 vector, as JaxMARL's baselines expect.
    """
    return TeamEnv(env_id, flatten, **overrides)


class TeamEnv(MultiAgentEnv):
    """Every agent gets the team's reward. `obs["world_state"]` has all their observations."""

    def __init__(self, env_id: str, flatten: bool = True, **overrides: Any) -> None:
        config = team_config(env_id, overrides)
        self.env_id, self.flatten = env_id, flatten
        self.game, self.params = config.game(), config.params()
        super().__init__(self.game.action_shape[0])
        high, (_, *shape), dtype = self.game.observation_space()
        shape, dtype = ([math.prod(shape)], jnp.float32) if flatten else (shape, dtype)
        self.observation_spaces = {a: spaces.Box(0, high, tuple(shape), dtype) for a in self.agents}
        self.action_spaces = {a: spaces.Discrete(self.game.num_actions) for a in self.agents}

    @property
    def name(self) -> str:
        return self.env_id

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        return {"rovers": list(self.agents)}

    def world_state_size(self) -> int:
        return math.prod(self.game.observation_space()[1])

    @jit_method
    def reset(self, key: jax.Array) -> tuple[ByAgent, TeamState]:
        state = self.game.reset(key, self.params)
        return self.get_obs(state), state

    @jit_method
    def step(
        self, key: jax.Array, state: TeamState, actions: ByAgent, reset_state: Any = None
    ) -> tuple:
        """Only an episode that has ended pays for a reset."""
        made = self.game.step(key, state, self._stacked(actions), self.params, reset_state is None)
        if reset_state is not None:
            made = made._replace(state=_pytree.select(made.last.done, reset_state, made.last))
        return self._by_agent(made)

    @jit_method
    def step_env(self, key: jax.Array, state: TeamState, actions: ByAgent) -> tuple:
        return self._by_agent(
            self.game.step(key, state, self._stacked(actions), self.params, False)
        )

    @jit_method
    def get_obs(self, state: TeamState) -> ByAgent:
        observations = self.game.observe(state)
        flat = jnp.float32(observations).reshape(self.num_agents, -1)
        each = dict(zip(self.agents, flat if self.flatten else observations, strict=True))
        return each | {"world_state": jnp.broadcast_to(flat.ravel(), (len(flat), flat.size))}

    @jit_method
    def get_avail_actions(self, state: TeamState) -> ByAgent:
        return dict(zip(self.agents, self.game.action_mask(state), strict=True))

    def _stacked(self, actions: ByAgent) -> jax.Array:
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"there is no action for {missing[0]}")
        return jnp.stack([jnp.squeeze(actions[agent]) for agent in self.agents])

    def _by_agent(self, made: Transition) -> tuple:
        rewards = dict.fromkeys(self.agents, made.reward)
        dones = dict.fromkeys([*self.agents, "__all__"], made.last.done)
        info = {name: jnp.broadcast_to(x, (self.num_agents,)) for name, x in made.info.items()}
        return self.get_obs(made.state), made.state, rewards, dones, info
