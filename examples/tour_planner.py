"""A planner in NumPy and SciPy that follows the shortest tour through the clusters of frontiers.

python tour_planner.py [TIER]
mars-jax eval --agent tour_planner.py:TourPlanner --env MarsExplorer-Rooms-v0
"""

import itertools
import sys

import numpy as np
from scipy import ndimage, sparse

import mars_jax
from mars_jax import Cell

CLUSTER_SIDE = 8  # A longer frontier is cut into pieces, since one scan cannot clear it.
MOST_CLUSTERS = 24
ACTIONS = {(-1, 0): 0, (1, 0): 1, (0, -1): 2, (0, 1): 3}  # By (dy, dx).


class TourPlanner:
    """It keeps to its path until the goal is no longer a frontier, and then plans a new tour."""

    def __init__(self) -> None:
        self.path: list[tuple[int, int]] = []  # (y, x) cells, with the goal first.

    def __call__(self, obs: np.ndarray) -> int:
        rover = tuple(np.argwhere(obs == Cell.ROVER)[0])
        free = (obs != Cell.UNEXPLORED) & (obs != Cell.OBSTACLE)
        regions, _ = ndimage.label(free)
        reachable = (regions == regions[rover]) & (obs != Cell.ROVER)
        frontiers = reachable & ndimage.binary_dilation(obs == Cell.UNEXPLORED)
        if not self.path or not frontiers[self.path[0]]:
            self.path = plan(free, rover, frontiers if frontiers.any() else reachable)
        y, x = self.path.pop()
        return ACTIONS[y - rover[0], x - rover[1]]


def plan(free: np.ndarray, rover: tuple, frontiers: np.ndarray) -> list[tuple[int, int]]:
    """The path to the first stop of the tour, from its end back."""
    graph, start = grid_graph(free), np.ravel_multi_index(rover, free.shape)
    distance, previous = sparse.csgraph.dijkstra(graph, False, start, return_predecessors=True)
    goals = sorted(cluster_centres(frontiers), key=distance.__getitem__)[:MOST_CLUSTERS]
    stops = [start, *goals]
    tour = shortest_tour(sparse.csgraph.dijkstra(graph, False, stops)[:, stops])
    cell, path = stops[tour[1]], []
    while cell != start:
        path.append(divmod(int(cell), free.shape[1]))
        cell = previous[cell]
    return path


def grid_graph(free: np.ndarray) -> sparse.csr_array:
    """An edge between each two free neighbours. Cells are numbered in reading order."""
    cells = np.arange(free.size, dtype=np.int32).reshape(free.shape)
    across, down = cells[:, :-1][free[:, :-1] & free[:, 1:]], cells[:-1][free[:-1] & free[1:]]
    ends = np.r_[across, down], np.r_[across + 1, down + free.shape[1]]
    return sparse.csr_array((np.ones(len(ends[0])), ends), shape=(free.size, free.size))


def cluster_centres(frontiers: np.ndarray) -> list[int]:
    """For each piece of each connected frontier, the number of the cell nearest to its middle."""
    cells, (labels, _) = np.argwhere(frontiers), ndimage.label(frontiers, np.ones((3, 3)))
    _, piece = np.unique(
        np.c_[labels[frontiers], cells // CLUSTER_SIDE], axis=0, return_inverse=True
    )
    pieces = (cells[piece == number] for number in range(piece.max() + 1))
    centres = (each[abs(each - each.mean(0)).sum(1).argmin()] for each in pieces)
    return [np.ravel_multi_index(tuple(centre), frontiers.shape) for centre in centres]


def shortest_tour(distances: np.ndarray) -> list[int]:
    """From stop 0 through all, without returning: nearest neighbour first, and then 2-opt."""
    count = len(distances)
    between = np.pad(distances, (0, 1)).tolist()  # A last stop, at no distance from any other.
    tour = [0]
    while len(tour) < count:
        tour.append(min(set(range(count)) - set(tour), key=between[tour[-1]].__getitem__))
    tour.append(count)
    improved = True
    while improved:
        improved = False
        for i, j in itertools.combinations(range(1, count), 2):
            a, b, c, d = tour[i - 1], tour[i], tour[j], tour[j + 1]
            if between[a][c] + between[b][d] < between[a][b] + between[c][d]:
                tour[i : j + 1], improved = tour[i : j + 1][::-1], True
    return tour[:-1]


if __name__ == "__main__":
    tier = sys.argv[1] if len(sys.argv) > 1 else "medium"
    print(mars_jax.evaluate(mars_jax.PythonPolicy(TourPlanner), tiers=tier))
