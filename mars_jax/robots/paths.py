"""Paths over the cells of a live map, which keep the robot's radius from its walls."""

import dataclasses
import math
from typing import Self

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from mars_jax.robots import cells
from mars_jax.robots.ground import Ground
from mars_jax.robots.occupancy import Point

# What a step costs, where one on safe ground costs 1.
_NEAR_AN_EDGE = 2
_IN_UNKNOWN = 5
_TIGHT = 10
_BARRED = 1e6
_WAY_OUT_M = 1.0
# Where the robot has stood it has room. So there a way out may be so many cells nearer to a wall
# than the robot is now, or as near as this share of its radius.
_CLOSING_IN = 0.8
_ON_THE_TRAIL = 0.7
_FIRST_REACH = 64
_MOVES = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y])


@dataclasses.dataclass(frozen=True)
class CostMap:
    """The float32[H, W] `costs` of driving over each cell. Routes are int[n, 2] cells."""

    costs: np.ndarray

    @classmethod
    def of(cls, ground: Ground, barred: np.ndarray) -> Self:
        """Work out the costs. No route crosses the bool[H, W] `barred` cells."""
        costs = np.full(barred.shape, _IN_UNKNOWN, np.float32)
        costs[ground.floor] = _NEAR_AN_EDGE
        costs[ground.safe] = 1
        costs[~ground.roomy] = _TIGHT
        costs[~ground.drivable | barred] = _BARRED
        return cls(costs)

    def is_open(self, cell: np.ndarray) -> bool:
        return bool(
            cells.are_within(cell, self.costs.shape) and cells.at(self.costs, cell) < _BARRED
        )

    def to_nearest(self, start: np.ndarray, goals: np.ndarray, most: float) -> np.ndarray | None:
        """Find a cheap route to the nearest of the bool[H, W] goals.

        It searches ever larger squares round the start, up to `most` cells each way.
        """
        reach = min(most, _FIRST_REACH)
        while True:
            window = _window(start, start, reach)
            route = _cheapest(self.costs[window], start - _corner(window), goals[window])
            if route is not None and (len(route) <= reach or reach >= most):
                return route + _corner(window)
            if reach >= most:
                return None
            reach = min(most, 2 * reach if route is None else len(route))

    def to_cell(self, start: np.ndarray, goal: np.ndarray, margin: float) -> np.ndarray | None:
        """Find the cheapest route to a cell, which strays no further than a margin."""
        window = _window(start, goal, margin)
        costs = self.costs[window]
        goals = cells.marked((goal - _corner(window))[None], costs.shape)
        route = _cheapest(costs, start - _corner(window), goals)
        return None if route is None else route + _corner(window)

    def straightened(self, route: np.ndarray) -> np.ndarray:
        """Keep of a float[n, 2] route only the corners that no straight line can cut as cheaply."""
        lengths = np.diff(lengths_along(route))
        costs = cells.at(self.costs, np.rint(route).astype(int))
        so_far = np.r_[0, np.cumsum(lengths * (costs[1:] + costs[:-1]) / 2)]
        corners = [0]
        while corners[-1] < len(route) - 1:
            last = corners[-1]
            ahead = self._line_costs(route[last], route[last + 1 :])
            is_as_cheap = ahead <= 1.05 * (so_far[last + 1 :] - so_far[last]) + 1
            corners.append(last + 1 + int(np.flatnonzero(is_as_cheap).max(initial=0)))
        return route[corners]

    def _line_costs(self, start: np.ndarray, ends: np.ndarray) -> np.ndarray:
        lengths = np.hypot(*(ends - start).T)
        steps = 2 * math.ceil(lengths.max()) + 1
        shares = np.arange(1, steps + 1)[:, None, None] / steps
        x, y = np.moveaxis(start + shares * (ends - start), -1, 0)
        return lengths * ndimage.map_coordinates(self.costs, (y, x), order=1).mean(0)


def lengths_along(route: np.ndarray) -> np.ndarray:
    """The float[n] length from the start of a [n, 2] route to each of its points."""
    return np.r_[0, np.hypot(*np.diff(route, axis=0).T).cumsum()]


