"""Random starts, blocked crashes, slips and thinned terrain."""

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from helpers import KEY, LARGE, MEDIUM, RIGHT, SMALL, cells, drawn, termination, walk

import mars_jax
from mars_jax import Level, agents

CLASSIC = "MarsExplorer-Classic-v0"
KEYS = jax.random.split(KEY, 2000)


def test_a_random_start_is_uniform_over_the_largest_region():
    level = Level(np.array([[0, 1, 0, 0, 1, 0], [0, 1, 0, 1, 1, 1], [1, 1, 0, 1, 0, 0]]))
    env = mars_jax.make(SMALL, levels=[level], start="random")
    starts, counts = np.unique(jax.vmap(env.sample_level)(KEYS).start, axis=0, return_counts=True)
    assert starts.tolist() == [[2, 0], [2, 1], [2, 2], [3, 0]] and counts.min() > 430


def test_a_fixed_start_is_kept_free_and_holds_on_tasks():
    env = mars_jax.make(SMALL, start=(5, 6))
    states = jax.vmap(env.reset)(KEYS[:200])[1]
    assert not states.done.any() and (states.position == np.array([5, 6])).all()
    assert mars_jax.make(SMALL, start=(4, 0)).reset_task(0)[1].position.tolist() == [4, 0]
    with pytest.raises(ValueError, match=r"is an obstacle, or off the map, in mars_small_"):
        mars_jax.evaluate(agents.random, tiers="small", start=(5, 6))


def test_a_blocked_crash_pays_and_counts_but_ends_nothing():
    rules = {"crash": "block", "max_steps": 3, "collision_reward": -7, "lidar_range": 1}
    state, rewards, _ = walk(*drawn("@#....", "......", **rules), "RUR")
    assert (rewards, termination(state), state.position.tolist()) == (
        [-7, -400, -7],
        "max_steps",
        [0, 0],
    )
    assert walk(*drawn("@#....", "......", **rules, reward="coverage"), "RUR")[1][:2] == [0, 0]


def test_a_slip_goes_to_either_side():
    env, state = drawn(".....", "..@..", ".....", lidar_range=1)
    params = env.default_params.replace(slip=0.4)
    after = jax.vmap(env.step_env, (0, None, None, None))(KEYS, state, RIGHT, params)[1]
    places, counts = np.unique(after.position, axis=0, return_counts=True)
    assert places.tolist() == [[2, 0], [2, 2], [3, 1]]
    np.testing.assert_allclose(counts / len(KEYS), [0.2, 0.2, 0.6], atol=0.03)


@pytest.mark.slow
def test_recorded_moves_are_those_made_after_any_slip(cli, tmp_path):
    rules = "--set", "slip=0.3", "--set", "crash=block"
    assert cli("eval", "--tier", "small", *rules, "--moves", "--out", tmp_path / "a.csv")[0] == 0
    assert cli("replay", tmp_path / "a.csv", *rules)[1].endswith(
        "0 of 334 claimed results differ.\n"
    )


def test_obstacle_share_places_the_first_rectangles():
    env = mars_jax.make(MEDIUM)

    def maps(share):
        params = env.default_params.replace(obstacle_share=share)
        return env.sample_level(KEY, params).obstacles, env.reset_task(4, params)[1].obstacles

    fresh, task = jax.vmap(maps)(jnp.array([0, 0.5, 1]))
    assert not fresh[0].any() and 0 < fresh[1].sum() <= 24 and (fresh[1] <= fresh[2]).all()
    np.testing.assert_array_equal(fresh[2], env.sample_level(KEY).obstacles)
    assert cells(task[1]) == oracle.terrain(4, 21, 21, 6, 2, 2)


def test_features_that_are_off_add_nothing_to_the_state_or_the_params():
    env = mars_jax.make(LARGE)
    state = jax.eval_shape(env.reset, KEY)[1]
    names = [place[0].name for place, _ in jax.tree.leaves_with_path(state)]
    assert names == [
        "obstacle_bits",
        "explored_bits",
        "position",
        "time",
        "outcome",
        "size",
        "level",
    ]
    assert len(jax.tree.leaves(env.default_params)) == 6


@pytest.mark.slow
def test_a_wrapped_env_records_the_moves_made_too():
    env = mars_jax.make(SMALL, slip=0.5)
    plain, wrapped = (
        mars_jax.evaluate(mars_jax.agents.frontier, env=each, episodes=8, record_moves=True)
        for each in (env, mars_jax.wrappers.EpisodeStatistics(env))
    )
    named = {"wrappers": ["EpisodeStatistics"]}
    assert wrapped.rows() == [row | {"rules": row["rules"] | named} for row in plain.rows()]
