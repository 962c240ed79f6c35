"""A layout says where a known map has its nodes and its frontiers."""

import abc
import dataclasses
import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap, grid_search
from mars_jax.kernels.bitmap import Array, Shape, morphology
from mars_jax.mapping import doorways, frontiers, lines
from mars_jax.mapping.graph import SLOTS
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.sight import REACH


class Nodes(NamedTuple):
    """The int32[N, 2] `places` of the nodes, of which the bool[N] `known` are in the graph.

    The last may lie off the layout's lattice or tiles, and no move leads to it.
    """

    places: jax.Array
    known: jax.Array


@dataclasses.dataclass(frozen=True)
class Layout(abc.ABC):
    """The rules by which a map gets its nodes and its frontiers. All lengths are in cells.

    Attributes:
        reach: the sensor's.
        radius: the rover's.
    """

    shape: Shape
    reach: int
    radius: float = 0

    tells_size: ClassVar[bool] = False
    """Whether a planner is told where the map ends. A robot's map grows, so it cannot be."""

    stretches: ClassVar[bool] = False
    """Whether padding a map moves its nodes. If not, it only adds some that are never known."""

    spare_nodes: ClassVar[int] = 0
    """So many of the last nodes are in no roadmap, and are kept for joining a rover to it."""

    slots: ClassVar[int] = SLOTS
    """The most moves from a node."""

    @property
    @abc.abstractmethod
    def count(self) -> int:
        """The number of nodes, known or not."""

    @property
    def block(self) -> int:
        """The side of the blocks in which frontiers are counted."""
        return max(1, self.reach // 20)

    @property
    def block_shape(self) -> Shape:
        return math.ceil(self.shape[0] / self.block), math.ceil(self.shape[1] / self.block)

    @property
    def sight(self) -> int:
        """How many blocks away a node counts frontiers."""
        return REACH

    @property
    def influence(self) -> int:
        """How far from a cell that becomes known a node may appear or move."""
        return 0

    @property
    def overhang(self) -> int:
        """How far off the map a node that is not known may lie."""
        return self.influence

    @property
    def slack(self) -> int:
        """A rover visits the nodes within so many moves of one cell from where it stops."""
        return 0

    @property
    def longest_move(self) -> float:
        return math.hypot(*self.shape)

    @property
    def nearby(self) -> float:
        """The distance within which a node has a few others on every side."""
        return self.longest_move

    @property
    def leeway(self) -> int:
        """The moves of one cell that take a rover out of a corner, to where it has room."""
        return 2 * math.ceil(self.radius) + 2

    def passable(self, free: jax.Array) -> jax.Array:
        """The packed cells on which the rover's centre may be."""
        return morphology.erode_by_disc(free, self.radius)

    def admits(self, places: Array, origin: Array) -> Array:
        """Whether a rover may begin on each of int32[..., 2] free cells."""
        return np.ones(places.shape[:-1], bool)

    @abc.abstractmethod
    def nodes(self, passable: jax.Array, origin: jax.Array) -> Nodes:
        """Place the nodes on a whole map, whose exploration began at the int32[2] `origin`."""

    @abc.abstractmethod
    def nodes_after_scans(self, before: Nodes, passable: jax.Array, centres: jax.Array) -> Nodes:
        """Place the nodes again, as far as scans from the int32[n, 2] `centres` can affect them."""

    def moves_from(
        self, nodes: Nodes, passable: jax.Array, places: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Find the int32[n, slots] nodes in a clear line from each of n places, and their spans.

        Of nodes that are equally near, the one with the lower number comes first.
        """
        candidates = self.candidates(places)
        among = slice(None) if candidates is None else candidates
        counts = (
            nodes.known[among] if candidates is None else nodes.known[among] & (candidates >= 0)
        )
        x, y = nodes.places.T
        squares = jnp.square(x[among] - places[:, :1]) + jnp.square(y[among] - places[:, 1:])
        closeness_of_all = jnp.where(counts, -jnp.float32(squares), -jnp.inf)
        closeness, nearest = lax.top_k(closeness_of_all, self.slots)
        if candidates is not None:
            nearest = jnp.take_along_axis(candidates, nearest, 1)

        # Neither a node on the place itself nor the last node is ever offered.
        is_move = (closeness < 0) & (closeness > -jnp.inf) & (nearest < self.count - 1)
        starts = jnp.broadcast_to(places[:, None], (*nearest.shape, 2))
        ends = jnp.where(is_move[..., None], nodes.places[nearest], starts)
        is_clear = lines.are_clear(
            passable, self.shape[1], starts.reshape(-1, 2), ends.reshape(-1, 2)
        )
        spans = jnp.minimum(jnp.sqrt(-closeness.min(1)), self.longest_move)
        return jnp.where(is_move & is_clear.reshape(nearest.shape), nearest, -1), spans

    def candidates(self, places: jax.Array) -> jax.Array | None:
        """List the int32[n, m] nodes that may be among the nearest to each of n places.

        An entry of -1 is no node, and None stands for all of them.
        """
        return None

    @abc.abstractmethod
    def blocks(self, known: KnownMap, size: jax.Array) -> jax.Array:
        """The uint8[h, w] kind of each block, on a map of int32[2] `size` without its padding."""

    def visited(self, trail: jax.Array) -> jax.Array:
        """Find the packed cells whose nodes count as visited, from those that were stood on."""
        return grid_search.spread(trail, bitmap.full_row(self.shape[1]), self.slack)


@dataclasses.dataclass(frozen=True)
class Lattice(Layout):
    """ARiADNE's layout has a fixed lattice of nodes over the map, and one more on the start."""

    points_a_side: ClassVar[int] = 30
    tells_size: ClassVar[bool] = True
    stretches: ClassVar[bool] = True

    @property
    def count(self) -> int:
        return self.points_a_side**2 + 1

    def nodes(self, passable: jax.Array, origin: jax.Array) -> Nodes:
        y, x = (np.linspace(0, side - 1, self.points_a_side).round() for side in self.shape)
        points = np.stack(np.meshgrid(x, y), -1).reshape(-1, 2).astype(np.int32)
        known = bitmap.get(passable, jnp.asarray(points)) & (points != origin).any(1)
        return Nodes(jnp.concatenate([points, origin[None]]), jnp.append(known, True))

    def nodes_after_scans(self, before: Nodes, passable: jax.Array, centres: jax.Array) -> Nodes:
        return self.nodes(passable, origin=before.places[-1])

    def blocks(self, known: KnownMap, size: jax.Array) -> jax.Array:
        return frontiers.by_neighbours(known, size, self.block)


@dataclasses.dataclass(frozen=True)
class Tiles(Layout):
    """Our layout for any map gives each square tile a node on its best cell.

    A node moves within its tile as the map becomes known. Two spare nodes follow those of the
    tiles: a stepping stone, and the rover's place.
    """

    spacing: int = 8

    spare_nodes: ClassVar[int] = 2
    span: ClassVar[int] = 2
    """A move goes up to so many tiles along each axis."""

    @property
    def tiles(self) -> Shape:
        return math.ceil(self.shape[0] / self.spacing), math.ceil(self.shape[1] / self.spacing)

    @property
    def count(self) -> int:
        return self.stone + self.spare_nodes

    @property
    def stone(self) -> int:
        """The stepping stone's number, which is also the count of tiles."""
        return math.prod(self.tiles)

    @property
    def block(self) -> int:
        """A block is small enough that a doorway which the rover passes has a free one."""
        return min(super().block, int(self.radius) + 1)

    @property
    def influence(self) -> int:
        return math.ceil(self.radius) + self._doorways.influence + self.spacing

    @property
    def nearby(self) -> float:
        return 2.5 * self.spacing

    @property
    def slack(self) -> int:
        """Nodes move a little, and a robot stops a little short of them."""
        return self.spacing // 4

    @property
    def longest_move(self) -> float:
        return math.sqrt(2) * (self.span + 1) * self.spacing

    def nodes(self, passable: jax.Array, origin: jax.Array) -> Nodes:
        corner = jnp.zeros(2, jnp.int32)
        return self._with_spares(*self._doorways.choose(passable, corner, self.tiles))

    def nodes_after_scans(self, before: Nodes, passable: jax.Array, centres: jax.Array) -> Nodes:
        around = math.ceil((self.reach + self.influence) / self.spacing)
        window = min(self.tiles[0], 2 * around + 1), min(self.tiles[1], 2 * around + 1)
        if len(centres) * math.prod(window) >= self.stone:
            return self.nodes(passable, centres[0])
        furthest = np.subtract(self.tiles, window, dtype=np.int32)[::-1]

        def place_round(tiles: tuple, centre: jax.Array) -> tuple[tuple, None]:
            first = jnp.clip(centre // self.spacing - around, 0, furthest)
            places, known = self._doorways.choose(passable, first, window)
            return (
                lax.dynamic_update_slice(tiles[0], places, (first[1], first[0], np.int32(0))),
                lax.dynamic_update_slice(tiles[1], known, (first[1], first[0])),
            ), None

        old_places = before.places[: self.stone].reshape(*self.tiles, 2)
        old_known = before.known[: self.stone].reshape(self.tiles)
        (places, known), _ = lax.scan(place_round, (old_places, old_known), centres)
        return self._with_spares(places, known)

    def candidates(self, places: jax.Array) -> jax.Array:
        rows, columns = self.tiles
        down, right = np.indices((2 * self.span + 1,) * 2, np.int32).reshape(2, -1) - self.span
        x, y = (places // self.spacing).T
        x = x[:, None] + right
        y = y[:, None] + down
        return jnp.where((x >= 0) & (x < columns) & (y >= 0) & (y < rows), y * columns + x, -1)

    def blocks(self, known: KnownMap, size: jax.Array) -> jax.Array:
        return frontiers.by_room(known, size, self.block, self.radius)

    @property
    def _doorways(self) -> doorways.Placer:
        return doorways.Placer(self.spacing, math.ceil(self.radius))

    def _with_spares(self, places: jax.Array, known: jax.Array) -> Nodes:
        """List the tiles' int32[rows, columns, 2] places and bool `known`, and then the spares."""
        spares = 0, self.spare_nodes
        listed = jnp.pad(places.reshape(-1, 2), (spares, (0, 0)))
        return Nodes(listed, jnp.pad(known.ravel(), spares))
