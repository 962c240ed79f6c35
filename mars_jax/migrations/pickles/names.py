"""The names that old pickles refer to: where each has moved, and stand-ins for the deleted."""

import collections
import pkgutil
from collections.abc import Callable
from typing import Any

_TWO_AGENTS = "migrations.pickles.names:two_agents"

MOVED_MODULES = {
    "adapters._gym_base": "adapters.gym_base",
    "adapters._gym_vector": "adapters.gym_vector",
    "adapters._rover": "text.rover",
    "adapters._wording": "text.wording",
    "adapters.text_episode": "text.episode",
    "agents._encoder": "agents.networks.encoders",
    "agents._plan": "agents.learner.recipe",
    "agents._reader": "agents.networks.reader",
    "agents._settings": "agents.settings",
    "agents.driving": "agents.navigation.driving",
    "agents.encoder": "agents.networks.encoders",
    "agents.fitting": "agents.navigation.fitting",
    "agents.known_map": "migrations.pickles.names",
    "agents.learner.plan": "agents.learner.recipe",
    "agents.modules": "agents.networks.modules",
    "agents.navigation.known_map": "migrations.pickles.names",
    "agents.network": "agents.networks.actor_critic",
    "agents.reader": "agents.networks.reader",
    "agents.waypoints.joining": "migrations.pickles.names",
    "agents.waypoints.takeover": "agents.waypoints.fallback",
    "config": "variants.hosted",
    "core.lidar": "core.sensor",
    "evaluation._collection": "migrations.pickles.names",
    "evaluation._tables": "evaluation.intervals",
    "evaluation.collection": "evaluation.playing.collection",
    "lidar": "core.sensor",
    "observations": "core.observations",
    "results": "evaluation.results",
    "robots.past": "migrations.pickles.names",
    "robots.sheet": "migrations.pickles.names",
    "rollout": "core.policy",
    "rules": "core.rules",
    "scenarios": "migrations.pickles.names",
    "scoring": "core.scoring",
    "state": "core.state",
    "tasks.maps": "maps",
    "terrain": "core.terrain",
    "variants.waypoints.graph": "mapping.graph",
    "variants.waypoints.layouts": "mapping.layouts",
}
MOVED_NAMES = {
    "adapters.gym": {"_Shared": "adapters.gym_base:Base"},
    "agents.learner": {"Episodes": "agents.learner.ppo:Carry", "Settings": "agents:Settings"},
    "agents.learner.recipe": {"Plan": "agents.learner.recipe:Recipe"},
    "agents.navigation.fitting": {"_on_cells": "migrations.pickles.names:on_image"},
    "agents.networks.actor_critic": {"NetworkPolicy": "core.policy:Policy"},
    "agents.networks.reader": {"_ModulePolicy": "core.policy:Policy"},
    "agents.waypoints.features": {"Outlook": "agents.waypoints.features:GraphFeatures"},
    "agents.waypoints.shipped": dict.fromkeys(["_build", "_first_move"], _TWO_AGENTS),
    "core.rules": {"_reachable": "core.rules:reachable"},
    "core.scoring": dict.fromkeys(["_crash_first", "hosted_referee"], "core.scoring:crash_first"),
    "core.sensor": {"_PlainSensor": "migrations.pickles.names:PlainSensor"},
    "core.state": {"EnvParams": "core.params:EnvParams"},
    "core.terrain": {"_PlainTerrain": "core.terrain:FunctionTerrain"},
    "evaluation.comparison": {"Aggregate": "evaluation.results:Results"},
    "mapping.graph": {"Survey": "mapping.joining:GraphCache"},
    "mapping.layouts": {"Known": "migrations.pickles.names:Sheet"},
    "maps": {"Map": "core.level:Level"},
    "migrations.pickles.names": dict.fromkeys(["_build", "_call", "_refuse"], _TWO_AGENTS),
    "migrations": {name: f"migrations.pickles.names:{name}" for name in ("Steps", "on_image")},
    "robots.explorer": {"_Driver": "migrations.pickles.names:Sheet"},
    "variants.families": {"_Entered": "variants.families:Entered"},
    "variants.forager.game": {"ForagerGame": "variants.forager.game:Foraging"},
    "variants.forager.sight": {"everything": "variants.forager.sight:EVERYTHING"},
    "variants.waypoints.game": dict.fromkeys(
        ["BuildingGame", "DungeonGame"], "variants.waypoints.game:WaypointGame"
    ),
}


def find(name: str) -> Any:
    return pkgutil.resolve_name(f"mars_jax.{name}")


class Scenario:
    """The first release's level with a name and rules. It opens as a `Level` with those two."""

    def __new__(cls) -> Any:
        return object.__new__(find("core.level:Level"))


class Steps(collections.namedtuple("Steps", "obs action reward terminated truncated")):
    """What `collect` returned, in which `next_obs` was an attribute and no field."""

    next_obs: Any = None


class KnownMap:
    """The grid's known map, when it was a tuple."""

    def __new__(cls, *layers: Any) -> Any:
        return find("mapping.known_map:KnownMap")(*layers)


class Past:
    """An explorer's state, with the fields of version 1 of its file."""


class Sheet:
    """Stands for the parts of an explorer that were made from its last map, and are made anew."""

    def __new__(cls, *_: Any) -> Any:
        return object.__new__(cls)


class PlainSensor:
    """A wrapper that games once put round a sensor that was a function."""

    function: Callable


def two_agents(*_: Any) -> None:
    """Stands for the functions that joined a grid's agent and a graph's, while those unpickle."""


def on_image(scale: int, step: Callable, key: Any, image: Any, memory: Any) -> Any:
    """The step of a shipped agent that was built for images."""
    return step(key, find("agents.navigation.bare:read_bare")(image, scale), memory)
