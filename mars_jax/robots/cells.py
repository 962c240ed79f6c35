"""Working with layers of bool[H, W] cells on the host, where any shape is as cheap as another."""

import math

import numpy as np
from scipy import ndimage

_LINES_AT_ONCE = 2048


def dilated(cells: np.ndarray, radius: float) -> np.ndarray:
    """The cells within a radius of a set one. SciPy's `binary_dilation` is far slower."""
    grown = np.zeros_like(cells)
    widened = cells.copy()
    width = 0
    for down in range(min(int(radius), len(cells) - 1), -1, -1):
        while math.hypot(width + 1, down) <= radius:
            width += 1
            widened[:, width:] |= cells[:, :-width]
            widened[:, :-width] |= cells[:, width:]
        grown[down:] |= widened[: len(cells) - down]
        grown[: len(cells) - down] |= widened[down:]
    return grown


def spread(seeds: np.ndarray, within: np.ndarray, length: float) -> np.ndarray:
    """The cells up to about so far from a seed, by ways over the cells `within`."""
    reached = seeds & within
    for step in range(int(length)):
        reached = dilated(reached, 1.5 if step % 3 == 2 else 1) & within
    return reached


def regions(cells: np.ndarray, least: float) -> np.ndarray:
    """Number the connected regions, as int32[H, W]. Those with too few cells get 0."""
    labels, _ = ndimage.label(cells)
    sizes = np.bincount(labels.ravel())
    return np.where(sizes >= least, np.arange(len(sizes), dtype=np.int32), 0).take(labels)


def listed(cells: np.ndarray) -> np.ndarray:
    """List the set cells as int[n, 2] columns and rows."""
    rows, columns = np.divmod(np.flatnonzero(cells), cells.shape[1])
    return np.stack([columns, rows], 1)


def are_within(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return ((places >= 0) & (places < shape[::-1])).all(-1)


def marked(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Set those of int[n, 2] columns and rows that lie within the shape."""
    cells = np.zeros(shape, bool)
    x, y = places[are_within(places, shape)].T
    cells[y, x] = True
    return cells


def at(layer: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Read a layer at int[..., 2] columns and rows."""
    return layer[places[..., 1], places[..., 0]]


def holds(layer: np.ndarray, place: np.ndarray) -> bool:
    """Whether an int[2] place is on a layer, and set."""
    return bool(are_within(place, layer.shape) and at(layer, place))


def thinned(places: np.ndarray, side: int, offset: np.ndarray) -> np.ndarray:
    """Keep the first of int[n, 2] places in each square. An int[2] offset lines the squares up."""
    x, y = ((places + offset) // side).T
    _, firsts = np.unique(y * 2**32 + x, return_index=True)
    return places[firsts]


def are_in_sight(opaque: np.ndarray, eyes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Whether no opaque cell lies between int[n, 2] eyes and their places, as bool[n]."""
    is_clear = np.ones(len(eyes), bool)
    for first in range(0, len(eyes), _LINES_AT_ONCE):
        some = slice(first, first + _LINES_AT_ONCE)
        starts = (eyes[some].T + 0.5).astype(np.float32)
        offsets = (places[some] - eyes[some]).T.astype(np.float32)
        shares = np.linspace(0, 1, int(abs(offsets).max()) + 1, dtype=np.float32)[1:-1, None]
        x, y = (starts[:, None] + shares * offsets[:, None]).astype(np.int32)
        is_clear[some] = ~opaque.take(y * opaque.shape[1] + x).any(0)
    return is_clear
