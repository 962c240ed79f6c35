"""`scout` in the waypoint games: one set of weights for every map and scale."""

import functools
from pathlib import Path

import jax

from mars_jax.agents.networks import checkpoints
from mars_jax.agents.waypoints.fallback import with_fallback
from mars_jax.core.policy import Agent, Policy
from mars_jax.mapping.graph import Graph

WEIGHTS = Path(__file__).parents[1] / "weights" / "scout-waypoints.npz"


@functools.cache
def _policy() -> Policy:
    return with_fallback(checkpoints.load(WEIGHTS))


def _build(game: object) -> Policy:
    return _policy()


def _first_move(key: jax.Array, graph: Graph) -> jax.Array:
    action, _ = _policy().step(key, graph, _policy().memory)
    return action


scout = Agent(_build, _first_move)
