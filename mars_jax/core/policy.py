"""Policies come in several forms from users, and `bind` turns each into one of two types.

A `Policy` is compiled with the game, and a `PythonPolicy` is asked for each action on the host.
"""

import abc
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jax.tree_util import Partial

from mars_jax.core.contract import BaseGame
from mars_jax.host import checks, tracing


class Reads(enum.Enum):
    """What a policy is given at each step."""

    OBSERVATION = enum.auto()
    HISTORY = enum.auto()
    """The observation of `wrappers.ActionAndReward`."""
    STATE = enum.auto()
    """The game's state, as for an oracle."""


class Adaptive(abc.ABC):
    """A policy's step that can be told the game, and then need not guess its encoding."""

    @abc.abstractmethod
    def fitted(self, game: BaseGame) -> Callable: ...


@struct.dataclass
class Policy:
    """A policy with memory.

    Attributes:
        step: (key, observation, memory) -> (action, memory), for one episode.
        memory: the pytree that each episode starts with.
        reads: what `step` gets as its observation.
        drives_team: it gives an action for every rover of a team.
    """

    step: Callable[..., tuple[Any, Any]]
    memory: Any
    reads: Reads = struct.field(pytree_node=False, default=Reads.OBSERVATION)
    drives_team: bool = struct.field(pytree_node=False, default=False)

    def __call__(self, key: jax.Array, observation: Any, **options: Any) -> jax.Array:
        """The action, if it has no memory."""
        if jax.tree.leaves(self.memory):
            raise ValueError("this policy has a memory; call its step(key, observation, memory)")
        action, _ = self.step(key, observation, self.memory, **options)
        return action


@struct.dataclass
class IgnoresPadding(Policy):
    """A policy that plays a padded level as it does at its own size, so that sizes share a loop.

    Attributes:
        size_limits: sides past which it plays otherwise, so that no map is padded past one.
    """

    size_limits: tuple[float, ...] = struct.field(pytree_node=False, default=())


@struct.dataclass
class SizedPolicy(IgnoresPadding):
    """A policy that must be told its map's int32[2] height and width, which are its memory."""


Recurrent = Policy
"""The public name of `Policy`, since users write one only for a policy with memory."""


@dataclasses.dataclass(frozen=True)
class Agent:
    """A policy that adapts to the game that it plays.

    Attributes:
        build: game -> the policy for it. It raises `ValueError` for a game that it cannot play.
        default: (key, observation) -> action, for a direct call, in which the game is not known.
        drives_team: it gives an action for every rover of a team.
        without_game: family -> the policy for its observations, where there is no game at all.
    """

    build: Callable[[Any], Any]
    default: Callable[..., jax.Array] | None = None
    drives_team: bool = False
    without_game: Callable[[str], Any] | None = None

    def __call__(self, key: jax.Array, observation: Any, **options: Any) -> jax.Array:
        if self.default is None:
            raise ValueError("this policy must know the game: use its build(env.game)")
        return self.default(key, observation, **options)


@dataclasses.dataclass(frozen=True)
class PythonPolicy:
    """A planner in plain Python, which JAX never traces. Its episodes are played one by one.

    Attributes:
        planner: (NumPy observation) -> action. It may also be a class, or a function of no
            arguments, that makes a new planner for each episode. For a team, a planner gets all
            the observations and returns an action for each rover.
    """

    planner: Callable[..., Any]

    reads: ClassVar[Reads] = Reads.OBSERVATION

    def __post_init__(self) -> None:
        if not callable(self.planner):
            raise ValueError(
                "a planner is a function of the observation, or a class, "
                f"not {checks.brief(self.planner)}"
            )

    def begin(self) -> Callable[[Any], Any]:
        """The planner for one episode."""
        return self.planner() if makes_planners(self.planner) else self.planner


class HasFallback:
    """A policy's memory, or a planner in Python, that counts the moves which a fallback made."""

    fallback_moves: Any


def fallback_moves_of(memory: Any) -> Any:
    """The count in a memory or a planner, over all rovers, or None if it has no fallback."""
    parts = jax.tree.leaves(memory, is_leaf=lambda part: isinstance(part, HasFallback))
    counts = [part.fallback_moves for part in parts if isinstance(part, HasFallback)]
    counts = [count.sum() if jnp.ndim(count) else count for count in counts if count is not None]
    return sum(counts) if counts else None


def makes_planners(function: Callable) -> bool:
    """Whether it is a class, or a function that needs no observation."""
    if inspect.isclass(function.func if isinstance(function, functools.partial) else function):
        return True
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A function in C need not have a signature.
        return False
    return all(p.default is not p.empty or p.kind == p.VAR_KEYWORD for p in parameters)


def bind(agent: Any, game: BaseGame) -> Policy | PythonPolicy:
    """An `Agent`, a `Recurrent`, a `PythonPolicy` or a function of (key, observation)."""
    if isinstance(agent, Agent):
        return agent.build(game)
    if isinstance(agent, Policy) and isinstance(agent.step, Adaptive):
        return dataclasses.replace(agent, step=agent.step.fitted(game))
    return as_policy(agent)


def bind_without_game(agent: Any, family: str) -> Policy | PythonPolicy:
    """Make an agent's policy for the observations of a family of games, as on a robot."""
    if isinstance(agent, Agent) and agent.without_game is not None:
        return agent.without_game(family)
    return as_policy(agent)


def as_policy(agent: Any) -> Policy | PythonPolicy:
    """Convert any form of policy that needs no game."""
    if isinstance(agent, Policy | PythonPolicy):
        return agent
    if isinstance(agent, type):
        raise ValueError(f"{agent.__name__} is a class; wrap it in mars_jax.PythonPolicy")
    if not callable(agent):
        raise ValueError(f"a policy is a function of (key, observation), not {checks.brief(agent)}")
    return without_memory(agent)


def without_memory(function: Callable) -> Policy:
    """The policy of a function of (key, observation)."""
    return Policy(Partial(_without_memory, function), ())


def _without_memory(function: Callable, key: jax.Array, observation: Any, memory: Any) -> tuple:
    return function(key, observation), memory


def snapshot(
    policy: Policy | PythonPolicy, game: BaseGame, key: Any, state: Any, observation: Any
) -> Policy:
    """The policy as it is now, traced for inputs like these, to pass to a compiled loop."""
    if isinstance(policy, PythonPolicy):
        raise ValueError(
            "a PythonPolicy cannot be compiled; use evaluate, or step the env yourself"
        )
    seen = state if policy.reads is Reads.STATE else observation
    try:
        checked = Partial(functools.partial(_checked_step, game), policy.step)
        step = tracing.snapshot(checked, key, seen, policy.memory)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        hint = "This policy cannot be traced. If it is plain Python or NumPy, wrap it in "
        error.args = (f"{hint}mars_jax.PythonPolicy.\n{error}",)
        raise
    return dataclasses.replace(policy, step=step)


def _checked_step(game: BaseGame, step: Callable, *inputs: Any) -> tuple[jax.Array, Any]:
    action, memory = step(*inputs)
    if not isinstance(action, tracing.Numeric):
        raise ValueError(
            f"the policy must return one action, not a {type(action).__name__}; "
            "wrap a policy with memory in mars_jax.Recurrent"
        )
    if game.action_shape and jnp.shape(action) != game.action_shape:
        raise ValueError(
            f"the policy must return actions of shape {game.action_shape}, "
            f"not {jnp.shape(action)}; agents.each(policy) makes a team of a single rover's policy"
        )
    return jnp.asarray(action), memory
