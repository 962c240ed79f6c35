"""A doorway that the rover passes with two cells to spare is not lost between the nodes."""

import functools

import jax
import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

from mars_jax.kernels import bitmap
from mars_jax.mapping import joining, surveying
from mars_jax.mapping.layouts import Tiles
from mars_jax.mapping.scanned import Scanned

pytestmark = pytest.mark.slow


@functools.partial(jax.jit, static_argnums=0)
def graph_of(layout, free, position):
    nothing = bitmap.pack(free & ~free)
    scanned = Scanned(bitmap.pack(free | ~free), bitmap.pack(~free), layout.shape)
    whole = surveying.build(layout, scanned, nothing, np.int32(free.shape), position)
    return joining.place_rover(layout, whole, scanned, position)


def is_lost(layout, random, degrees):
    """Two rooms, and a wall of any thickness between them whose door may be anywhere."""
    side = layout.shape[0]
    thickness = random.choice([1.5, 2, 3, 4, 6, 10, 20, 35])
    width = 2 * layout.radius + 3
    middle = side / 2 + random.uniform(-1, 1, 2) * layout.spacing / 2
    y, x = np.indices(layout.shape) - middle[::-1, None, None]
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    ahead, aside = x * cosine + y * sine, y * cosine - x * sine
    if degrees % 90:  # The corners of slanting cells jut into the doorway.
        width += 1
    free = (abs(ahead) > thickness / 2) | (abs(aside) < width / 2)

    found = jax.device_get(graph_of(layout, free, np.int32([side // 2, 0])))
    sources, slots = np.nonzero(found.neighbours[:-1] >= 0)
    edges = coo_array(
        (np.ones(len(slots)), (sources, found.neighbours[sources, slots])), (layout.count,) * 2
    )
    _, parts = csgraph.connected_components(edges, connection="strong")
    depth = np.where(found.known[:-1], (found.nodes[:-1] - middle) @ [cosine, sine], np.nan)
    first, second = (parts[np.nanargmin(abs(depth - way * side / 3))] for way in (-1, 1))
    return first != second


@pytest.mark.parametrize(("radius", "spacing"), [(4, 16), (2, 8), (0, 8)])
@pytest.mark.in_ci("4-16")
def test_both_rooms_are_in_one_graph(radius, spacing):
    layout = Tiles((128, 128), 100, radius, spacing)
    random = np.random.default_rng(radius)
    assert not any(is_lost(layout, random, degrees) for degrees in [0, 90] * 150)
    slanting = [is_lost(layout, random, degrees) for degrees in random.uniform(0, 180, 500)]
    assert np.mean(slanting) <= 0.01