def way_out(ground: Ground, position: Point) -> np.ndarray | None:
    """Find a short route from the robot's cell to drivable ground, or None if there is none.

    From a gap that has proved too narrow, it leads back to where the robot has been most.
    """
    start = ground.frame.cell_of(position)
    if cells.at(ground.roomy, start):
        return start[None]
    window = _window(start, start, ground.in_cells(_WAY_OUT_M) + ground.tiles.radius)
    costs = _costs_of_leaving(ground, position, window)
    regions = ground.regions[window]
    pieces, _ = ndimage.label(ground.drivable[window])
    visits = np.bincount(cells.at(ground.regions, ground.trail), minlength=regions.max() + 1)
    visits[0] = -1
    for wanted in (regions > 0) & (visits[regions] == visits[regions].max()), regions > 0:
        goals = np.isin(pieces, pieces[wanted]) & ground.floor[window]
        if (route := _cheapest(costs, start - _corner(window), goals)) is not None:
            return route + _corner(window)
    return start[None] if cells.at(ground.drivable, start) else None


def _costs_of_leaving(ground: Ground, position: Point, window: tuple[slice, slice]) -> np.ndarray:
    """Bar the walls, but for the nearest way out of one, and all nearer to them than the robot."""
    walls = ground.walls[window]
    if walls.all() or not walls.any():
        return np.where(walls, _BARRED, 1.0)
    exact = ground.frame.to_cells(position) - _corner(window)
    here = exact.astype(int)
    own_clearance = np.hypot(*(cells.listed(walls) + 0.5 - exact).T).min()
    depth = cells.at(ndimage.distance_transform_edt(walls), here)
    own_place = cells.dilated(cells.marked(here[None], walls.shape), depth + 1 if depth else 0)

    clearance = ndimage.distance_transform_edt(~walls)
    least = min(own_clearance, ground.least_clearance)
    least_on_trail = min(own_clearance - _CLOSING_IN, _ON_THE_TRAIL * ground.least_clearance)
    is_clear = clearance >= np.where(ground.stood_on[window], least_on_trail, least)
    is_allowed = (is_clear & ~walls) | own_place
    return np.where(is_allowed, 1 + np.maximum(ground.tiles.radius - clearance, 0), _BARRED)


def _window(first: np.ndarray, second: np.ndarray, margin: float) -> tuple[slice, slice]:
    left, top = np.maximum(np.minimum(first, second) - int(margin), 0)
    right, bottom = np.maximum(first, second) + int(margin) + 1
    return np.s_[top:bottom, left:right]


def _corner(window: tuple[slice, slice]) -> np.ndarray:
    return np.array([window[1].start, window[0].start])


def _cheapest(costs: np.ndarray, start: np.ndarray, goals: np.ndarray) -> np.ndarray | None:
    """Find the route to the cheapest of the goals, by moves to the eight cells round each."""
    labels, _ = ndimage.label(costs < _BARRED)
    is_reached = (labels == cells.at(labels, start)) & (labels > 0)
    if not (goals & is_reached).any():
        return None
    places = cells.listed(is_reached)
    source = np.flatnonzero((places == start).all(1))[0]
    graph = _graph_of(is_reached, costs)
    totals, before = csgraph.dijkstra(graph, indices=source, return_predecessors=True)

    route = [np.where(goals[is_reached], totals, np.inf).argmin()]
    while route[-1] != source:
        route.append(before[route[-1]])
    return places[route[::-1]]


def _graph_of(is_node: np.ndarray, costs: np.ndarray) -> sparse.csr_array:
    """Join bool[H, W] cells to those round them. A move that would cut a corner stays in place."""
    padded = np.pad(is_node, 1)
    flat = np.flatnonzero(padded).astype(np.int32)
    own = np.arange(len(flat), dtype=np.int32)
    numbers = np.full(padded.size, -1, np.int32)
    numbers[flat] = own
    across, down = (_MOVES * (1, padded.shape[1])).astype(np.int32).T
    neighbours = numbers.take(flat[:, None] + across + down)
    is_move = neighbours >= 0
    for side in across, down:
        is_move &= padded.take(flat[:, None] + side)
    neighbours = np.where(is_move, neighbours, own[:, None])
    weights = costs[is_node][:, None] * np.hypot(*_MOVES.T)
    rows = np.arange(0, neighbours.size + 1, len(_MOVES), dtype=np.int32)
    return sparse.csr_array((weights.ravel(), neighbours.ravel(), rows), (len(flat), len(flat)))
