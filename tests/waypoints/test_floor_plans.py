"""The terrains that are like real buildings."""

import jax
import numpy as np
import pytest
from helpers import BUILDING, KEY
from scipy import ndimage

import mars_jax
from benchmarks import floor_plans
from mars_jax import agents

pytestmark = pytest.mark.slow

TERRAINS = ["offices", "warehouse"]


def levels_of(terrain, count, **keywords):
    env = mars_jax.make(BUILDING, terrain=terrain, **keywords)
    return [env.sample_level(key) for key in jax.random.split(KEY, count)]


@pytest.mark.parametrize("terrain", TERRAINS)
@pytest.mark.parametrize("shape", [(160, 400), (300, 90), (40, 40)])
@pytest.mark.in_ci("shape0")
def test_the_floor_is_one_region_inside_a_wall_and_each_key_draws_another(terrain, shape):
    plans = [np.asarray(level.obstacles) for level in levels_of(terrain, 30, grid_size=shape)]
    for walls in plans:
        assert walls.shape == shape and ndimage.label(~walls)[1] == 1
        assert walls[[0, -1]].all() and walls[:, [0, -1]].all()
    assert np.mean(plans) < 0.5
    assert len({walls.tobytes() for walls in plans}) > 20


def test_offices_have_the_rooms_doors_and_corridors_of_real_ones():
    levels = levels_of("offices", floor_plans.GENERATED, grid_size=floor_plans.SHAPE)
    measured = map(floor_plans.measured, levels)
    rooms, doors, corridors = (np.median(np.concatenate(x)) for x in zip(*measured, strict=True))
    # The medians of the KTH plans and of the Radish maps, give or take a cell for the widths.
    assert 6.5 < rooms < 12.4
    assert 0.6 < doors < 1.0
    assert 1.4 < corridors < 2.1


def test_finer_cells_draw_the_same_building():
    (usual,) = levels_of("offices", 1, grid_size=(160, 400))
    (fine,) = levels_of("offices", 1, grid_size=(320, 800), metres_per_cell=0.05)
    np.testing.assert_array_equal(fine.obstacles, np.kron(usual.obstacles, np.ones((2, 2), bool)))


@pytest.mark.parametrize("terrain", TERRAINS)
def test_the_rover_reaches_most_of_the_floor_and_utility_wins(terrain):
    env = mars_jax.make(BUILDING, terrain=terrain, grid_size=(140, 260))
    rows = mars_jax.evaluate(agents.utility, env=env, episodes=8).rows()
    assert {row["termination"] for row in rows} == {"exploration_complete"}
    assert np.mean([row["mapped_m2"] for row in rows]) > 0.6 * 14 * 26
