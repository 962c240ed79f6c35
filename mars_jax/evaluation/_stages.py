"""What episodes are played on: a game itself, or an env with whatever wraps it."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.core.contract import BaseGame, Info
from mars_jax.core.level import Level
from mars_jax.core.state import EnvParams, GameState


class Start(NamedTuple):
    """Where an episode begins: on a level if there is one, else on the uint32[] seed's terrain."""

    seed: Any
    level: Level | None = None


class Step(NamedTuple):
    """One move. `action` is the one made, after any slip, and `time` the step count after it."""

    action: jax.Array
    reward: jax.Array
    done: jax.Array
    truncated: jax.Array
    time: jax.Array
    info: Info


@dataclasses.dataclass(frozen=True)
class OnGame:
    game: BaseGame

    def reset(self, key: jax.Array, params: EnvParams) -> Any:
        return self.game.reset(key, params)

    def begin(self, start: Start, params: EnvParams) -> Any:
        key = jax.random.key(start.seed)
        if start.level is None:
            return self.reset(key, params)
        return self.game.begin_level(self.game.fit(key, start.level), key)

    def observe(self, state: Any) -> jax.Array:
        return self.game.observe(state)

    def step(
        self, key: jax.Array, state: Any, action: Any, params: EnvParams, restart: bool = True
    ) -> tuple[Any, Step, Any]:
        """-> the next state, the step, and the state before any restart if that can be had."""
        _, state, reward, info, last, action = self.game.step(key, state, action, params, restart)
        return (
            state,
            Step(action, jnp.float32(reward), last.done, last.truncated, last.time, info),
            last,
        )

    def final_observation(
        self, before: Any, key: jax.Array, step: Step, last: Any, params: EnvParams
    ) -> Any:
        """What a step led to, before any restart."""
        return self.observe(last)


@dataclasses.dataclass(frozen=True, eq=False)
class OnEnv:
    """Only `reset` and `step` are called, since they are all that every wrapper changes.

    Its state is the observation and the env's own state, and it restarts whatever it is asked.
    """

    env: Any

    def __hash__(self) -> int:  # A user's wrapper need not be hashable, nor compare truthfully.
        return id(self.env)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OnEnv) and other.env is self.env

    @property
    def game(self) -> BaseGame:
        return self.env.game

    def reset(self, key: jax.Array, params: EnvParams) -> Any:
        return tuple(self.env.reset(key, params))

    def begin(self, start: Start, params: EnvParams) -> Any:
        if start.level is not None:
            params = params.replace(levels=jax.tree.map(lambda leaf: leaf[None], start.level))
        return self.reset(jax.random.key(start.seed), params)

    def observe(self, state: Any) -> Any:
        return state[0]

    def step(
        self, key: jax.Array, state: Any, action: Any, params: EnvParams, restart: bool = True
    ) -> tuple[Any, Step, None]:
        observation, after, reward, *ends, info = self.env.step(key, state[1], action, params)
        done = jnp.stack(ends).any()
        truncated = ends[1] if len(ends) == 2 else done & info["truncated"]
        # After an end the state is the next episode's, so the count comes from the one before.
        last = self.game.time_after(inner(state).time, info["outcome"], params)
        time = jnp.where(done, last, inner(after).time)
        made = Step(info.get("action", action), jnp.float32(reward), done, truncated, time, info)
        return (observation, after), made, None

    def final_observation(
        self, before: Any, key: jax.Array, step: Step, last: Any, params: EnvParams
    ) -> Any:
        """The same, or None if a wrapper may have changed it in a way that cannot be known."""
        from mars_jax import wrappers
        from mars_jax.env import MarsExplorer

        env, flattens = self.env, False
        while type(env) in (wrappers.FlattenObservation, wrappers.EpisodeStatistics):
            env, flattens = env.env, flattens or type(env) is wrappers.FlattenObservation
        if type(env) is not MarsExplorer:
            return step.info.get("final_observation")
        sure = params.replace(slip=None)  # The step's action is the one made, after any slip.
        seen = self.game.step(key, inner(before), step.action, sure, restart=False).observation
        return seen.reshape(*self.game.action_shape, -1) if flattens else seen


Stage = OnGame | OnEnv


def stage_of(env: Any) -> Stage:
    from mars_jax.env import MarsExplorer

    if not isinstance(getattr(env, "game", None), BaseGame):
        raise ValueError(f"env must come from mars_jax.make, wrapped or not, not be a {type(env)}")
    return OnGame(env.game) if type(env) is MarsExplorer else OnEnv(env)


def inner(state: Any) -> Any:
    """The game's own state, inside whatever wrappers have put round it."""
    leaves = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, GameState))
    return next(leaf for leaf in leaves if isinstance(leaf, GameState))
