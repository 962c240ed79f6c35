"""What a waypoint game asks the rover to see, and when it stops asking."""

import dataclasses

import jax
import jax.numpy as jnp

from mars_jax.kernels import grid_search
from mars_jax.mapping import routes
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.layouts import Layout


@dataclasses.dataclass(frozen=True)
class Goal:
    """By ARiADNE's rule every free cell counts, and `spare_cells` fewer than the goal will do."""

    spare_cells: int = 0

    def counted(self, layout: Layout, free: jax.Array, start: jax.Array) -> jax.Array:
        """The cells that coverage counts, from the packed free cells and the packed start."""
        return free

    def has_nothing_left(self, graph: Graph) -> jax.Array:
        """Whether the episode ends for want of anything to see."""
        return jnp.bool_(False)


@dataclasses.dataclass(frozen=True)
class ReachableFloor(Goal):
    """The cells count that the rover's centre can reach from the nearest place with room for it."""

    def counted(self, layout: Layout, free: jax.Array, start: jax.Array) -> jax.Array:
        passable = layout.passable(free)
        way_out = grid_search.spread_until(start, free, passable, layout.leeway)
        return grid_search.flood(way_out.reached, passable)

    def has_nothing_left(self, graph: Graph) -> jax.Array:
        return ~routes.reaches_any(graph, graph.utility > 0)
