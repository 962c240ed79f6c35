"""In the waypoint games, `scout` has a network for dungeons and a planner for buildings."""

import functools
from pathlib import Path

import jax
from jax import lax

from mars_jax.agents.networks import checkpoints
from mars_jax.agents.waypoints.fallback import with_fallback
from mars_jax.agents.waypoints.viewpoints import planner
from mars_jax.core.policy import Agent, IgnoresPadding, Policy
from mars_jax.kernels import batching
from mars_jax.mapping.graph import Graph
from mars_jax.variants.waypoints import WaypointGame

_WEIGHTS = Path(__file__).parents[1] / "weights"

IN_DUNGEONS = with_fallback(checkpoints.load(_WEIGHTS / "scout-waypoints.npz"))
IN_BUILDINGS = with_fallback(planner.policy(planner.load(_WEIGHTS / "scout-buildings.json")))


def _in_game(game: WaypointGame) -> Policy:
    if game.layout.tells_size:
        return IN_DUNGEONS
    return IgnoresPadding(IN_BUILDINGS.step, IN_BUILDINGS.memory)


def _on_a_robot(family: str) -> Policy:
    return IN_BUILDINGS


@jax.jit
def _on_a_graph(key: jax.Array, graph: Graph) -> jax.Array:
    """Only a dungeon's graph has a `size`."""

    def first_action(policy: Policy) -> jax.Array:
        action, _ = policy.step(key, graph, policy.memory)
        return action

    either = (functools.partial(first_action, policy) for policy in (IN_DUNGEONS, IN_BUILDINGS))
    return lax.cond(batching.anywhere(graph.size.all()), *either)


SCOUT = Agent(_in_game, default=_on_a_graph, without_game=_on_a_robot)
