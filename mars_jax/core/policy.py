"""The forms that a policy can take."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mars_jax._host import checks
from mars_jax.core.contract import BaseGame

Policy = Callable[[jax.Array, jax.Array], jax.Array]
"""(key, observation) -> action, for one episode."""


@struct.dataclass
class Recurrent:
    """A policy with memory.

    Attributes:
        step: (key, observation, memory) -> (action, memory), for one episode.
        memory: the pytree that each episode starts with.
        sees_state: `step` gets the game's state in place of the observation, as an oracle does.
    """

    step: Callable[[jax.Array, jax.Array, Any], tuple[jax.Array, Any]]
    memory: Any
    sees_state: bool = struct.field(pytree_node=False, default=False)


@dataclasses.dataclass(frozen=True)
class Tailored:
    """A policy that `evaluate` builds for the game at hand. Called directly, it is `default`.

    Attributes:
        takes_size: what `build` returns also takes `size=`, a padded map's own int32[2] height and
            width, and then plays as it would without the padding. Maps of many sizes can so share
            a compiled loop.
    """

    build: Callable[[BaseGame], Policy | Recurrent]
    default: Callable[..., jax.Array] | None = None
    takes_size: bool = False

    def __post_init__(self) -> None:
        if self.default is not None:
            name = getattr(self.default, "__name__", "policy").lstrip("_")
            vars(self).update(__name__=name, __doc__=self.default.__doc__)

    def __call__(self, key: jax.Array, observation: jax.Array, **options: Any) -> jax.Array:
        if self.default is None:
            raise ValueError("this policy must know the game: use its build(env.game)")
        return self.default(key, observation, **options)


@dataclasses.dataclass(frozen=True)
class PythonPolicy:
    """A planner in plain Python, which JAX never traces. Its episodes are played one by one.

    Attributes:
        planner: (NumPy observation) -> action, or a class of such, for one instance an episode.
            For a team it gets all the observations, and returns an action for each rover.
    """

    planner: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.planner):
            raise ValueError(
                "a planner is a function of the observation, or a class, "
                f"not {checks.brief(self.planner)}"
            )

    def begin(self) -> Callable[[np.ndarray], Any]:
        """The planner for one episode."""
        return self.planner() if isinstance(self.planner, type) else self.planner


_Numeric = jax.Array | np.ndarray | np.generic | int | float


def as_recurrent(policy: Policy | Recurrent | Tailored, game: BaseGame) -> Recurrent:
    """Any policy in one form, as a pytree."""
    policy = policy.build(game) if isinstance(policy, Tailored) else policy
    if isinstance(policy, PythonPolicy):
        raise ValueError(
            "a PythonPolicy cannot be compiled; use evaluate, or step the env yourself"
        )
    if isinstance(policy, Recurrent):
        return Recurrent(as_pytree(policy.step), policy.memory, policy.sees_state)
    return Recurrent(jax.tree_util.Partial(_without_memory, as_pytree(policy)), ())


def told_size(policy: object, game: BaseGame) -> Recurrent | None:
    """If it can be told, the policy with a map's size for its memory."""
    built = policy.build(game) if isinstance(policy, Tailored) and policy.takes_size else None
    if built is None or isinstance(built, Recurrent):
        return None
    return Recurrent(jax.tree_util.Partial(_with_size, as_pytree(built)), None)


def _with_size(policy: Callable, key: jax.Array, observation: jax.Array, size: jax.Array) -> tuple:
    return policy(key, observation, size=size), size


def _without_memory(policy: Policy, key: jax.Array, observation: jax.Array, memory: Any) -> tuple:
    return policy(key, observation), memory


def as_pytree(function: Callable) -> Callable:
    """A pytree of arrays keeps its weights as arguments, so new ones reuse the compiled loop."""
    if not callable(function):
        raise ValueError(
            f"a policy is a function of (key, observation), not {checks.brief(function)}"
        )
    if isinstance(function, type):
        raise ValueError(f"{function.__name__} is a class; wrap it in mars_jax.PythonPolicy")
    leaves = jax.tree.leaves(function)
    if all(isinstance(leaf, _Numeric) for leaf in leaves):
        return function
    hashable = function if isinstance(function, Hashable) else functools.partial(function)
    return jax.tree_util.Partial(hashable)


def act(policy: Recurrent, key: jax.Array, seen: Any, memory: Any, game: BaseGame) -> tuple:
    """-> a checked action, and the next memory."""
    try:
        action, memory = policy.step(key, seen, memory)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        hint = "This policy cannot be traced. If it is plain Python or NumPy, wrap it in "
        error.args = (f"{hint}mars_jax.PythonPolicy.\n{error}",)
        raise
    return checked_action(action, game), memory


def checked_action(action: object, game: BaseGame) -> jax.Array:
    if not isinstance(action, _Numeric):
        raise ValueError(
            f"the policy must return one action, not a {type(action).__name__}; "
            "wrap a policy with memory in mars_jax.Recurrent"
        )
    if game.action_shape and jnp.shape(action) != game.action_shape:
        raise ValueError(
            f"the policy must return actions of shape {game.action_shape}, "
            f"not {jnp.shape(action)}; agents.each(policy) makes a team of a single rover's policy"
        )
    return jnp.asarray(action)
