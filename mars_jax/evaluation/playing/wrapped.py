"""Stepping a wrapped env in the way that a bare game is stepped."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax.core.contract import BaseGame, Transition
from mars_jax.core.history import History
from mars_jax.core.level import Level
from mars_jax.core.params import EnvParams
from mars_jax.core.state import GameState
from mars_jax.host import pytree


@dataclasses.dataclass(frozen=True, eq=False)
class Wrapped:
    """Calls only the env's `reset` and `step`, since those are all that every wrapper changes.

    Its state is the last observation and the env's own state.
    """

    env: Any

    def __hash__(self) -> int:  # A user's wrapper need not be hashable.
        return id(self.env)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Wrapped) and other.env is self.env

    def reset(self, key: jax.Array, params: EnvParams) -> Any:
        return tuple(self.env.reset(key, params))

    def start_episode(self, key: jax.Array, level: Level | None, params: EnvParams) -> Any:
        if level is not None:
            params = params.replace(levels=jax.tree.map(lambda leaf: leaf[None], level))
        return self.reset(key, params)

    def observe(self, state: Any) -> Any:
        observation, _ = state
        return observation

    def step(
        self, key: jax.Array, state: Any, action: Any, params: EnvParams, restart: bool = True
    ) -> Transition:
        if not restart:
            return self._step(key, state, action, params.without_restart())
        made = self._step(key, state, action, params)
        held = self._step(key, state, action, params.without_restart())
        # Behind a wrapper that restarts by itself, the state before the last one stands in for it.
        observation, inner = state
        stand_in = made.info.get("final_observation", observation), inner
        return made._replace(last=pytree.select(shows_last(held), held.last, stand_in))

    def _step(self, key: jax.Array, state: Any, action: Any, params: EnvParams) -> Transition:
        _, inner = state
        observation, after, reward, *ends, info = self.env.step(key, inner, action, params)
        done = jnp.stack(ends).any()
        truncated = ends[1] if len(ends) == 2 else done & info["truncated"]
        info = info | {"terminated": done & ~truncated, "truncated": truncated}
        state = observation, after
        return Transition(observation, state, reward, info, state, info.get("action", action))


@dataclasses.dataclass(frozen=True)
class WithHistory:
    """A stepper with a `History` added to its observation. Its state is a pair of those two."""

    inner: "Stepper"
    game: BaseGame

    def reset(self, key: jax.Array, params: EnvParams) -> Any:
        return self.inner.reset(key, params), History.blank(self.game)

    def start_episode(self, key: jax.Array, level: Level | None, params: EnvParams) -> Any:
        return self.inner.start_episode(key, level, params), History.blank(self.game)

    def observe(self, state: Any) -> jax.Array:
        inner, history = state
        return history.added_to(self.inner.observe(inner), self.game)

    def step(
        self, key: jax.Array, state: Any, action: Any, params: EnvParams, restart: bool = True
    ) -> Transition:
        inner, history = state
        made = self.inner.step(key, inner, action, params, restart)
        history = history.after(action, made.reward)
        last = made.last, history
        after = made.state, history.forgotten_if(made.done, self.game)
        return made._replace(observation=self.observe(after), state=after, last=last)


Stepper = BaseGame | Wrapped | WithHistory
"""What every loop steps. Each has `reset`, `start_episode`, `step` and `observe`."""


def with_history(stepper: Stepper, game: BaseGame, wanted: bool) -> Stepper:
    """Add the last action and the rewards to the observation, if that is wanted and not done."""
    is_missing = wanted and not isinstance(stepper, WithHistory)
    return WithHistory(stepper, game) if is_missing else stepper


def stepper_of(env: Any) -> Stepper:
    """The game of an env from `make`, or else an adapter for its wrappers."""
    # These import gymnax, which takes a second that the tasks need not wait for.
    from mars_jax import wrappers
    from mars_jax.env import MarsExplorer

    if type(env) is MarsExplorer:
        return env.game
    if not isinstance(getattr(env, "game", None), BaseGame):
        raise ValueError(f"env must come from mars_jax.make, wrapped or not, not be a {type(env)}")
    if type(env) is wrappers.ActionAndReward:
        return WithHistory(stepper_of(env.env), env.game)
    return Wrapped(env)


def wrappers_of(env: Any) -> tuple[str, ...]:
    """The name of the env's class, if that is a wrapper, and of each of ours inside it.

    A plain `Wrapper` changes nothing, and so has no name.
    """
    from mars_jax import wrappers
    from mars_jax.env import MarsExplorer

    if type(env) is MarsExplorer:
        return ()
    inner = wrappers_of(env.env) if isinstance(env, wrappers.Wrapper) else ()
    return inner if type(env) is wrappers.Wrapper else (type(env).__name__, *inner)


def shows_last(step: Transition) -> jax.Array:
    """Whether a step shows its last state. A wrapper may have restarted it regardless."""
    return game_state(step.last).time == step.info["steps"]


def game_state(state: Any) -> Any:
    """The game's own state, inside whatever wrappers have put round it."""
    leaves = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, GameState))
    return next(leaf for leaf in leaves if isinstance(leaf, GameState))
