"""Groups of frontiers, the nodes beside each and the unexplored ground behind it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap.block_counts import any_in_blocks
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.known_map import KnownMap

GROUPS = 15

PATCH = 4
"""Blocks to the side of a patch. The frontiers of patches that touch are one group."""

DEPTHS = 2, 5
"""How many patches behind a group its unexplored ground is measured."""

_NONE = np.int32(2**30)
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

    @property
    def first_nodes(self) -> jax.Array:
        """The int32[G] first node beside each group, or 0 if it has none."""
        count = len(self.at_node)
        return (
            jnp.where(self.at_node, np.arange(count, dtype=np.int32)[:, None], count).min(0) % count
        )

    def of_blocks(self, places: jax.Array) -> jax.Array:
        """The group of each of int32[n, 2] frontiers, as bool[n, G]."""
        return _bits_at(self.patches, places // PATCH)


def groups_of(graph: Graph, coarse: KnownMap, frontier_blocks: jax.Array) -> Groups:
    """Group the frontiers of a graph's blocks, which are given as `blocks.packed` has them."""
    frontiers, walls, unexplored = (
        stored(any_in_blocks(cells, PATCH, coarse.shape[1]))
        for cells in (frontier_blocks, coarse.obstacles, coarse.unexplored)
    )
    places = lax.div(graph.nodes, PATCH * graph.block)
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
    behind = [_in_both(by_depth[depth - 1]) for depth in DEPTHS]
    return Groups(
        patches=patches,
        sizes=jnp.float32(bitmap.count(_packed_members(patches)[:, None])),
        at_node=jnp.where(near.any(0), near, further),
        behind=jnp.float32(jnp.stack(behind)),
        middles=PATCH * graph.block * _middles(patches | by_depth[-1]),
    )


def _in_both(patches: jax.Array) -> jax.Array:
    """Count the patches that have the bits of both of two groups, as int32[G, G]."""
    members = _packed_members(patches)
    return lax.population_count(members[:, None] & members).sum(-1, dtype=jnp.int32)


def _packed_members(patches: jax.Array) -> jax.Array:
    """Pack the patches that have each group's bit, in no useful order (uint32[G, words])."""
    listed = stored(jnp.pad(patches.ravel(), (0, -patches.size % bitmap.WORD)))
    return stored(bitmap.pack_bits(listed.reshape(bitmap.WORD, 1, -1) & _BITS[:, None] != 0))


def _middles(patches: jax.Array) -> jax.Array:
    """The mean (x, y) of the patches that have each group's bit, as float32[G, 2]."""
    y, x = np.indices(patches.shape, np.float32).reshape(2, -1)
    columns = np.stack([x, y, np.ones_like(x)], 1)
    members = jnp.float32(patches.ravel() & _BITS[:, None] != 0)
    sums = jnp.dot(members, columns, precision="highest")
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
    squares = jnp.square(x - rover[0]) + jnp.square(y - rover[1])

    def take_nearest(carry: tuple) -> tuple:
        bit, bits, distances, least = carry
        label = jnp.where(distances == least, labels.ravel(), _NONE).min()
        is_taken = labels.ravel() == label
        distances = jnp.where(is_taken, _NONE, distances)
        return bit << 1, bits | bit * is_taken, distances, distances.min()

    def goes_on(carry: tuple) -> jax.Array:
        bit, _, _, least = carry
        return (bit <= _BITS[-1]) & (least < _NONE)

    distances = jnp.where(labels > 0, squares, _NONE).ravel()
    first = _BITS[0], jnp.uint32(0 * distances), distances, distances.min()
    _, bits, _, _ = lax.while_loop(goes_on, take_nearest, first)
    return bits.reshape(labels.shape)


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
