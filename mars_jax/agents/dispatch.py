"""The agents that ship. Each hands a game on to the code that `table.PLANNERS` names for it."""

import dataclasses
import functools
import pkgutil
from typing import Any

import jax

from mars_jax.agents.table import FAMILIES, PLANNERS
from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Agent, IgnoresPadding, as_policy, bind_without_game
from mars_jax.mapping.graph import Graph, TeamGraph, as_graph


@dataclasses.dataclass(frozen=True, repr=False)
class Shipped(Agent):
    """An agent of the table. It is pickled as its `name`, which later releases can look up."""

    name: str = ""

    def __reduce__(self) -> tuple:
        return shipped, (self.name,)

    def __repr__(self) -> str:
        return f"agents.{self.name}"


@functools.cache
def shipped(name: str) -> Shipped:
    return Shipped(
        build=functools.partial(_build, name),
        default=functools.partial(_call, name),
        without_game=functools.partial(_without_game, name),
        drives_team="team" in PLANNERS[name],
        name=name,
    )


@functools.cache
def _code(name: str, family: str) -> Any:
    """Find a planner's code for a family: an `Agent` if it must know the game, or else a policy."""
    families = PLANNERS[name]
    if family not in families:
        message = f"{name} plays {' or '.join(FAMILIES[each] for each in families)}"
        if family == "team" and "grid" in families:
            raise ValueError(f"{message}; agents.each(agent) makes a team of it")
        raise ValueError(f"{message}, so it cannot play this game")
    found = pkgutil.resolve_name(f"mars_jax.agents.{families[family]}")
    return found if isinstance(found, Agent) else as_policy(found)


def _build(name: str, game: BaseGame) -> Any:
    code = _code(name, game.family)
    if isinstance(code, Agent):
        return code.build(game)
    return code if game.padding_is_a_rule else IgnoresPadding(code.step, code.memory)


def _without_game(name: str, family: str) -> Any:
    return bind_without_game(_code(name, family), family)


def _call(name: str, key: jax.Array, observation: Any, **options: Any) -> Any:
    """Act on an observation alone. There is no past, so a planner with memory plans afresh."""
    observation = as_graph(observation)
    code = _code(name, _family_of(observation, name))
    if isinstance(code, Agent):
        return code(key, observation, **options)
    action, _ = code.step(key, observation, code.memory, **options)
    return action


def _family_of(observation: Any, name: str) -> str:
    """A graph is of the waypoint games, and anything else of the planner's other family."""
    if isinstance(observation, TeamGraph):
        return "waypoint teams"
    if isinstance(observation, Graph):
        return "waypoints"
    return next((family for family in PLANNERS[name] if "waypoint" not in family), "grid")
