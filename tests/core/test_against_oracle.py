import jax
import numpy as np
import oracle
import pytest
from helpers import KEY, SMALL, cells, termination
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mars_jax
from mars_jax.core import terrain

sides = st.integers(2, 70)
seeds = st.integers(0, 2**32 - 1)


def make(height, width, reach, rays, **overrides):
    return mars_jax.make(
        SMALL, grid_size=(height, width), lidar_range=reach, lidar_channels=rays, **overrides
    )


@pytest.mark.slow
@settings(max_examples=12)
@given(sides, sides, st.integers(1, 32), st.integers(1, 360), seeds)
@example(5, 31, 8, 32, 0)
@example(33, 32, 15, 33, 1)
@example(32, 33, 16, 64, 2)
@example(7, 64, 31, 12, 3)
@example(66, 65, 32, 360, 4)
@example(2, 2, 1, 1, 5)
@example(3, 1024, 6, 7, 6)
@example(1024, 3, 4, 32, 7)
def test_scans_at_corners_edges_and_word_boundaries(height, width, reach, rays, seed):
    random = np.random.default_rng(seed)
    xs = {0, 31, 32, 63, 64, width - 1, *random.integers(width, size=2).tolist()}
    ys = {0, height - 1, *random.integers(height, size=2).tolist()}
    positions = [(x, y) for x in xs if x < width for y in ys]
    maps = random.random((len(positions), height, width)) < random.choice(
        [0.02, 0.1, 0.3], (len(positions), 1, 1)
    )
    for obstacles, (x, y) in zip(maps, positions, strict=True):
        obstacles[y, x] = False
    env = make(height, width, reach, rays)
    reset = jax.jit(jax.vmap(lambda obstacles, start: env.reset_map(obstacles, start=start)[1]))
    states = jax.device_get(reset(maps, np.array(positions)))
    for obstacles, position, explored in zip(maps, positions, states.explored, strict=True):
        assert cells(explored) == oracle.scan(
            cells(obstacles), height, width, position, reach, rays
        )
    np.testing.assert_array_equal(states.obstacles, maps)
    # No stray bit lies past the last column, where it would count as explored.
    np.testing.assert_array_equal(states.explored_cells, states.explored.sum((1, 2)))


@pytest.mark.slow
@settings(max_examples=6)
@given(st.integers(2, 12), sides, st.integers(1, 9), st.integers(1, 70), seeds)
@example(4, 31, 8, 32, 0)
@example(6, 32, 3, 8, 1)
@example(5, 33, 5, 20, 2)
@example(3, 64, 9, 36, 3)
@example(4, 65, 2, 4, 4)
@example(5, 4, 2, 16, 5)
def test_whole_episodes(height, width, reach, rays, seed):
    random = np.random.default_rng(seed)
    env = make(height, width, reach, rays, max_steps=40)
    for _ in range(6):
        obstacles = random.random((height, width)) < 0.12
        x, y = start = int(random.integers(width)), int(random.integers(height))
        obstacles[y, x] = False
        episode = oracle.Episode(cells(obstacles), height, width, reach, rays, 40, start)
        _, state = env.reset_map(obstacles, start=start)
        for _ in range(43):
            safe = [episode.crash(action) is None for action in range(4)]
            assert env.action_mask(state).tolist() == safe
            weights = np.where(safe, 1, 0.05)
            action = int(random.choice(4, p=weights / weights.sum()))
            observation, state, reward, terminated, _ = env.step_env(KEY, state, action)
            assert float(reward) == pytest.approx(episode.move(action), abs=1e-4)
            np.testing.assert_array_equal(observation, episode.observe())
            assert (int(state.time), termination(state)) == (
                episode.steps,
                episode.termination or "running",
            )
            assert bool(terminated) == (episode.termination not in (None, "max_steps"))


@settings(max_examples=60)
@given(sides, sides, st.integers(0, 40), st.integers(1, 5), st.integers(0, 80), seeds)
@example(2, 2, 3, 1, 0, 0)
@example(3, 3, 3, 2, 0, 2**32 - 1)
def test_seeded_terrain(height, width, count, smallest, spread, seed):
    sizes = smallest, smallest + spread
    found = terrain.Rectangles(count, sizes).from_seed(seed, (height, width))
    assert cells(found) == oracle.terrain(seed, height, width, count, *sizes)
