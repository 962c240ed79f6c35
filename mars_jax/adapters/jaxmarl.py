"""A team as a JaxMARL environment. It needs the `jaxmarl` extra."""

import contextlib
import math
import sys
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax import registry
from mars_jax.adapters.teams import check_team, joint_action, one_agents_space
from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.spaces import Box, arrays_of, as_space, by_name
from mars_jax.core.state import EnvState
from mars_jax.evaluation.playing.wrapped import game_state
from mars_jax.host import checks, pytree
from mars_jax.kernels import batching

# Importing JaxMARL points both streams at the terminal, which would silence a notebook.
with contextlib.redirect_stdout(sys.stdout), contextlib.redirect_stderr(sys.stderr):
    spaces = checks.extra("jaxmarl.environments.spaces", "jaxmarl")
    baselines = checks.extra("jaxmarl.wrappers.baselines", "jaxmarl")
MultiAgentEnv: Any = checks.extra("jaxmarl.environments.multi_agent_env", "jaxmarl").MultiAgentEnv

ByAgent = dict[str, jax.Array]


def make(env_id: str, flatten: bool = True, **overrides: Any) -> "TeamEnv":
    """Make a team's env from the keywords of `mars_jax.make`, which need `num_rovers`.

    Args:
        flatten: each observation is a float32 vector, as JaxMARL's baselines expect.
    """
    return TeamEnv(env_id, flatten, **overrides)


class TeamEnv(MultiAgentEnv):
    """JaxMARL's interface to a team.

    Every agent gets the team's reward. `obs["world_state"]` has all their observations.
    """

    def __init__(self, env_id: str, flatten: bool = True, **overrides: Any) -> None:
        config = registry.configure(env_id, **overrides)
        self.env_id = env_id
        self.flatten = flatten
        self.game = check_team(config.game())
        self.params = config.params()
        super().__init__(self.game.action_shape[0])
        seen = _flat_space(self.game) if flatten else one_agents_space(self.game)
        self.observation_spaces = {a: as_space(seen, spaces.Box, spaces.Dict) for a in self.agents}
        self.action_spaces = {a: spaces.Discrete(self.game.num_actions) for a in self.agents}

    @property
    def name(self) -> str:
        return self.env_id

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        return {"rovers": list(self.agents)}

    def world_state_size(self) -> int:
        return self.num_agents * _flat_space(self.game).shape[0]

    @jit_method
    def reset(self, key: jax.Array) -> tuple[ByAgent, EnvState]:
        state = self.game.reset(key, self.params)
        return self.get_obs(state), state

    @jit_method
    def step(
        self, key: jax.Array, state: EnvState, actions: ByAgent, reset_state: Any = None
    ) -> tuple:
        """Step, and reset only if the episode has ended.

        As in JaxMARL, it calls `step_env` and `reset`, so that a subclass may change those.
        """
        observations, state, rewards, dones, info = self.step_env(key, state, actions)
        if reset_state is None:
            after = batching.replace_if(dones["__all__"], self.reset, key, (observations, state))
        else:
            first = self.get_obs(reset_state), reset_state
            after = pytree.select(dones["__all__"], first, (observations, state))
        return *after, rewards, dones, info

    @jit_method
    def step_env(self, key: jax.Array, state: EnvState, actions: ByAgent) -> tuple:
        joint = jnp.stack([jnp.squeeze(each) for each in joint_action(actions, self.agents)])
        made = self.game.step(key, state, joint, self.params, restart=False)
        rewards = dict.fromkeys(self.agents, made.reward)
        dones = dict.fromkeys([*self.agents, "__all__"], made.done)
        info = {name: jnp.broadcast_to(x, (self.num_agents,)) for name, x in made.info.items()}
        return self.get_obs(made.state), made.state, rewards, dones, info

    @jit_method
    def get_obs(self, state: EnvState) -> ByAgent:
        observations = self.game.observe(state)
        parts = [part.reshape(self.num_agents, -1) for part in arrays_of(observations)]
        flat = jnp.concatenate(parts, 1, dtype=jnp.float32)
        seen = flat if self.flatten else by_name(observations)
        each = {agent: pytree.take(seen, i) for i, agent in enumerate(self.agents)}
        return each | {"world_state": jnp.broadcast_to(flat.ravel(), (len(flat), flat.size))}

    @jit_method
    def get_avail_actions(self, state: EnvState) -> ByAgent:
        return dict(zip(self.agents, self.game.action_mask(state), strict=True))


def _flat_space(game: BaseGame) -> Box:
    boxes = arrays_of(one_agents_space(game))
    size = sum(math.prod(box.shape) for box in boxes)
    return Box(min(box.low for box in boxes), max(box.high for box in boxes), (size,), jnp.float32)


class CTRolloutManager(baselines.CTRolloutManager):  # type: ignore[name-defined]
    """JaxMARL's manager for its Q-learning baselines, with the team's real masks and reward.

    JaxMARL's own knows those only for its own envs. For ours it would allow every action, and
    multiply the reward by the team's size.
    """

    def __init__(self, env: Any, *arguments: Any, **keywords: Any) -> None:
        super().__init__(env, *arguments, **keywords)
        self.global_reward = lambda rewards: rewards[self.training_agents[0]]
        self.global_state = lambda observations, state: observations["world_state"][0]
        self.get_valid_actions = jax.vmap(lambda state: env.get_avail_actions(game_state(state)))
