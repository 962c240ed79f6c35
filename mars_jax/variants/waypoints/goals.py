"""What a waypoint game asks the rover to see."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mars_jax.core import scoring
from mars_jax.kernels import grid_search
from mars_jax.mapping.layouts import Layout


@dataclasses.dataclass(frozen=True)
class Goal:
    """Every free cell counts.

    Attributes:
        spare_cells: by ARiADNE's rule, so many fewer than the goal will do.
        strictly: by MARVEL's, a share must be passed, and not only reached.
    """

    spare_cells: int = 0
    strictly: bool = False

    def cells_for(self, share: ArrayLike, cells: jax.Array) -> jax.Array:
        """How many of the cells that count make up a share of them. All of them always do."""
        needed = scoring.cells_for_goal(share, cells, self.strictly)
        return jnp.where(jnp.asarray(share) <= 1, jnp.minimum(needed, cells), needed)

    def counted(self, layout: Layout, free: jax.Array, start: jax.Array) -> jax.Array:
        """The cells that coverage counts, from the packed free cells and the packed start."""
        return free


@dataclasses.dataclass(frozen=True)
class ReachableFloor(Goal):
    """The cells count that the rover's centre can reach from the nearest place with room for it."""

    def counted(self, layout: Layout, free: jax.Array, start: jax.Array) -> jax.Array:
        passable = layout.passable(free)
        way_out = grid_search.spread_until(start, free, passable, layout.leeway)
        return grid_search.flood(way_out.reached, passable)
