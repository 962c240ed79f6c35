"""Each platform and batch size takes its own way through the step, to the same result."""

import functools

import chex
import jax
import numpy as np
import pytest
from helpers import KEY, LARGE, SMALL

import mars_jax
from benchmarks import accelerators
from mars_jax import agents
from mars_jax.core.sensor import Lidar
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import batching, prng, rays


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", accelerators.PROGRAMS)
def test_lowers_for_accelerators(name, platform):
    function, arguments = accelerators.PROGRAMS[name](64)
    text = jax.export.export(function, platforms=[platform])(*arguments).mlir_module()
    assert "popcnt" in text and "callback" not in text


@pytest.mark.slow
@pytest.mark.parametrize(("reach", "channels"), [(8, 32), (6, 32), (4, 32), (3, 7), (1, 1)])
def test_all_sweeps_agree(reach, channels):
    side, sensor = 2 * reach + 1, Lidar(reach, channels)
    words = np.random.default_rng(0).integers(2**side, size=(3, 500, side, 1), dtype=np.uint32)
    windows = np.bitwise_and.reduce(words)
    by_table = jax.jit(jax.vmap(functools.partial(rays.sweep_by_table, sensor)))(windows)
    np.testing.assert_array_equal(rays._sweep_by_rings(sensor, windows), by_table)


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "most_bytes"), [("cuda", 2**24), ("cuda", 0), ("tpu", 0)])
@pytest.mark.in_ci("cuda")
def test_an_accelerators_branches_play_as_the_cpus(platform, most_bytes, monkeypatch):
    env = mars_jax.make(LARGE, grid_size=(9, 41), lidar_range=3, num_obstacles=9, max_steps=7)

    def play():
        jax.clear_caches()
        return [mars_jax.collect(x, env, KEY, 40, 20) for x in (agents.random, agents.frontier)]

    def branch(*arguments, **branches):
        return branches.get(platform, branches["default"])(*arguments)

    expected = play()
    monkeypatch.setattr(jax.lax, "platform_dependent", branch)
    monkeypatch.setattr(batching, "_BYTES_WORTH_A_LOOP", most_bytes)
    found = play()
    jax.clear_caches()
    chex.assert_trees_all_equal(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(151, 97), (20, 700)])
def test_a_move_in_a_window_is_the_move_on_the_whole_map(shape):
    env = mars_jax.make(SMALL, grid_size=shape, num_obstacles=400, crash="block", start="random")
    random = np.random.default_rng(0)
    moves = random.integers(4, size=(24, 12)).repeat(6, 1)

    def play(key, moves):
        def step(state, action):
            _, state, reward, _, info = env.step_env(key, state, action)
            return state, (reward, info["coverage"])

        _, first = env.reset(key)
        assert first.tally is not None
        last, told = jax.lax.scan(step, first, moves)

        def scan(carry, action):
            position, seen = carry
            target = position + jax.numpy.array(DIRECTIONS)[action]
            position = jax.numpy.where(env.game.is_open(first, target), target, position)
            seen |= env.game.sensor(first.obstacle_bits, position, shape)
            return (position, seen), None

        (_, seen), _ = jax.lax.scan(scan, (first.position, first.explored_bits), moves)
        return last, seen, told[1][-1]

    last, seen, coverage = jax.jit(jax.vmap(play))(jax.random.split(KEY, 24), moves)
    np.testing.assert_array_equal(last.explored_bits, seen)
    np.testing.assert_allclose(coverage, last.explored.mean((1, 2)), rtol=1e-6)


@pytest.mark.parametrize("count", [1, 30, 32])
def test_the_written_out_generator_is_jaxs(count):
    for key in KEY, jax.random.PRNGKey(7), jax.random.key(7, impl="rbg"):
        assert (prng.words(key, count) == jax.random.bits(key, (count,), "uint32")).all()
    with jax.threefry_partitionable(False):
        assert (prng.words(KEY, count) == jax.random.bits(KEY, (count,), "uint32")).all()
