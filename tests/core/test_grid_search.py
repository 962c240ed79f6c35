"""The one search over a grid, against SciPy's."""

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec
from scipy.sparse import coo_array, csgraph

from mars_jax.agents import searches
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import bitmap, grid_search


def moves_from(seeds, free, wrap):
    numbers = np.arange(free.size).reshape(free.shape)
    pairs = []
    for axis in 0, 1:
        joined = free & np.roll(free, -1, axis)
        if not wrap:
            joined.swapaxes(0, axis)[-1] = False
        pairs.append([numbers[joined], np.roll(numbers, -1, axis)[joined]])
    ends = np.concatenate(pairs, 1)
    edges = coo_array((np.ones(ends.shape[1]), tuple(ends)), (free.size,) * 2)
    found = csgraph.dijkstra(edges, False, numbers[seeds], unweighted=True, min_only=True)
    return found.reshape(free.shape)


@pytest.mark.parametrize(("shape", "wrap"), [((9, 70), False), ((9, 70), True), ((7, 32), True)])
def test_a_wave_stops_at_the_nearest_goal_or_when_it_is_spent(shape, wrap):
    @jax.jit
    def search(*maps):
        width = shape[1] if wrap else None
        return grid_search.spread_until(*map(bitmap.pack, maps), torus_width=width)

    random = np.random.default_rng(0)
    for _ in range(30):
        free = random.random(shape) < 0.7
        seeds, goals = free & (random.random((2, *shape)) < 0.015)
        if seeds.any():
            moves = moves_from(seeds, free, wrap)
            reached = bitmap.unpack(search(seeds, free, goals).reached, shape[1])
            np.testing.assert_array_equal(reached, moves <= moves[goals].min(initial=free.size))


def test_a_search_that_is_continued_knows_the_distances():
    free = np.random.default_rng(2).random((12, 45)) < 0.75
    seeds = free & (np.arange(45) == 20)
    moves = moves_from(seeds, free, wrap=False)
    wave = grid_search.Wave.keeping_distances(bitmap.pack(seeds))
    for most in 3, 9, 500:
        wave = wave.spread(bitmap.pack(free), most_moves=most)
        np.testing.assert_array_equal(wave.distances(45), np.where(moves <= most, moves, 0))
        assert wave.goes_on == (most < 500)


@pytest.mark.parametrize("wrap", [False, True])
def test_a_forager_heads_for_the_best_object_that_it_can_reach(wrap):
    search = jax.jit(searches.search, static_argnums=(4, 5))
    random = np.random.default_rng(1)
    here = np.array([0, 3], np.int32)
    checked = 0
    for _ in range(60):
        walls = random.random((8, 40)) < 0.3
        worth = np.float32(random.choice([0, -1, 1, 2, 3], walls.shape, p=[0.9, *[0.025] * 4]))
        walls[3, 0] = worth[3, 0] = 0
        free = ~walls & (worth >= 0)
        is_here = np.arange(walls.size).reshape(walls.shape) == 120
        best = worth[np.isfinite(moves_from(is_here, free, wrap))].max()
        if best > 0:
            moves = moves_from(free & (worth == best), free, wrap)
            x, y = here + DIRECTIONS[search(jax.random.key(0), worth, walls, here, wrap, True)]
            assert (wrap or x >= 0) and moves[y, x] == moves[3, 0] - 1
            checked += 1
    assert checked > 20


def test_it_runs_under_a_users_shard_map():
    mesh, split = Mesh(jax.devices()[:1], ("i",)), PartitionSpec("i")
    free = bitmap.pack(np.arange(40) < np.array([5, 35])[:, None, None])

    def flood(free):
        return bitmap.count(grid_search.flood(bitmap.single(np.zeros(2, np.int32), (1, 40)), free))

    sharded = jax.shard_map(jax.vmap(flood), mesh=mesh, in_specs=split, out_specs=split)
    assert jax.jit(sharded)(free).tolist() == [5, 35]
