"""The terrain families, and pictures under `jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, LARGE, SMALL
from scipy import ndimage

import mars_jax
from mars_jax import agents
from mars_jax.variants.families import Caves, Maze, Rooms

KEYS = jax.random.split(KEY, 200)
# The least and the most of the map that is free, as docs/terrain.md states them.
SHARES = {"Maze": (0.7, 0.75), "Rooms": (0.75, 0.9), "Caves": (0.25, 0.8), "Mixed": (0.25, 0.95)}


def sampled(env, keys=KEYS):
    levels = jax.device_get(jax.jit(jax.vmap(env.sample_level))(keys))
    free = ~levels.obstacles
    assert free[np.arange(len(keys)), levels.start[:, 1], levels.start[:, 0]].all()
    assert {ndimage.label(each)[1] for each in free} == {1}
    return free, levels.start


@pytest.mark.slow
@pytest.mark.parametrize("name", SHARES)
@pytest.mark.in_ci("Maze", "Rooms", "Caves")
def test_a_family_is_one_region_with_a_free_random_start(name):
    free, starts = sampled(mars_jax.make(f"MarsExplorer-{name}-v0"))
    low, high = SHARES[name]
    assert low <= free.mean((1, 2)).min() and free.mean((1, 2)).max() <= high
    assert len(np.unique(free, axis=0)) == len(KEYS) and len(np.unique(starts, axis=0)) > 150


@pytest.mark.slow
@pytest.mark.parametrize("name", SHARES)
@pytest.mark.in_ci("Maze")
def test_frontier_wins(name):
    (summary,) = (
        mars_jax.evaluate(agents.frontier, env_id=f"MarsExplorer-{name}-v0").summary().values()
    )
    assert summary["success"].mean == 1


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2, 2), (3, 70), (33, 8), (130, 97)])
@pytest.mark.parametrize("terrain", [Maze(1, 0.3), Rooms(6, 3, 1), Caves(0.7, 1)], ids=str)
@pytest.mark.in_ci("shape1")
def test_any_size(terrain, shape):
    sampled(mars_jax.make(LARGE, terrain=terrain, grid_size=shape), KEYS[:40])


def test_a_maze_without_loops_is_a_tree():
    free, _ = sampled(mars_jax.make(LARGE, terrain=Maze(corridor=1, loops=0)), KEYS[:20])
    assert set(free.sum((1, 2))) == {2 * 21**2 - 1}


def test_a_fixed_start_gets_a_way_in():
    _, starts = sampled(mars_jax.make(LARGE, terrain="caves", start=(0, 40)), KEYS[:40])
    assert (starts == (0, 40)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "mode"),
    [(SMALL, "world_true"), (SMALL, "aperture"), ("MarsForager-TwoBiome-v0", "aperture_reward")],
)
def test_pictures_under_jit_and_vmap_are_those_of_the_host(env_id, mode):
    env = mars_jax.make(env_id, aperture_size=5)
    states = jax.vmap(env.reset)(KEYS[:2])[1]
    traced = jax.jit(jax.vmap(lambda state: env.render(state, render_mode=mode, scale=8)))(states)
    alone = env.render(jax.tree.map(lambda x: x[1], states), render_mode=mode, scale=8)
    assert traced.dtype == jnp.uint8 and np.abs(traced[1] - alone.astype(int)).max() <= 1
