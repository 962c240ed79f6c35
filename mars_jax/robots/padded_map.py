"""A grid padded to one of a few sizes, so that a growing map seldom compiles anew."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels import bitmap
from mars_jax.mapping import lines, roadmap, routes
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.joining import join
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Tiles
from mars_jax.mapping.metres import check_nodes
from mars_jax.robots.occupancy import Frame, OccupancyGrid
from mars_jax.robots.state import ExplorerState, Point

_SIDES = 448, 832, 1280, 2560


class PaddedMap(NamedTuple):
    """A robot's grid, with unknown ground round it.

    Attributes:
        frame: that of the padded map's own cells.
        trail, ruled_out: the packed cells that the robot has been on, and that it has given up.
    """

    layout: Tiles
    frame: Frame
    known: KnownMap
    trail: np.ndarray
    ruled_out: np.ndarray

    @classmethod
    def of(
        cls, grid: OccupancyGrid, position: Point, tiles: Tiles, state: ExplorerState
    ) -> "PaddedMap":
        """Pad a grid, and mark on it what the explorer remembers.

        `tiles` is the layout for the grid's resolution, of any shape.
        """
        assert state.anchor is not None
        free = grid.free
        left, top = _margins(free, grid.frame, state.anchor, tiles)
        height, width = free.shape
        needed = max(top + height, left + width) + tiles.leeway
        side = next((side for side in _SIDES if side >= needed), needed + -needed % _SIDES[0])
        layout = check_nodes(dataclasses.replace(tiles, shape=(side, side)))
        x, y = grid.frame.middle_of(np.array([-left, -top]) - 0.5)
        frame = grid.frame._replace(x=x, y=y)

        widths = (top, side - top - height), (left, side - left - width)
        free = np.pad(free, widths)
        walls = np.pad(grid.occupied, widths)
        _clear_footprint(free, walls, frame.cell_of(position), tiles.radius)
        unexplored = ~free & ~walls
        given_up = frame.cell_of(np.reshape(state.given_up, (-1, 2)))
        return cls(
            layout=layout,
            frame=frame,
            known=KnownMap(_on_device(free), _on_device(unexplored), None, layout.shape),
            trail=_marked(frame.cell_of(state.anchor.middle_of(state.visited)), side),
            ruled_out=_marked(_within(tiles.spacing / 2, given_up), side),
        )

    def graph(self, position: Point) -> Graph:
        """Make the graph on the host, for a robot at this position, without the nodes given up."""
        cell = self.cell(position)
        return jax.device_get(_graph(self.layout, self.known, cell, self.trail, self.ruled_out))

    def is_clear(self, start: Point, end: Point) -> bool:
        """Whether the robot has room all along the straight line."""
        return bool(_is_clear(self.layout, self.known.free, self.cell(start), self.cell(end)))

    def cell(self, point: Point) -> np.ndarray:
        return self.frame.cell_of(point).clip(0, self.layout.shape[0] - 1).astype(np.int32)

    def point(self, cell: Any) -> Point:
        x, y = self.frame.middle_of(cell).tolist()
        return x, y


def route(graph: Graph, goal: int) -> list[int] | None:
    """The nodes of the shortest route from the rover, or None if there is none."""
    onward = np.asarray(_onward(graph, np.int32(goal)))
    nodes = [int(graph.current)]
    while nodes[-1] != goal:
        if onward[nodes[-1]] < 0:
            return None
        nodes.append(int(onward[nodes[-1]]))
    return nodes[1:]


@jax.jit(static_argnums=0)
def _graph(
    layout: Tiles, known: KnownMap, position: jax.Array, trail: jax.Array, ruled_out: jax.Array
) -> Graph:
    built = roadmap.build(layout, known, jnp.array(layout.shape, jnp.int32), position)
    return join(layout, built, known, position, trail, ruled_out).with_map(known)


@jax.jit(static_argnums=0)
def _is_clear(layout: Tiles, free: jax.Array, start: jax.Array, end: jax.Array) -> jax.Array:
    passable = layout.passable(free)
    clear = lines.are_clear(passable, layout.shape[1], start[None], end[None])
    return clear[0] & bitmap.get(passable, end)


@jax.jit
def _onward(graph: Graph, goal: jax.Array) -> jax.Array:
    """Each node's next on the way to the goal, or -1 (int32[N])."""
    numbers = jnp.arange(len(graph.nodes), dtype=jnp.int32)
    distances = routes.distances_to_node(graph, goal)
    totals = routes.lengths_from(graph, numbers) + distances[graph.neighbours]
    return jnp.where(distances < jnp.inf, graph.neighbours[numbers, totals.argmin(1)], -1)


def _on_device(cells: np.ndarray) -> jax.Array:
    return jax.device_put(bitmap.pack_on_host(cells))


def _margins(free: np.ndarray, frame: Frame, anchor: Frame, tiles: Tiles) -> tuple[int, int]:
    """The columns and rows to add before the grid, which keep tiles and blocks where they were.

    Where free ground touches the grid's edge, there must also be room for the unknown beyond it.
    """
    period = math.lcm(tiles.spacing, tiles.block)
    shifts = -np.rint(frame.to_cells(anchor[:2])).astype(int) % period
    is_open = np.array([free[:, 0].any(), free[0].any()])
    lacking = np.maximum(tiles.leeway - shifts, 0) * is_open
    left, top = (shifts + lacking + -lacking % period).tolist()
    return left, top


def _clear_footprint(free: np.ndarray, walls: np.ndarray, cell: np.ndarray, radius: float) -> None:
    """Free the robot's own cell whatever the map says, and a LIDAR's blind spot too."""
    x, y = cell
    free[y, x] = True
    walls[y, x] = False
    reach = math.ceil(radius)
    square = np.s_[max(0, y - reach) : y + reach + 1, max(0, x - reach) : x + reach + 1]
    rows, columns = np.ogrid[square]
    height, width = free[square].shape
    under = np.hypot(columns[:, :width] - x, rows[:height] - y) <= radius
    if not walls[square][under].any():
        free[square] |= under


def _within(radius: float, cells: np.ndarray) -> np.ndarray:
    """List the int[m, 2] cells of the discs round int[n, 2] cells."""
    reach = int(radius)
    offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    disc = offsets[np.hypot(*offsets.T) <= radius]
    return (cells[:, None] + disc).reshape(-1, 2)


def _marked(cells: np.ndarray, side: int) -> np.ndarray:
    """Pack those of int[n, 2] cells that lie on the map."""
    x, y = cells[((cells >= 0) & (cells < side)).all(1)].T
    marked = np.zeros((side, side), bool)
    marked[y, x] = True
    return bitmap.pack_on_host(marked)
