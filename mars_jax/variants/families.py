"""Mazes, rooms, caves and a mix of them, for any size. Each leaves one free region."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core.terrain import Rectangles, Terrain, Thinnable, as_terrain
from mars_jax.host import checks
from mars_jax.kernels import batching, bitmap, grid_search, regions
from mars_jax.kernels.bitmap import Shape, shifted
from mars_jax.kernels.noise import Noise, scaled
from mars_jax.variants.config import Checked, option


def _compiled(method: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Compile a terrain's method once for each shape. Its loops would compile at every call."""
    compiled = jax.jit(method, static_argnums=(0, 2))

    @functools.wraps(method)
    def draw(self: Terrain, key: jax.Array, shape: Shape, *more: Any, **named: Any) -> jax.Array:
        return compiled(self, key, tuple(shape), *more, **named)

    return draw


@dataclasses.dataclass(frozen=True)
class Maze(Checked, Terrain):
    """A maze has corridors of at least this width.

    `loops` is the share of the inner walls that are opened.
    """

    corridor: int = option(2, checks.integer, 1, 512)
    loops: float = option(0.05, checks.number, 0, 1)

    connected: ClassVar[bool] = True

    @_compiled
    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        (rows, wall_rows), (columns, wall_columns) = (self._layout(side) for side in shape)
        nodes = (int(rows[-1]) + 1, int(columns[-1]) + 1)
        noise = Noise.of(key)
        opened = noise.chance(1, (2, nodes[0], bitmap.words(nodes[1])), self.loops)
        east, south = _spanning_tree(noise, nodes) | opened

        def widened(edges: jax.Array, cells: np.ndarray) -> jax.Array:
            """Widen packed edges, one a node, to these columns of each node that has one."""
            masks = bitmap.pack_on_host((np.arange(nodes[1])[:, None] == columns) & cells)
            present = bitmap.unpack(edges, nodes[1])[:, None]
            return lax.reduce_or(jnp.where(present, masks.T, np.uint32(0)), (2,))

        along = widened(east, wall_columns) | bitmap.pack_on_host(~wall_columns)
        between = widened(south, ~wall_columns)
        free = jnp.concatenate([along, between])[rows + nodes[0] * wall_rows]
        return bitmap.complement(free, shape[1])

    def _layout(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Find each cell's node along one axis, and whether it is the wall after that node."""
        count = max(1, (side + 1) // (self.corridor + 1))
        node = np.arange(side + 1) * count // (side + 1)
        return node[:-1], np.diff(node) > 0


@dataclasses.dataclass(frozen=True)
class Rooms(Checked, Terrain):
    """Walls, each with a door, split the map until few rooms have a side above `size`.

    `clutter` is the chance of a piece of furniture in each block of 3×3 cells.
    """

    size: int = option(12, checks.integer, 6, 1024)
    door: int = option(2, checks.integer, 2, 1024)
    clutter: float = option(0.25, checks.number, 0, 1)

    connected: ClassVar[bool] = True

    @_compiled
    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        noise = Noise.of(key)
        walls_and_doors = self._walls_and_doors(noise, shape)
        paint = functools.partial(bitmap.rectangles, longest=max(shape), shape=shape)
        solid, gaps = jax.vmap(paint)(walls_and_doors)
        # Pieces of up to 2×2 that touch no wall, door, edge or each other can close no way.
        y, x = np.indices(shape)
        middles = bitmap.pack_on_host((x % 3 == 1) & (y % 3 == 1))
        pieces = noise.chance(50, solid.shape, self.clutter) & middles
        pieces |= shifted(pieces & noise.words(51, solid.shape), 1, 0)
        pieces |= shifted(pieces & noise.words(52, solid.shape), 0, 1)
        near = solid | shifted(solid, 1, 0) | shifted(solid, -1, 0)
        near |= shifted(near, 0, 1) | shifted(near, 0, -1)
        inner = bitmap.pack_on_host((x < shape[1] - 1) & (y < shape[0] - 1))
        return solid & ~gaps | pieces & ~near & inner

    def _walls_and_doors(self, noise: Noise, shape: Shape) -> jax.Array:
        """Draw the walls and the doors, as int32[2, 4, n] rectangles.

        Each round doubles the rooms, some of which are empty.

        There is a place for each room of the last round, which holds the room that it comes from.
        """
        rounds = 1 + sum(max(0, math.ceil(math.log2(side / self.size))) for side in shape)
        most = 2 ** (rounds - 1)
        depths = np.arange(rounds, dtype=np.uint32)[:, None]
        places = np.arange(most, dtype=np.uint32)
        bits = noise.at(depths, places % 2**depths)
        is_far = places >> depths & 1 == 1

        def split_all(rooms: jax.Array, of_round: tuple) -> tuple[jax.Array, jax.Array]:
            bits, is_far = of_round
            near, far, wall, door = self._split(rooms, bits)
            return jnp.where(is_far, far, near), jnp.stack([wall, door])

        whole = np.array([0, 0, *shape], np.int32)[:, None].repeat(most, 1)
        first = batching.vary_with(noise.seed[0], jnp.asarray(whole))
        _, found = lax.scan(split_all, first, (bits, is_far))
        return jnp.concatenate([found[depth, ..., : 2**depth] for depth in range(rounds)], -1)

    def _split(self, rooms: jax.Array, bits: jax.Array) -> tuple[jax.Array, ...]:
        """Split int32[4, n] rooms (x, y, height, width) into two parts, walls and doors."""
        x, y, tall, wide = rooms
        upright = wide + (bits >> 30).astype(jnp.int32) - 2 >= tall
        start = jnp.where(upright, x, y)
        long = jnp.where(upright, wide, tall)
        side = jnp.where(upright, y, x)
        short = jnp.where(upright, tall, wide)
        splits = long > self.size
        least = jnp.maximum(3, lax.div(long, np.int32(3)))  # `//` would take three kernels.
        cut = jnp.where(splits, least + scaled(bits, long - 2 * least), long)
        gap = jnp.minimum(self.door, short)  # Two wide, so that no later wall can close it.

        def box(along: Any, across: Any, length: Any, breadth: Any) -> jax.Array:
            turned = jnp.stack([across, along, length, breadth])
            return jnp.where(upright, jnp.stack([along, across, breadth, length]), turned)

        near = box(start, side, cut, short)
        far = box(start + cut + 1, side, (long - cut - 1) * splits, short * splits)
        thickness = splits.astype(jnp.int32)
        wall = box(start + cut, side, thickness, short)
        door = box(start + cut, side + scaled(bits >> 15, short - gap + 1), thickness, gap)
        return near, far, wall, door


@dataclasses.dataclass(frozen=True)
class Caves(Checked, Terrain):
    """Noise with this share of rock, smoothed, and crossed by two winding tunnels."""

    rock: float = option(0.5, checks.number, 0, 1)
    smoothing: int = option(3, checks.integer, 0, 16)

    connected: ClassVar[bool] = True

    @_compiled
    def __call__(self, key: jax.Array, shape: Shape) -> jax.Array:
        noise = Noise.of(key)
        phases = noise.words(0, (2, 2))

        def course(length: int, breadth: int, bits: jax.Array) -> jax.Array:
            """The sum of two waves. They are tables, since a device's sine may round otherwise."""
            waves = (min(breadth, length) / 6, round(1.25 * length)), (min(2, breadth / 12), 19)
            offsets = jnp.int32(128 * breadth)
            for (height, period), phase in zip(waves, bits, strict=True):
                wave = 256 * height * np.sin(2 * np.pi * np.arange(length + period) / period)
                table = np.rint(wave).astype(np.int32)
                offsets += lax.dynamic_slice_in_dim(table, scaled(phase, period), length)
            return jnp.clip(offsets >> 8, 0, breadth - 1)

        y, x = (np.arange(side, dtype=np.int32) for side in shape)
        down = course(*shape, phases[0])
        across = course(*shape[::-1], phases[1])
        tunnels = bitmap.pack((abs(x - down[:, None]) <= 1) | (abs(y[:, None] - across) <= 1))
        free = bitmap.complement(noise.chance(1, tunnels.shape, self.rock), shape[1]) | tunnels
        on_map = bitmap.full_row(shape[1])
        free = lax.fori_loop(0, self.smoothing, lambda _, x: _majority(x) & on_map, free)
        return bitmap.complement(grid_search.flood(tunnels, free | tunnels), shape[1])


@dataclasses.dataclass(frozen=True)
class Mixed(Thinnable):
    """A mix draws one of its terrains, each as likely.

    Free cells off its largest region become rock.
    """

    terrains: tuple[Any, ...]

    connected: ClassVar[bool] = True

    @_compiled
    def thinned(self, key: jax.Array, shape: Shape, share: Any) -> jax.Array:
        key = jax.random.fold_in(key, 1)  # Else a key would give the same map as in a family.
        which = Noise.of(key).words(99, ()) % len(self.terrains)

        def draw(terrain: Terrain) -> jax.Array:
            bits = terrain.draw(key, shape, share if terrain.thins else None)
            bits = bitmap.pack(bits) if bits.dtype == bool else bits
            if terrain.connected:
                return bits
            free = regions.largest(bitmap.complement(bits, shape[1]), shape)
            return bitmap.complement(free, shape[1])

        return lax.switch(which, [functools.partial(draw, as_terrain(x)) for x in self.terrains])


@dataclasses.dataclass(frozen=True)
class Entered(Thinnable):
    """A connected terrain, with a tunnel from a fixed start to the nearest free cell."""

    terrain: Terrain
    start: tuple[int, int]

    connected: ClassVar[bool] = True

    def thinned(self, key: jax.Array, shape: Shape, share: Any) -> jax.Array:
        bits = self.terrain.draw(key, shape, share)
        y, x = np.indices(shape, np.int32)
        across = x - self.start[0]
        down = y - self.start[1]
        nearest = jnp.where(bitmap.unpack(bits, shape[1]), 2**20, abs(across) + abs(down)).argmin()
        end_x = jnp.asarray(across).ravel()[nearest]
        end_y = jnp.asarray(down).ravel()[nearest]
        along = (down == 0) & (across * (across - end_x) <= 0)
        return bits & ~bitmap.pack(along | (across == end_x) & (down * (down - end_y) <= 0))


def by_name(name: str, rectangles: Rectangles) -> Terrain:
    families: dict[str, Terrain] = {"maze": Maze(), "rooms": Rooms(), "caves": Caves()}
    return families.get(name) or Mixed((*families.values(), rectangles))


NAMES = ("maze", "rooms", "caves", "mixed")


def _spanning_tree(noise: Noise, nodes: Shape) -> jax.Array:
    """Each node's edges to the east and to the south, packed (uint32[2, rows, words]).

    The tree grows freely along a random half of the edges, and seldom along the rest. Such a
    half only just holds together, so the paths through it wind.
    """
    bits = noise.words(2, (2,))
    root = jnp.stack([scaled(bits[0], nodes[1]), scaled(bits[1], nodes[0])])
    first = bitmap.single(root, nodes)
    easy = noise.words(3, (2, *first.shape))

    def grow(carry: tuple) -> tuple:
        turn, tree, *edges = carry
        luck = noise.words(4096 + turn, tree.shape)
        for axis, (dx, dy) in enumerate([(1, 0), (0, 1)]):
            rare = luck & _rotated(luck, 5 + axis) & _rotated(luck, 13 + 4 * axis)
            usable = easy[axis] | rare
            ahead = shifted(tree & usable, dx, dy) & ~tree & bitmap.full_row(nodes[1])
            behind = shifted(tree, -dx, -dy) & usable & ~tree & ~ahead
            edges[axis] |= shifted(ahead, -dx, -dy) | behind
            tree |= ahead | behind
        return turn + 1, tree, *edges

    def unfinished(carry: tuple) -> jax.Array:
        _, tree, *_ = carry
        return bitmap.count(tree) < math.prod(nodes)

    start = jnp.uint32(0), first, first ^ first, first ^ first
    _, _, *edges = lax.while_loop(unfinished, grow, start)
    return jnp.stack(edges)


def _rotated(words: jax.Array, bits: int) -> jax.Array:
    return words << bits | words >> 32 - bits


def _majority(cells: jax.Array) -> jax.Array:
    """The cells that have five or more set in their 3×3 block, by adders on whole words."""

    def add(a: jax.Array, b: jax.Array, c: jax.Array) -> tuple[jax.Array, jax.Array]:
        return a ^ b ^ c, a & b | c & (a ^ b)

    ones, twos = add(shifted(cells, 1, 0), cells, shifted(cells, -1, 0))
    one, two = add(shifted(ones, 0, 1), ones, shifted(ones, 0, -1))
    other_two, four = add(shifted(twos, 0, 1), twos, shifted(twos, 0, -1))
    return four & (one | two | other_two) | one & two & other_two
