import jax
import numpy as np
import pytest
from helpers import KEY, LARGE, MEDIUM, SMALL
from scipy import stats

import mars_jax
from mars_jax.core import terrain
from mars_jax.kernels import bitmap


def key_drawn(env, count):
    return np.asarray(jax.vmap(env.reset)(jax.random.split(KEY, count))[1].obstacles)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "sides"), [((11, 11), (1, 2)), ((9, 41), (2, 3)), ((70, 40), (1, 6))]
)
def test_one_rectangle_has_uniform_independent_anchors_and_sides(shape, sides):
    maps = key_drawn(
        mars_jax.make(SMALL, grid_size=shape, num_obstacles=1, obstacle_size=sides), 20_000
    )
    rows, columns = maps.any(2), maps.any(1)
    y, x, tall, wide = rows.argmax(1), columns.argmax(1), rows.sum(1), columns.sum(1)
    whole = (y + sides[1] <= shape[0]) & (x + sides[1] <= shape[1])
    side = range(sides[0], sides[1] + 1)
    for values, span in (
        (x, range(1, shape[1] - 1)),
        (y, range(1, shape[0] - 1)),
        (tall[whole], side),
        (wide[whole], side),
    ):
        found, counts = np.unique(values, return_counts=True)
        assert found.tolist() == list(span)
        assert stats.chisquare(counts).pvalue > 1e-3
    draws = [x[whole], y[whole], tall[whole], wide[whole]]
    for i in range(4):
        for j in range(i):
            table = stats.contingency.crosstab(draws[i], draws[j]).count
            assert stats.chi2_contingency(table).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [SMALL, MEDIUM, LARGE])
def test_key_drawn_maps_resemble_seeded_ones(env_id):
    env = mars_jax.make(env_id)
    drawn = key_drawn(env, 2000)
    seeded = np.stack(
        [env.config.rectangles.from_seed(seed, env.game.shape) for seed in range(2000)]
    )
    assert stats.ks_2samp(drawn.sum((1, 2)), seeded.sum((1, 2)), method="asymp").pvalue > 1e-3
    assert np.abs(drawn.mean(0) - seeded.mean(0)).max() < 0.045  # Four standard errors and more.
    assert not drawn[:, 0].any() and not drawn[:, :, 0].any()


@pytest.mark.slow
@pytest.mark.parametrize(("count", "longest"), [(0, 3), (1, 70), (20, 70), (200, 70), (200, 5)])
def test_rectangles_are_painted_alike_whether_few_or_many(count, longest):
    shape = 90, 97
    boxes = terrain.draw_integers(
        KEY, [range(97), range(90), range(1, 4), range(1, longest + 1)], count
    )
    expected = np.zeros(shape, bool)
    for x, y, tall, wide in boxes.T.tolist():
        expected[y : y + tall, x : x + wide] = True
    painted = jax.jit(bitmap.rectangles, static_argnums=(1, 2))(boxes, longest, shape)
    np.testing.assert_array_equal(painted, bitmap.pack_on_host(expected))


@pytest.mark.slow
def test_the_largest_map_runs():
    env = mars_jax.make(LARGE, grid_size=1024, num_obstacles=18_000, lidar_range=32)
    observation, state, *_ = env.step(KEY, env.reset(KEY)[1], 3)
    assert observation.shape == (1024, 1024) and observation[0, 33] == 1 and observation[0, 34] == 0
    assert 0.09 < state.obstacles.mean() < 0.11
