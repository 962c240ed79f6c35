"""A layout says where a known map has its nodes and its frontiers."""

import abc
import dataclasses
import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core.contract import off_map
from mars_jax.kernels import batching, bitmap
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
    def sight_influence(self) -> int:
        """How far from a cell that becomes known a node's count of frontiers may change."""
        return (self.sight + 3) * self.block + math.ceil(self.radius)

    @property
    def overhang(self) -> int:
        """How far off the map a node that is not known may lie."""
        return 0

    @property
    def slack(self) -> int:
        """A rover visits the nodes within so many moves of one cell from where it stops."""
        return 0

    @property
    def longest_move(self) -> float:
        return math.hypot(*self.shape)

    @property
    def longest_line(self) -> int | None:
        """The most cells in a move's line; None if a move may cross the map."""
        return None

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
    def first_places(self, origin: jax.Array) -> jax.Array:
        """Place the int32[N, 2] nodes of an unknown map that is explored from int32[2] `origin`."""

    def are_known(self, places: jax.Array, passable: jax.Array) -> jax.Array:
        """Which of the nodes are in the graph, as bool[N]."""
        return bitmap.get(passable, places) & ~off_map(places, self.shape)

    def moves_from(
        self, nodes: Nodes, passable: jax.Array, places: jax.Array, corner: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        """Find the int32[n, slots] nodes in a clear line from each of n places, and their spans.

        Of nodes that are equally near, the one with the lower number comes first.

        Args:
            corner: int32[2], the top left cell of `passable`, if that is a window.
        """
        closeness, nearest = self.nearest(nodes, places)

        # Neither a node on the place itself nor the last node is ever offered.
        is_move = (closeness < 0) & (closeness > -jnp.inf) & (nearest < self.count - 1)
        starts = jnp.broadcast_to(places[:, None], (*nearest.shape, 2))
        ends = jnp.where(is_move[..., None], nodes.places[nearest], starts)
        starts, ends = ((cells - corner).reshape(-1, 2) for cells in (starts, ends))
        is_clear = lines.are_clear(passable, starts, ends, self.longest_line)
        spans = jnp.minimum(jnp.sqrt(-closeness.min(1)), self.longest_move)
        return jnp.where(is_move & is_clear.reshape(nearest.shape), nearest, -1), spans

    def nearest(self, nodes: Nodes, places: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Find the known nodes that are nearest to each of n places, one for each slot.

        Returns:
            Their float32[n, slots] negated squares of distance, which are infinite if there are
            too few, and their int32[n, slots] numbers.
        """
        return self._nearest_among(nodes, places, self.candidates(places))

    def candidates(self, places: jax.Array) -> Array:
        """List the int32[n or 1, m] nodes that may lie within a move of each of n places.

        An entry of -1 is no node.
        """
        return np.arange(self.count, dtype=np.int32)[None]

    def _nearest_among(
        self, nodes: Nodes, places: jax.Array, candidates: Array
    ) -> tuple[jax.Array, jax.Array]:
        """Do as `nearest`, among some nodes that are listed as by `candidates`."""
        counts = nodes.known[candidates] & (candidates >= 0)
        x, y = (axis[candidates] for axis in nodes.places.T)
        squares = jnp.square(x - places[:, :1]) + jnp.square(y - places[:, 1:])
        closeness, chosen = lax.top_k(
            jnp.where(counts, -jnp.float32(squares), -jnp.inf), self.slots
        )
        return closeness, jnp.take_along_axis(candidates, chosen, 1)

    @abc.abstractmethod
    def blocks(self, known: KnownMap, size: jax.Array) -> jax.Array:
        """The uint8[h, w] kind of each block, on a map of int32[2] `size` without its padding."""


@dataclasses.dataclass(frozen=True)
class Lattice(Layout):
    """ARiADNE's layout has a fixed lattice of nodes over the map, and one more on the start."""

    points_a_side: ClassVar[int] = 30
    tells_size: ClassVar[bool] = True
    stretches: ClassVar[bool] = True

    @property
    def count(self) -> int:
        return self.points_a_side**2 + 1

    def first_places(self, origin: jax.Array) -> jax.Array:
        y, x = (np.linspace(0, side - 1, self.points_a_side).round() for side in self.shape)
        points = np.stack(np.meshgrid(x, y), -1).reshape(-1, 2).astype(np.int32)
        return jnp.concatenate([points, origin[None]])

    def are_known(self, places: jax.Array, passable: jax.Array) -> jax.Array:
        is_off_origin = (places != places[-1]).any(1)
        return (bitmap.get(passable, places) & is_off_origin).at[-1].set(True)

    def nearest(self, nodes: Nodes, places: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Most of a dungeon is rock, so a short list nearly always holds all the known nodes."""
        (listed,) = jnp.nonzero(nodes.known, size=self.count // 3, fill_value=-1)
        among_all = functools.partial(super().nearest, nodes, places)
        among_few = functools.partial(self._nearest_among, nodes, places, jnp.int32(listed)[None])
        return lax.cond(batching.anywhere(nodes.known.sum() > len(listed)), among_all, among_few)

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
        """How far from a cell that becomes known a node may appear or move."""
        return math.ceil(self.radius) + self.placer.influence + self.spacing

    @property
    def overhang(self) -> int:
        return self.influence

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

    @property
    def longest_line(self) -> int:
        return 2 * ((self.span + 1) * self.spacing - 1)

    def first_places(self, origin: jax.Array) -> jax.Array:
        places = self.placer.corners(self.tiles) + self.placer.preferred[-1]
        return jnp.pad(places, ((0, self.spare_nodes), (0, 0)))

    def numbers(self, first: jax.Array, tiles: Shape) -> jax.Array:
        """Number the nodes of a window of tiles, which begins at an int32[2] column and row."""
        rows, columns = np.indices(tiles, np.int32).reshape(2, -1)
        return (first[1] + rows) * self.tiles[1] + first[0] + columns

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
    def placer(self) -> doorways.Placer:
        return doorways.Placer(self.spacing, math.ceil(self.radius))
