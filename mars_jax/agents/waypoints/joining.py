"""One name for an agent, whether it plays on a grid or on a graph."""

import functools
from typing import Any

import jax

from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Agent, Policy, bind
from mars_jax.variants.waypoints import Graph, WaypointGame


def also_on_graphs(on_grids: Agent, on_graphs: Any) -> Agent:
    """`on_graphs` is a `Policy`, or an `Agent` that is built only when it is needed."""
    return Agent(
        build=functools.partial(_build, on_grids, on_graphs),
        default=functools.partial(_call, on_grids, on_graphs),
    )


def only_on_graphs(on_graphs: Policy) -> Agent:
    return also_on_graphs(Agent(_refuse, _refuse), on_graphs)


def _build(on_grids: Agent, on_graphs: Any, game: BaseGame) -> Any:
    return bind(on_graphs if isinstance(game, WaypointGame) else on_grids, game)


def _call(on_grids: Agent, on_graphs: Any, key: jax.Array, observation: Any, **options: Any) -> Any:
    """A direct call has no past, so a planner with memory plans afresh."""
    if not isinstance(observation, Graph):
        return on_grids(key, observation, **options)
    if isinstance(on_graphs, Agent):
        return on_graphs(key, observation, **options)
    action, _ = on_graphs.step(key, observation, on_graphs.memory, **options)
    return action


def _refuse(*_: Any) -> Any:
    raise ValueError("this agent plays the waypoint games, such as MarsWaypoints-v0")
