import hashlib

import jax
import numpy as np
import oracle
import pytest
from helpers import actions, assert_replays, cells, recordings

import mars_jax
from mars_jax import tasks


def test_all_1000_maps_match_their_digests():
    maps = []
    for tier, env_id in tasks.TIERS.items():
        indices = np.arange(len(tasks.list_tasks("train", tier)))
        maps += list(np.asarray(jax.vmap(mars_jax.make(env_id).reset_task)(indices)[1].obstacles))
    found = [
        {
            "task": task.id,
            "obstacle_cells": obstacles.sum(),
            "sha256_16": hashlib.sha256(obstacles.astype(np.uint8).tobytes()).hexdigest()[:16],
        }
        for task, obstacles in zip(tasks.list_tasks("train"), maps, strict=True)
    ]
    assert found == recordings("task_maps")


@pytest.mark.parametrize("record", recordings("task_episodes"), ids=lambda record: record["task"])
def test_task_episode(record):
    task = tasks.get_task(record["task"])
    env = mars_jax.make(task.env_id)
    assert_replays(env, env.reset_task(task.index)[1], record)


@pytest.mark.parametrize("record", recordings("custom_episodes"), ids=lambda r: r["spec"]["seed"])
def test_custom_episode_on_both_the_env_and_the_oracle(record):
    spec = dict(record["spec"])
    seed, shape = spec.pop("seed"), spec["grid_size"]
    env = mars_jax.make("MarsExplorer-Small-v0", **spec)
    obstacles = env.config.rectangles.from_seed(seed, shape)
    assert_replays(env, env.reset_map(obstacles)[1], record)

    assert cells(obstacles) == oracle.terrain(
        seed, *shape, spec["num_obstacles"], *spec["obstacle_size"]
    )
    sensor = spec["lidar_range"], spec["lidar_channels"]
    episode = oracle.Episode(cells(obstacles), *shape, *sensor, spec["max_steps"])
    assert [round(episode.move(a), 1) for a in actions(record["moves"])] == record["rewards"]
