"""The graph that a planner sees: a roadmap with a rover joined to it."""

import collections
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.host import checks, pytree
from mars_jax.mapping import distance_fields, routes
from mars_jax.mapping.blocks import Block, count_of
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.poses import HEADINGS

SLOTS = 20
"""A move goes to one of so many nearest nodes, of which the rover's own is one."""

_SCALARS = {"current", "block", "lidar_range", "heading", "path", "field_of_view", "turn_rate"}
_distances_from_rover = jax.jit(routes.distances_from_rover)
_first_move_to = jax.jit(distance_fields.first_move_to)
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


@jax.tree_util.register_pytree_with_keys_class
class Graph(_Fields):
    """What a planner sees. Places and lengths are in cells.

    Its methods give NumPy arrays if its fields are those, and otherwise JAX arrays.

    Attributes:
        nodes: int32[N, 2], as (x, y).
        known: bool[N], the nodes that are in the graph so far.
        visited: bool[N], those that the rover has stood on.
        utility: int32[N], the frontiers in sight from each, less those that a visitor had in view.
        neighbours: int32[N, slots], the moves from each, nearest first, with -1 for an empty slot.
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
        """The node that each slot leads to, or -1 (int32[slots])."""
        return self.neighbours[self.current]

    @property
    def free_blocks(self) -> jax.Array:
        """The number of known free blocks, which tells a planner whether it is making progress."""
        return count_of(self.blocks == Block.FREE)

    @property
    def actions_a_slot(self) -> Any:
        """An action is this times its slot, plus the number of its heading if there is a camera."""
        return 1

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
        return type(self)(**self._asdict() | changes).with_map(self._map)

    __replace__ = _replace

    def _search(self, search: Callable, *arguments: Any) -> Any:
        if np.ndim(self.current):
            raise ValueError(f"this is a batch of {np.shape(self.current)} graphs; use vmap")
        found = search(_Fields(*self[: len(_Fields._fields)]), *arguments)
        is_on_host = isinstance(self.nodes, np.ndarray) and not pytree.is_traced(found)
        return np.array(found)[()] if is_on_host else found

    def tree_flatten_with_keys(self) -> tuple[list, None]:
        keys = map(jax.tree_util.GetAttrKey, (*self._fields, "_map"))
        return list(zip(keys, (*self, self._map), strict=True)), None

    def tree_flatten(self) -> tuple[tuple, None]:
        return (*self, self._map), None

    @classmethod
    def tree_unflatten(cls, _: None, children: Any) -> Self:
        *fields, known = children
        return cls(*fields).with_map(known)


_TEAM_FIELDS = (
    *("heading", "path", "teammates", "teammate_headings", "teammate_paths"),
    *("directions", "field_of_view", "turn_rate"),
)
_TeamFields: Any = collections.namedtuple("_TeamFields", Graph._fields + _TEAM_FIELDS)  # type: ignore[misc]


@jax.tree_util.register_pytree_with_keys_class
class TeamGraph(_TeamFields, Graph):  # type: ignore[misc]
    """What a rover sees if it has teammates or a camera. Angles are degrees from +x towards +y.

    In a team of several, every field has a leading axis of rovers.

    Attributes:
        heading: float32[].
        path: float32[], the cells that it has driven.
        teammates: int32[R - 1, 2], the others' cells, in the order of their numbers.
        teammate_headings: float32[R - 1].
        teammate_paths: float32[R - 1].
        directions: uint8[N, 36], each node's `utility` by the nearest multiple of 10° to its
            frontiers' bearings.
        field_of_view: float32[].
        turn_rate: float32[], the most that a rover turns for each cell of a move.
    """

    heading: jax.Array
    path: jax.Array
    teammates: jax.Array
    teammate_headings: jax.Array
    teammate_paths: jax.Array
    directions: jax.Array
    field_of_view: jax.Array
    turn_rate: jax.Array

    _replace = __replace__ = Graph._replace

    if TYPE_CHECKING:

        def __new__(cls, *fields: Any, **named: Any) -> Self: ...

    @property
    def actions_a_slot(self) -> Any:
        return 1 + (HEADINGS - 1) * (self.field_of_view < 360).astype(np.int32)

    def action(self, slot: Any, heading: Any) -> Any:
        """The action that takes a slot, and turns to the multiple of 10° nearest to a heading."""
        xp = pytree.array_module(heading)
        number = xp.round(xp.asarray(heading) * (HEADINGS / 360)).astype(np.int32)
        return self.actions_a_slot * slot + number % self.actions_a_slot


@functools.cache
def _unregistered(kind: type) -> type:
    """JAX takes such a subclass for a plain named tuple, so its map is no leaf."""
    return type(kind.__name__, (kind,), {})


def without_map_leaves(tree: Any) -> Any:
    """Take the maps out of the pytrees of any graphs, though `known_map` still gives them.

    A user's network may flatten its input, and its stored weights then fit the fields alone.
    """

    def convert(node: Any) -> Any:
        if not isinstance(node, Graph):
            return node
        kind: Any = type(node)
        return _unregistered(kind)(*node).with_map(node._map)  # noqa: SLF001

    return jax.tree.map(convert, tree, is_leaf=lambda node: isinstance(node, Graph))


def _as_array(value: Any) -> Any:
    return value if pytree.is_array(value) else np.asarray(value)


def as_graph(observation: Any) -> Any:
    """Turn Gymnasium's dict of a graph's fields into that `Graph`. Anything else stays as it is."""
    if not isinstance(observation, Mapping):
        return observation
    for kind in Graph, TeamGraph:
        if observation.keys() - {"known_map"} == {*kind._fields}:
            break
    else:
        return observation
    fields = {name: jnp.asarray(observation[name]) for name in kind._fields}
    graph = kind(**fields | {name: fields[name].reshape(()) for name in _SCALARS & fields.keys()})
    if "known_map" not in observation:
        return graph
    return graph.with_map(_pack(observation["known_map"]))
