"""Layers of cells on the host."""

import numpy as np
import pytest
from scipy import ndimage

from mars_jax.robots import cells


@pytest.mark.parametrize("shape", [(1, 9), (3, 2), (40, 57)])
@pytest.mark.parametrize("radius", [-1, 0, 0.9, 1, 1.5, 3.999, 4.5, 12])
def test_dilating_gives_the_cells_within_the_radius(shape, radius):
    layer = np.random.default_rng(0).random(shape) < 0.01
    layer[0, 0] = True
    expected = ndimage.distance_transform_edt(~layer) <= radius
    np.testing.assert_array_equal(cells.dilated(layer, radius), expected)


def test_spreading_is_nearly_round_and_stops_at_walls():
    within = np.ones((31, 31), bool)
    seeds = cells.marked(np.array([[15, 15]]), within.shape)
    distances = ndimage.distance_transform_edt(~seeds)
    reached = cells.spread(seeds, within, 12)
    assert reached[distances <= 11].all() and not reached[distances > 13].any()
    within[:, 17] = False
    assert not cells.spread(seeds, within, 12)[:, 17:].any()


def test_small_regions_have_no_number():
    layer = np.array([[1, 0, 1, 1, 0, 1, 1]], bool)
    numbers = cells.regions(layer, least=2)[0]
    assert numbers[0] == 0 and 0 != numbers[2] == numbers[3] != numbers[5] != 0


def test_sight_ends_at_an_opaque_cell_between_the_ends():
    opaque = cells.marked(np.array([[5, 0]]), (3, 10))
    places = np.array([[9, 0], [5, 0], [4, 0], [9, 2], [0, 0]])
    is_seen = cells.are_in_sight(opaque, np.zeros_like(places), places)
    assert is_seen.tolist() == [False, True, True, True, True]
