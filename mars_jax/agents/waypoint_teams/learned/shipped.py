"""For teams and cameras, `scout` is the default network, with weights for drones and buildings."""

from pathlib import Path

import jax

from mars_jax.agents.networks import checkpoints
from mars_jax.agents.waypoints.fallback import with_fallback
from mars_jax.core.policy import without_memory
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.lattices import StartLattice

_WEIGHTS = Path(__file__).parents[2] / "weights"

_FOR_DRONES = checkpoints.load(_WEIGHTS / "scout-drones.npz")
_FOR_BUILDINGS = checkpoints.load(_WEIGHTS / "scout-teams.npz")


def unaided(key: jax.Array, graphs: TeamGraph) -> jax.Array:
    """Only the drones have so many slots."""
    are_drones = graphs.neighbours.shape[-1] == StartLattice.slots
    return (_FOR_DRONES if are_drones else _FOR_BUILDINGS)(key, graphs)


SCOUT = with_fallback(without_memory(unaided))
