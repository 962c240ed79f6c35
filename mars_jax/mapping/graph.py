"""The graph that a planner sees: a roadmap with a rover joined to it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.host import checks, pytree
from mars_jax.mapping import routes
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.known_map import KnownMap

SLOTS = 20
"""A move goes to one of so many nearest nodes, of which the rover's own is one."""

_distances_from_rover = jax.jit(routes.distances_from_rover)
_first_move_to = jax.jit(routes.first_move_to)
_pack = jax.jit(KnownMap.of)


class _Fields(NamedTuple):
    nodes: jax.Array
    known: jax.Array
    visited: jax.Array
    utility: jax.Array
    neighbours: jax.Array
    current: jax.Array
    blocks: jax.Array
    block: jax.Array
    lidar_range: jax.Array
    size: jax.Array


class Graph(_Fields):
    """What a planner sees. Places and lengths are in cells.

    Its methods give NumPy arrays if its fields are those, and otherwise JAX arrays.

    Attributes:
        nodes: int32[N, 2], as (x, y).
        known: bool[N], the nodes that are in the graph so far.
        visited: bool[N], those that the rover has stood on.
        utility: int32[N], the frontiers in sight from each; 0 once it is visited.
        neighbours: int32[N, 20], the moves from each, nearest first, with -1 for an empty slot.
        current: int32[], the rover's node.
        blocks: uint8[h, w], the known map in blocks: 0 unexplored, 1 free, 2 wall and 3 frontier.
        block: int32[], a block's side.
        lidar_range: int32[].
        size: int32[2], the map's height and width; or 0, if the rover is not told where it ends.
    """

    # The map is a part of the pytree but no field, so that what is made from the fields, such as
    # a flat observation or Gymnasium's dict, does without it.
    _map: KnownMap | None = None

    @property
    def moves(self) -> jax.Array:
        """The node that each action leads to, or -1 (int32[20])."""
        return self.neighbours[self.current]

    @property
    def free_blocks(self) -> jax.Array:
        """The number of known free blocks, which tells a planner whether it is making progress."""
        return (self.blocks == Block.FREE).sum(dtype=jnp.int32)

    def known_map(self) -> jax.Array:
        """The known map at full resolution, as uint8[H, W] of `Cell`. Any padding is unexplored."""
        if self._map is None:
            raise ValueError(
                "this graph was made from its fields alone, which hold no map at full resolution; "
                "in Gymnasium, make the env with known_map=True"
            )
        return self._map.ground()

    def distances(self) -> jax.Array:
        """The length of the shortest route from the rover to each node, as float32[N].

        It is infinite if there is none.
        """
        return self._search(_distances_from_rover)

    def towards(self, node: Any) -> jax.Array:
        """The slot of the first move on a shortest route to a node.

        For the rover's own node, or one with no route, it is the first slot on offer.
        """
        if jnp.shape(node := _as_array(node)) or not jnp.issubdtype(node.dtype, jnp.integer):
            raise ValueError(f"towards takes the number of one node, not {checks.brief(node)}")
        return self._search(_first_move_to, node.astype(np.int32))

    def with_map(self, known: KnownMap | None) -> Self:
        """Copy it, with this as the map that `known_map` unpacks."""
        graph = type(self)(*self)
        graph._map = known  # noqa: SLF001
        return graph

    def _replace(self, **changes: Any) -> Self:
        return super()._replace(**changes).with_map(self._map)

    __replace__ = _replace

    def _search(self, search: Callable, *arguments: Any) -> Any:
        if np.ndim(self.current):
            raise ValueError(f"this is a batch of {np.shape(self.current)} graphs; use vmap")
        found = search(_Fields(*self), *arguments)
        is_on_host = isinstance(self.nodes, np.ndarray) and not pytree.is_traced(found)
        return np.array(found)[()] if is_on_host else found

    def tree_flatten_with_keys(self) -> tuple[list, None]:
        return list(zip(_KEYS, (*self, self._map), strict=True)), None

    def tree_flatten(self) -> tuple[tuple, None]:
        return (*self, self._map), None

    @classmethod
    def tree_unflatten(cls, _: None, children: Any) -> Self:
        *fields, known = children
        return cls(*fields).with_map(known)


_KEYS = tuple(map(jax.tree_util.GetAttrKey, (*Graph._fields, "_map")))
jax.tree_util.register_pytree_with_keys_class(Graph)


class _GraphOfNetwork(Graph):
    """JAX takes this class for a plain named tuple, so its map is no leaf."""


def without_map_leaves(tree: Any) -> Any:
    """Take the maps out of the pytrees of any graphs, though `known_map` still gives them.

    A user's network may flatten its input, and its stored weights then fit the fields alone.
    """

    def convert(node: Any) -> Any:
        if not isinstance(node, Graph):
            return node
        return _GraphOfNetwork(*node).with_map(node._map)  # noqa: SLF001

    return jax.tree.map(convert, tree, is_leaf=lambda node: isinstance(node, Graph))


def _as_array(value: Any) -> Any:
    return value if pytree.is_array(value) else np.asarray(value)


def as_graph(observation: Any) -> Any:
    """Turn Gymnasium's dict of a graph's fields into that `Graph`. Anything else stays as it is."""
    if not isinstance(observation, Mapping) or observation.keys() - {"known_map"} != {
        *Graph._fields
    }:
        return observation
    fields = {name: jnp.asarray(observation[name]) for name in Graph._fields}
    scalars = {name: fields[name].reshape(()) for name in ("current", "block", "lidar_range")}
    graph = Graph(**fields | scalars)
    if "known_map" not in observation:
        return graph
    return graph.with_map(_pack(observation["known_map"]))
