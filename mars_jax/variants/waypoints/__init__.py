"""Exploring a building by waypoints: a move drives straight to a nearby node of a graph."""

from mars_jax.mapping.graph import Graph, TeamGraph, as_graph
from mars_jax.variants.waypoints import drawing
from mars_jax.variants.waypoints.config import CONFIGS
from mars_jax.variants.waypoints.game import WaypointGame
from mars_jax.variants.waypoints.state import WaypointState, WaypointTeamState

__all__ = [
    "CONFIGS",
    "Graph",
    "TeamGraph",
    "WaypointGame",
    "WaypointState",
    "WaypointTeamState",
    "as_graph",
    "drawing",
]
