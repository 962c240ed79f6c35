"""One name for an agent, whether it plays on a grid or on a graph."""

import functools
from typing import Any

import jax

from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Agent, IgnoresPadding, Policy, bind
from mars_jax.mapping.graph import Graph, as_graph
from mars_jax.variants.waypoints import WaypointGame


def also_on_graphs(on_grids: Agent, on_graphs: Any) -> Agent:
    """`on_graphs` is a `Policy`, or an `Agent` that is built only when it is needed."""
    return Agent(
        build=functools.partial(_build, on_grids, on_graphs),
        default=functools.partial(_call, on_grids, on_graphs),
    )


def only_on_graphs(on_graphs: Policy) -> Agent:
    return also_on_graphs(Agent(_refuse, _refuse), on_graphs)


def _build(on_grids: Agent, on_graphs: Any, game: BaseGame) -> Any:
    if not isinstance(game, WaypointGame):
        return bind(on_grids, game)
    policy: Any = bind(on_graphs, game)
    return policy if game.padding_is_a_rule else IgnoresPadding(policy.step, policy.memory)


def _call(on_grids: Agent, on_graphs: Any, key: jax.Array, observation: Any, **options: Any) -> Any:
    """A direct call has no past, so a planner with memory plans afresh."""
    observation = as_graph(observation)
    if not isinstance(observation, Graph):
        return on_grids(key, observation, **options)
    if isinstance(on_graphs, Agent):
        return on_graphs(key, observation, **options)
    action, _ = on_graphs.step(key, observation, on_graphs.memory, **options)
    return action


def _refuse(*_: Any) -> Any:
    raise ValueError("this agent plays the waypoint games, such as MarsWaypoints-v0")
