"""Play a batch of episodes to their ends, in one compiled loop."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from mars_jax._host import checks, devices
from mars_jax.core.policy import Policy, Recurrent, Tailored
from mars_jax.core.rules import Game
from mars_jax.core.state import EnvParams, EnvState

_Numeric = jax.Array | np.ndarray | np.generic | int | float


class Episode(NamedTuple):
    """An episode under way or, from `play`, a batch of finished ones.

    Attributes:
        turns: int32[], actions taken; unlike `state.time`, it always counts a crash.
        total: float32[2], the return and the rounding error to take off it.
        refused: bool[], the policy gave an invalid action, which stopped the episode.
        action: float32[], the last action.
        moves: uint8[recorded], the first actions.
    """

    state: EnvState
    memory: Any
    turns: jax.Array
    total: jax.Array
    refused: jax.Array
    action: jax.Array
    moves: jax.Array


def play(
    game: Game,
    params: EnvParams,
    policy: Policy | Recurrent | Tailored,
    states: EnvState,
    keys: jax.Array,
    recorded: int = 0,
) -> Episode:
    """Play a batch of first states on all devices, and return NumPy arrays.

    Episode i depends only on `states[i]` and `keys[i]`, so not on the number of devices.
    """
    policy = policy.build(game) if isinstance(policy, Tailored) else policy
    batch = jax.device_get((states, jax.random.key_data(keys)))
    settings = _Settings(game, recorded, devices.mesh(), jax.random.key_impl(keys))
    shared = jax.device_get((params, _as_recurrent(policy)))
    played = _play_sharded(settings, shared, devices.pad(batch, settings.mesh.size))
    return jax.tree.map(lambda leaf: np.asarray(leaf)[: len(keys)], played)


@dataclasses.dataclass(frozen=True)
class _Settings:
    game: Game
    recorded: int
    mesh: Mesh
    key_impl: Any


@functools.partial(jax.jit, static_argnums=0)
def _play_sharded(settings: _Settings, shared: tuple, batch: tuple) -> Episode:
    def play_share(shared: tuple, batch: tuple) -> Episode:
        return jax.vmap(functools.partial(_play_one, settings, *shared))(*batch)

    return devices.gather(
        devices.per_device(play_share, settings.mesh)(shared, batch), settings.mesh
    )


def _play_one(
    settings: _Settings, params: EnvParams, policy: Recurrent, state: EnvState, key_data: jax.Array
) -> Episode:
    game = settings.game
    key = jax.random.wrap_key_data(key_data, impl=settings.key_impl)

    def take_turn(episode: Episode) -> Episode:
        turn_key = jax.random.fold_in(key, episode.turns)
        action, memory = policy.step(turn_key, game.observe(episode.state), episode.memory)
        action = _checked_action(action)
        state, reward, info = game.move(episode.state, action, params)
        moves = episode.moves
        if settings.recorded:
            moves = moves.at[episode.turns].set(action.astype(jnp.uint8), mode="drop")
        total = _add_compensated(episode.total, reward)
        return Episode(
            state,
            memory,
            episode.turns + 1,
            total,
            info["invalid_action"],
            action.astype(jnp.float32),
            moves,
        )

    first = Episode(
        state=state,
        memory=policy.memory,
        turns=jnp.int32(0),
        total=jnp.zeros(2, jnp.float32),
        refused=jnp.bool_(False),
        action=jnp.float32(0),
        moves=jnp.zeros(settings.recorded, jnp.uint8),
    )

    def goes_on(episode: Episode) -> jax.Array:
        return ~episode.state.done & ~episode.refused & (episode.turns < game.horizon(params))

    return lax.while_loop(goes_on, take_turn, first)._replace(memory=None)


def _add_compensated(total: jax.Array, reward: jax.Array) -> jax.Array:
    """Kahan's summation: a plain float32 sum of a thousand rewards drifts by hundredths."""
    addend = reward - total[1]
    new = total[0] + addend
    return jnp.stack([new, (new - total[0]) - addend])


def _checked_action(action: Any) -> jax.Array:
    if not isinstance(action, _Numeric):
        raise ValueError(
            f"the policy must return one action, not a {type(action).__name__}; "
            "wrap a policy with memory in mars_jax.Recurrent"
        )
    return jnp.asarray(action)


def _as_recurrent(policy: Policy | Recurrent) -> Recurrent:
    if isinstance(policy, Recurrent):
        return Recurrent(_as_pytree(policy.step), policy.memory)
    return Recurrent(jax.tree_util.Partial(_without_memory, _as_pytree(policy)), ())


def _without_memory(policy: Policy, key: jax.Array, observation: jax.Array, memory: Any) -> tuple:
    return policy(key, observation), memory


def _as_pytree(function: Callable) -> Callable:
    """A pytree of arrays keeps its weights as arguments, so new ones reuse the compiled loop."""
    if not callable(function):
        raise ValueError(
            f"a policy is a function of (key, observation), not {checks.brief(function)}"
        )
    leaves = jax.tree.leaves(function)
    if all(isinstance(leaf, _Numeric) for leaf in leaves):
        return function
    hashable = function if isinstance(function, Hashable) else functools.partial(function)
    return jax.tree_util.Partial(hashable)
