"""Groups of frontiers, the nodes beside each and the unexplored ground behind it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels.bitmap.block_counts import any_in_blocks
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.known_map import KnownMap

GROUPS = 15

PATCH = 4
"""Blocks to the side of a patch. The frontiers of patches that touch are one group."""

DEPTHS = 2, 5
"""How many patches behind a group its unexplored ground is measured."""

_BITS = np.uint32(1) << np.arange(GROUPS, dtype=np.uint32)


class Groups(NamedTuple):
    """The G groups that lie nearest to the rover. A place with no group has no patches.

    Attributes:
        patches: uint32[rows, columns], with the bit of the group that each patch belongs to.
        sizes: float32[G], in patches.
        at_node: bool[N, G], the nodes beside it that have a frontier in sight.
        behind: float32[depths, G, G], the patches of open unexplored ground that lie behind both
            of two groups. The diagonal has those behind each.
        middles: float32[G, 2], the (x, y) in cells of a group with the ground behind it.
    """

    patches: jax.Array
    sizes: jax.Array
    at_node: jax.Array
    behind: jax.Array
    middles: jax.Array

    def of_blocks(self, places: jax.Array) -> jax.Array:
        """The group of each of int32[n, 2] frontiers, as bool[n, G]."""
        return _bits_at(self.patches, places // PATCH)


def groups_of(graph: Graph, coarse: KnownMap, frontier_blocks: jax.Array) -> Groups:
    """Group the frontiers of a graph's blocks, which are given as `blocks.packed` has them."""
    frontiers, walls, unexplored = (
        stored(any_in_blocks(cells, PATCH, coarse.shape[1]))
        for cells in (frontier_blocks, coarse.obstacles, coarse.unexplored)
    )
    places = graph.nodes // (PATCH * graph.block)
    patches = _nearest(_labelled(frontiers), places[graph.current])

    beside = _widened(patches, jnp.bitwise_or)
    is_useful = (graph.utility > 0)[:, None]
    near = _bits_at(beside, places) & is_useful
    further = _bits_at(_widened(stored(beside), jnp.bitwise_or), places) & is_useful

    is_open = unexplored & ~walls

    def deepen(reached: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        reached |= _widened(reached, jnp.bitwise_or) * is_open
        return reached, reached * is_open

    _, by_depth = lax.scan(deepen, patches, length=max(DEPTHS))
    behind = [_flat_members(by_depth[depth - 1]) for depth in DEPTHS]
    return Groups(
        patches=patches,
        sizes=jnp.dot(
            _flat_members(patches), np.ones(patches.size, np.float32), precision="highest"
        ),
        at_node=jnp.where(near.any(0), near, further),
        behind=jnp.stack([jnp.dot(members, members.T, precision="highest") for members in behind]),
        middles=PATCH * graph.block * _middles(patches | by_depth[-1]),
    )


def _middles(patches: jax.Array) -> jax.Array:
    """The mean (x, y) of the patches that have each group's bit, as float32[G, 2]."""
    y, x = np.indices(patches.shape, np.float32).reshape(2, -1)
    columns = np.stack([x, y, np.ones_like(x)], 1)
    sums = jnp.dot(_flat_members(patches), columns, precision="highest")
    return sums[:, :2] / jnp.maximum(sums[:, 2:], 1) + 0.5


def _labelled(patches: jax.Array) -> jax.Array:
    """Label bool[rows, columns] patches with an int32 that a whole region shares, or with 0."""

    def spread(carry: tuple) -> tuple:
        before, _ = carry
        after = _widened(before, jnp.maximum) * patches
        return after, (after != before).any()

    numbers = np.arange(1, patches.size + 1, dtype=np.int32).reshape(patches.shape)
    labels, _ = lax.while_loop(lambda carry: carry[1], spread, (patches * numbers, patches.any()))
    return labels


def _nearest(labels: jax.Array, rover: jax.Array) -> jax.Array:
    """The regions nearest to the rover, each with a bit of its own (uint32[rows, columns])."""
    y, x = np.indices(labels.shape, np.int32)
    distances = jnp.float32(jnp.square(x - rover[0]) + jnp.square(y - rover[1]))
    nearest = jnp.full(labels.size + GROUPS + 1, jnp.inf, jnp.float32).at[labels].min(distances)
    closeness, chosen = lax.top_k(-nearest[1:], GROUPS)
    bits = jnp.zeros(len(nearest), jnp.uint32).at[chosen + 1].set(_BITS * jnp.isfinite(closeness))
    return stored(bits[labels])


def _widened(patches: jax.Array, combine: Callable) -> jax.Array:
    """Combine each patch with its eight neighbours."""
    rows, columns = patches.shape
    padded = jnp.pad(patches, 1)
    around = (padded[y : y + rows, x : x + columns] for y, x in np.ndindex(3, 3))
    return functools.reduce(combine, around)


def _bits_at(patches: jax.Array, places: jax.Array) -> jax.Array:
    """The groups whose bits are set in int32[n, 2] patches, as bool[n, G]."""
    x, y = places.T
    return stored(stored(patches).at[y, x].get(mode="clip"))[:, None] & _BITS != 0


def _flat_members(patches: jax.Array) -> jax.Array:
    """Mark each group's patches with 1, as float32[G, patches]."""
    return jnp.float32(patches.ravel() & _BITS[:, None] != 0)
