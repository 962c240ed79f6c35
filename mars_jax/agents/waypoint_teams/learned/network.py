"""The default network for teams and cameras. Every array may have further leading axes."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.networks.actor_critic import FORBIDDEN, Advised, Features
from mars_jax.agents.waypoint_teams.learned.features import UNIT_VECTORS, Inputs

_MESSAGE_WIDTH = 8
# Each weighting of the goals starts as so sharp a copy of the choice among them.
_SHARPNESS = np.array([1, 0.3, 0], np.float32)
_NO_GOAL = -1e4


class _Tastes(NamedTuple):
    """How much each cue counts towards a heading's logit, for each of S moves.

    Attributes:
        sweeps: float32[S, 6].
        pointers: float32[S, 3].
        aim: float32[S, 1], for the way to face at the goal.
        turn: float32[S, 1], for the size of the turn.
    """

    sweeps: Any
    pointers: Any
    aim: Any
    turn: Any


# The advisor is a planner with the network's own form, and fixed numbers in place of its layers.
_ADVISED_SCORE = 3.0
_ADVISED_STRICTNESS = 6.0
_ADVISED_TASTES = _Tastes(
    sweeps=np.array([4, 4, 4, 3, 3, 3], np.float32),
    pointers=np.zeros(3, np.float32),
    aim=np.array([3], np.float32),
    turn=np.zeros(1, np.float32),
)


class TeamScorer(Advised):
    """Scores one rover's goals, then its moves by the goals that they serve, then their headings.

    Attributes:
        residual: how much of the advisor's numbers is added to those that the layers give.
    """

    residual: float = 0.0

    @nn.compact
    def __call__(self, features: Features) -> tuple[jax.Array, jax.Array]:
        seen: Any = features.vector
        width = self.hidden[-1]

        goals = nn.relu(nn.Dense(self.hidden[0])(seen.goals)) * seen.is_goal[..., None]
        for next_width in self.hidden[1:]:
            goals = _told_of_each_other(goals, seen, next_width)
        of_goals = _head(2 + len(_SHARPNESS), goals, seen.goals)
        score = of_goals[..., 0]
        strictness = of_goals[..., 1]
        leanings = of_goals[..., 2:]
        chosen = _chosen(seen, 2 * score + self.residual * _ADVISED_SCORE * seen.advice)
        serves = _serves(seen, chosen, _ADVISED_STRICTNESS * (strictness + self.residual))
        wanted = (jnp.exp(chosen)[..., None] * goals).sum(-2)

        detours = _mean_detours(seen, chosen[..., None] * _SHARPNESS + 2 * leanings)
        told = jnp.concatenate([seen.moves, detours, nn.sigmoid(serves / 2)[..., None]], -1)
        moves = nn.relu(nn.Dense(width)(told) + nn.Dense(width)(wanted)[..., None, :])
        of_moves = _head(1 + sum(map(len, _ADVISED_TASTES)), moves, told)
        bonus = of_moves[..., 0]
        shifts = of_moves[..., 1:]
        tastes = _tastes(3 * shifts + self.residual * np.concatenate(_ADVISED_TASTES))

        whole = [goals.sum(-2) / 8, goals.max(-2), wanted, seen.moves.max(-2)]
        value = _head(1, nn.relu(nn.Dense(2 * width)(jnp.concatenate(whole, -1))))[..., 0]
        return _logits(features, chosen, serves + 2 * bonus, tastes), value

    @staticmethod
    def teacher(key: jax.Array, features: Features) -> jax.Array:
        seen: Any = features.vector
        chosen = _chosen(seen, _ADVISED_SCORE * seen.advice)
        serves = _serves(seen, chosen, jnp.full_like(chosen, _ADVISED_STRICTNESS))
        return jax.random.categorical(key, _logits(features, chosen, serves, _ADVISED_TASTES))


def _head(width: int, *inputs: jax.Array) -> jax.Array:
    """A last layer, which gives zeros until it is trained."""
    return nn.Dense(width, kernel_init=nn.initializers.zeros)(jnp.concatenate(inputs, -1))


def _told_of_each_other(goals: jax.Array, seen: Inputs, width: int) -> jax.Array:
    """A layer in which each of [G, features] goals hears from those near it, at two scales."""
    messages = jnp.split(nn.Dense(2 * _MESSAGE_WIDTH, use_bias=False)(goals), 2, -1)
    near, far = map(jnp.matmul, jnp.unstack(seen.nearness, axis=-3), messages)
    heard = jnp.concatenate([goals, near / 2, far / 4], -1)
    return nn.relu(nn.Dense(width)(heard)) * seen.is_goal[..., None]


def _chosen(seen: Inputs, scores: jax.Array) -> jax.Array:
    """The float32[G] logarithm of each goal's chance."""
    return nn.log_softmax(jnp.where(seen.is_goal > 0, scores, _NO_GOAL))


def _serves(seen: Inputs, chosen: jax.Array, strictness: jax.Array) -> jax.Array:
    """Score each move by the likely goals for which it is no detour, as float32[S].

    A mean of the detours would favour a move that lies between two goals, and leads to neither.
    """
    return nn.logsumexp(chosen[..., None, :] - strictness[..., None, :] * seen.detours, -1)


def _mean_detours(seen: Inputs, scores: jax.Array) -> jax.Array:
    """Weigh the goals by each column of float32[G, n] scores, and give float32[S, n] detours."""
    is_goal = seen.is_goal[..., None] > 0
    return seen.detours @ nn.softmax(jnp.where(is_goal, scores, _NO_GOAL), axis=-2)


def _tastes(columns: jax.Array) -> _Tastes:
    *starts, _ = np.cumsum([len(part) for part in _ADVISED_TASTES])
    return _Tastes(*jnp.split(columns, starts, -1))


def _logits(features: Features, chosen: jax.Array, moves: jax.Array, tastes: _Tastes) -> jax.Array:
    """Share out each of float32[S] moves' chance among its headings, if the actions have any."""
    is_allowed = features.safe.reshape(*moves.shape, -1)
    moves = jnp.where(is_allowed.any(-1), moves, FORBIDDEN)
    if is_allowed.shape[-1] == 1:
        return moves
    seen: Any = features.vector
    headings = jnp.where(is_allowed, _of_headings(seen, chosen, tastes), FORBIDDEN)
    return lax.collapse(moves[..., None] + nn.log_softmax(headings), -2)


def _of_headings(seen: Inputs, chosen: jax.Array, tastes: _Tastes) -> jax.Array:
    """The float32[S, 36] logits of the headings."""
    aim = (jnp.exp(chosen)[..., None] * seen.aims).sum(-2, keepdims=True)
    pointer = (tastes.pointers[..., None] * seen.pointers).sum(-2) + tastes.aim * aim
    logits = pointer[..., :1] * UNIT_VECTORS[0] + pointer[..., 1:] * UNIT_VECTORS[1]
    logits += tastes.turn * seen.turns[..., None, :]
    for number, sweep in enumerate(jnp.unstack(seen.sweeps, axis=-3)):
        logits += tastes.sweeps[..., number, None] * sweep
    return logits
