import re

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, LARGE, SMALL, python

import mars_jax
from mars_jax import Outcome, registry, tasks


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"grid_sise": 5}, "unknown keyword 'grid_sise'; the nearest is 'grid_size'"),
        ({"grid_size": 1}, "grid_size must be from 2 to 1024, not 1; the nearest is 2"),
        ({"grid_size": (5, 2000)}, "not 2000; the nearest is 1024"),
        ({"grid_size": (5, 5, 5)}, "grid_size must be one integer or two"),
        ({"grid_size": 5.5}, "grid_size must be an integer"),
        ({"num_obstacles": -1}, "num_obstacles must be from 0"),
        ({"num_obstacles": True}, "num_obstacles must be an integer"),
        ({"obstacle_size": (3, 2)}, "the nearest is (2, 3)"),
        ({"lidar_range": 33}, "lidar_range must be from 1 to 32"),
        ({"lidar_channels": 0}, "lidar_channels must be from 1 to 360"),
        ({"max_steps": 0}, "max_steps_in_episode must be from 1"),
        ({"max_steps": 5, "max_steps_in_episode": 6}, "not both"),
        ({"coverage_goal": 95}, "coverage_goal must be from 0 to 1"),
        ({"bonus_reward": float("nan")}, "bonus_reward must be a finite number"),
        ({"movement_cost": "0.2"}, "movement_cost must be a finite number"),
        ({"reward": "sparse"}, "Choose from dense, coverage"),
        ({"reward_delay": -1}, "reward_delay must be from 0"),
        ({"step_api": "six"}, "unknown step_api 'six'"),
        ({"observation_type": "grey"}, "the nearest is 'gray'"),
        ({"aperture_size": 4}, "must be odd"),
        ({"aperture_size": (3, 0)}, "aperture_size must be from 1"),
        ({"terrain": "craters"}, "terrain must be a hashable function"),
    ],
)
def test_bad_keywords_are_named(overrides, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        mars_jax.make(SMALL, **overrides)


def test_a_bad_id_gets_the_nearest_one():
    with pytest.raises(ValueError, match=f"'MarsExplorer-large'; the nearest is '{LARGE}'"):
        mars_jax.make("MarsExplorer-large")


def test_spellings_of_one_configuration_are_equal():
    assert mars_jax.make is registry.make
    spelled = {"grid_size": np.array([11, 11]), "max_steps": np.int64(150), "bonus_reward": 400}
    assert mars_jax.make(SMALL, **spelled, aperture_size=None) == mars_jax.make(SMALL, grid_size=11)


def test_a_registered_id_reaches_make_and_gymnax(monkeypatch):
    monkeypatch.setattr(registry, "ENV_CONFIGS", dict(registry.ENV_CONFIGS))
    registry.register("Wide-v0", SMALL, grid_size=(4, 9))
    registry.register("Wide-v0", registry.ENV_CONFIGS[SMALL], grid_size=(4, 40))
    assert mars_jax.make("Wide-v0").game.shape == gymnax.make("Wide-v0")[0].game.shape == (4, 40)
    with pytest.raises(ValueError, match="built in"):
        registry.register(SMALL, LARGE)


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["mars_jax, gymnax", "gymnax, mars_jax, mars_jax.env"])
def test_gymnax_make_works_in_either_order_of_import(imports):
    code = f"import {imports}; print(gymnax.make('{SMALL}')[0].config.step_api)"
    assert python("-W", "error", "-c", code) == "terminated_truncated\n"


def test_the_splits_list_their_tasks():
    train, test = tasks.list_tasks("train"), tasks.list_tasks("test")
    assert len(train) == len(test) == 1000
    task = test[334 + 17]
    assert (task.id, task.tier, task.index, task.seed) == (
        "mars_medium_test_0017",
        "medium",
        17,
        1_000_017,
    )
    assert tasks.get_task(task.id) == task
    assert train[-1].spec == {
        "id": "mars_large_0332",
        "seed": 332,
        "grid_size": [41, 41],
        "num_obstacles": 30,
        "obstacle_size": [2, 3],
        "max_steps": 1000,
        "lidar_range": 8,
        "lidar_channels": 32,
        "difficulty": "large",
        "movement_cost": 0.2,
        "bonus_reward": 400,
        "collision_reward": -400,
        "out_of_bounds_reward": -400,
    }
    env = mars_jax.make(task.env_id)
    for reset in env.reset_task, jax.jit(env.reset_task, static_argnames="split"):
        np.testing.assert_array_equal(reset(17, split="test")[1].obstacles, task.obstacles)


@pytest.mark.parametrize("index", [-1, 334, 1.0, "0", [0, 1]])
def test_a_bad_task_index_raises(index):
    with pytest.raises(ValueError, match=r"task index must be .*from 0 to 333"):
        mars_jax.make(SMALL).reset_task(index)


def test_a_traced_index_out_of_range_is_a_finished_blank_episode():
    env = mars_jax.make(SMALL)
    observations, states = jax.vmap(env.reset_task)(jnp.array([-1, 334, 2**31 - 1, 333]))
    assert states.outcome.tolist() == [Outcome.INVALID_RESET] * 3 + [Outcome.RUNNING]
    assert not observations[:3].any() and not states.obstacles[:3].any()
    _, _, reward, terminated, _ = env.step_env(KEY, jax.tree.map(lambda x: x[0], states), 3)
    assert reward == 0 and terminated
    assert not jax.vmap(env.reset_task)(jnp.array([127], jnp.int8))[1].done.any()


@pytest.mark.parametrize(
    ("obstacles", "start", "message"),
    [
        (np.zeros((5, 11)), None, "shape (5, 11), but grid_size is (11, 11)"),
        (np.full((11, 11), 2), None, "only True and False"),
        (np.ones((11, 11)), None, "the start (0, 0) is an obstacle"),
        (np.zeros((11, 11)), (11, 0), "the start's x must be from 0 to 10"),
        (np.zeros((11, 11)), (0.5, 0), "start must be two integers"),
    ],
)
def test_bad_maps_are_refused(obstacles, start, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        mars_jax.make(SMALL).reset_map(obstacles, start=start)


def test_a_traced_map_that_buries_the_start_is_finished():
    _, state = jax.jit(mars_jax.make(SMALL).reset_map)(np.ones((11, 11), bool))
    assert state.outcome == Outcome.INVALID_RESET
