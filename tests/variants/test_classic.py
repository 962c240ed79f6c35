import classic_oracle
import jax
import numpy as np
import pytest
from helpers import KEY, assert_replays, drawn, recordings, termination, walk
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import mars_jax
from mars_jax import agents

CLASSIC = "MarsExplorer-Classic-v0"


def maps(count, env_id=CLASSIC, **overrides):
    env = mars_jax.make(env_id, **overrides)
    return np.asarray(jax.vmap(env.reset)(jax.random.split(KEY, count))[1].obstacles)


def assert_uniform(values, span):
    found, counts = np.unique(values, return_counts=True)
    assert found.tolist() == list(span) and stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("record", recordings("classic_episodes"))
def test_recorded_episode(record):
    obstacles = np.array([list(row) for row in record["map"]]) == "#"
    env = mars_jax.make(CLASSIC, grid_size=len(obstacles), max_steps=record["max_steps"])
    assert_replays(env, env.reset_map(obstacles)[1], record)


@pytest.mark.slow
@settings(max_examples=4)
@given(
    st.integers(2, 70),
    st.integers(1, 12),
    st.integers(1, 100).filter(lambda rays: rays % 3),
    st.integers(0, 999),
)
@example(21, 6, 32, 0)
@example(65, 32, 40, 1)
def test_the_sensor_at_both_parities_and_along_the_edges(side, reach, rays, seed):
    random = np.random.default_rng(seed)
    places = {0, 1, side // 2 - 1, side // 2, side - 2, side - 1}
    positions = [(x, y) for x in places for y in places]
    obstacles = random.random((len(positions), side, side)) < 0.12
    for one, (x, y) in zip(obstacles, positions, strict=True):
        one[y, x] = False
    env = mars_jax.make(CLASSIC, grid_size=side, lidar_range=reach, lidar_channels=rays, margin=0)
    reset = jax.jit(jax.vmap(lambda one, start: env.reset_map(one, start=start)[1].explored))
    expected = [
        classic_oracle.scan(*case, reach, rays) for case in zip(obstacles, positions, strict=True)
    ]
    np.testing.assert_array_equal(reset(obstacles, np.array(positions)), expected)


def test_the_order_of_endings():
    env, state = drawn("@...", "....", "....", "....", env_id=CLASSIC, lidar_range=1, max_steps=1)
    late, rewards, _ = walk(env, state, "RU")
    assert (termination(late), int(late.time), rewards[1]) == ("max_steps", 2, pytest.approx(-0.2))
    for goal, ending in (
        (0.25, "out_of_bounds"),
        (0.24, "exploration_complete"),
    ):  # 4 of 16 are seen.
        crashed, *_ = walk(env, state, "U", env.default_params.replace(coverage_goal=goal))
        assert (termination(crashed), int(crashed.time)) == (ending, 1)


def test_scattered_anchors_keep_the_margin():
    found = maps(6000, num_obstacles=1, margin=3)
    assert (found.sum((1, 2)) == 4).all()
    for axis in 1, 2:
        assert_uniform(found.any(axis).argmax(1), range(3, 17))


def test_lattice_anchors_and_sides():
    found = maps(6000, lattice=3, lattice_noise=2, lattice_size=4, margin=2, grid_size=32)
    middle = found[:, 10:22, 10:22]  # Round the node at 15.5, cut to 15.
    for axis in 1, 2:
        assert_uniform(middle.any(axis).argmax(1) + 10, range(13, 17))
        assert_uniform(middle.any(axis).sum(1), range(1, 4))


def test_the_start_is_kept_free_wherever_it_is():
    found = maps(200, "MarsExplorer-Classic-42-v0")
    assert found.sum((1, 2)).max() == 36 and not found[:, [0, 0, 1], [0, 1, 0]].any()
    env = mars_jax.make(CLASSIC, start=(4, 9), num_obstacles=400)
    observation, state = env.reset(KEY)
    assert state.position.tolist() == [4, 9] and env.action_mask(state).all()
    assert observation.shape == (21, 21, 1) and observation[9, 4, 0] == np.float32(0.6)


def test_the_twelve_levels():
    configs = [mars_jax.make(CLASSIC, level=level).config for level in range(1, 13)]
    found = [
        (c.lattice, c.lattice_noise, c.lattice_size, c.bonus_reward, c.collision_reward)
        for c in configs
    ]
    assert found == [
        (3, noise, size, end, -end) for noise in (1, 2, 3) for size in (2, 4) for end in (0, 400)
    ]
    assert mars_jax.make(CLASSIC, level=2, coverage_goal=0.9).default_params.coverage_goal == 0.9


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"grid_size": (21, 22)}, "need a square map"),
        ({"lattice": 20}, "lattice, on a map of side 21 with margin 1, must be from 1 to 19"),
        ({"lattice_size": 1}, "lattice_size must be from 2"),
        ({"margin": 11}, "margin"),
        ({"start": (21, 0)}, "start must be from 0 to 20"),
        ({"level": 13}, "level must be from 1 to 12"),
    ],
)
def test_mistakes_are_named(overrides, cause):
    with pytest.raises(ValueError, match=cause):
        mars_jax.make(CLASSIC, **overrides)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["frontier", "utility", "ppo"])
@pytest.mark.in_ci("frontier")
def test_agents_play_it_unchanged(agent):
    results = mars_jax.evaluate(getattr(agents, agent), env_id=CLASSIC, episodes=40)
    assert results.summary()[CLASSIC]["success"].mean >= 0.95


@pytest.mark.slow
def test_eval_takes_an_id_without_tasks(cli):
    status, out, _ = cli("eval", "--env", CLASSIC, "--episodes", 40)
    assert status == 0 and "n=40" in out
    with pytest.raises(ValueError, match="no fixed tasks"):
        mars_jax.make(CLASSIC).reset_task(0)
