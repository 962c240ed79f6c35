"""The default network of the waypoint games, and the encoder that feeds it."""

import dataclasses
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mars_jax.agents.dispatch import shipped
from mars_jax.agents.networks.actor_critic import FORBIDDEN, ActorCritic, Advised, Features
from mars_jax.agents.networks.encoders import Encoder, Request
from mars_jax.agents.waypoints.features import CLOSE_GROUPS, advice_for, advice_in, features_of
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Agent, Policy, PythonPolicy, bind
from mars_jax.mapping.graph import Graph
from mars_jax.variants.waypoints import WaypointGame

_WEIGHTINGS = 8
_GROUP_WIDTH = 32
_PAIR_WIDTH = 16
_TRUST_IN_ADVICE = 0.8


class MoveScorer(Advised):
    """Scores each move on offer.

    It weighs the groups of frontiers in several ways, and reads each move's progress under each.
    """

    @nn.compact
    def __call__(self, features: Features) -> tuple[jax.Array, jax.Array]:
        seen: Any = features.vector
        is_group = seen.is_group[..., None] > 0
        groups = nn.relu(nn.Dense(_GROUP_WIDTH)(seen.groups))
        groups = nn.relu(nn.Dense(_GROUP_WIDTH)(groups) + _of_all(groups, is_group, _GROUP_WIDTH))
        weightings = nn.softmax(jnp.where(is_group, nn.Dense(_WEIGHTINGS)(groups), FORBIDDEN), -2)
        progress = seen.progress @ weightings
        of_group = nn.Dense(_PAIR_WIDTH)(groups[..., None, :CLOSE_GROUPS, :])
        pairs = nn.relu(nn.Dense(_PAIR_WIDTH, use_bias=False)(seen.pairs) + of_group)
        # Only what a move changes counts, so that groups far away add nothing.
        effects = sum(jnp.unstack(pairs - nn.relu(of_group), axis=-2)) / 2  # Quicker than `.sum`.
        moves = [seen.moves, progress, effects]

        offered = features.safe[..., None]
        x = nn.relu(nn.Dense(self.hidden[0])(jnp.concatenate(moves, -1)))
        for width in self.hidden[1:]:
            x = nn.relu(nn.Dense(width)(x) + _of_all(x, offered, width))
        zeros = nn.initializers.zeros
        logits = nn.Dense(1, kernel_init=zeros)(jnp.concatenate([x, 4 * progress], -1))[..., 0]
        logits += seen.advice

        whole = [(groups * is_group).sum(-2) / 4, (x * offered).max(-2)]
        value = nn.relu(nn.Dense(self.hidden[-1])(jnp.concatenate(whole, -1)))
        value = nn.Dense(1, kernel_init=zeros)(value)[..., 0]
        return jnp.where(features.safe, logits, FORBIDDEN) if self.mask else logits, value

    @staticmethod
    def teacher(key: jax.Array, features: Features) -> jax.Array:
        """Be `_loose_utility`, without searching again for what the network is told."""
        seen: Any = features.vector
        return _as_advised(key, advice_in(seen), seen.is_offered)


def _of_all(items: jax.Array, present: jax.Array, width: int) -> jax.Array:
    """Tell each of [..., n, features] items of the others, as [..., 1, width]."""
    return nn.Dense(width, use_bias=False)((items * present).max(-2, keepdims=True))


def _loose_utility(key: jax.Array, graph: Graph) -> jax.Array:
    """A move at random, the likelier the nearer it comes to `utility`'s goal.

    A network that imitated `utility` itself would grow too sure of its moves to find better ones.
    """
    return _as_advised(key, advice_for(graph), graph.moves >= 0)


def _as_advised(key: jax.Array, advice: jax.Array, is_offered: jax.Array) -> jax.Array:
    return jax.random.categorical(key, jnp.where(is_offered, _TRUST_IN_ADVICE * advice, FORBIDDEN))


def _teacher_in(game: BaseGame) -> Policy | PythonPolicy:
    return bind(_loose_utility if game.family == "waypoints" else shipped("coordinated"), game)


@dataclasses.dataclass(frozen=True)
class GraphEncoder(Encoder):
    """The encoder for the waypoint games.

    Under the view "raw", a user's network gets the `Graph` itself.

    A trained policy takes its best move.

    Attributes:
        residual: the weight of `utility`'s advice in the default network's logits.
    """

    mask: bool = True
    residual: float = 0.0

    name: ClassVar[str] = "graph"

    @classmethod
    def of(cls, game: Any, request: Request) -> Encoder:
        if not isinstance(request.observation, Graph) or request.view == "flat":
            return Encoder.of(game, request)
        agents = sum(game.action_shape)
        return cls(request.view, game.num_actions, agents, request.mask, request.residual)

    @classmethod
    def teacher(cls, learn_from: str) -> Any:
        """Give a teacher for `path_reward`, which teaches only short moves until one wins."""
        return Agent(_teacher_in) if learn_from == "path_reward" else None

    def network(self, hidden: tuple[int, ...], mask: bool) -> ActorCritic:
        return MoveScorer(hidden, mask, self.view)

    def fitted(self, game: BaseGame | None) -> Encoder:
        if isinstance(game, WaypointGame) and game.num_actions != self.actions:
            raise ValueError(
                f"this policy was trained with {self.actions} actions, but this game has "
                f"{game.num_actions}; is field_of_view right?"
            )
        return self

    def of_one(self, observation: Any, identity: jax.Array | None, size: Any = None) -> Features:
        if not isinstance(observation, Graph):
            raise ValueError("this policy was trained on a waypoint game, and reads its graph")
        seen: Any = observation
        if self.view != "raw":
            inputs = features_of(observation)
            seen = inputs._replace(advice=self.residual * inputs.advice)
        is_offered = (observation.moves >= 0).repeat(self.actions // len(observation.moves))
        return Features(seen, is_offered | (not self.mask))

    def choose(self, key: jax.Array, logits: jax.Array, observation: Any) -> jax.Array:
        return logits.argmax(-1).astype(jnp.int32)
