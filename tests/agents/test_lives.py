"""One long life: no annealing, any optimizer, and the checkpoints that those need."""

import json
import shutil

import chex
import jax
import numpy as np
import optax
import pytest
from helpers import DATA, KEY, SMALL

import mars_jax
from mars_jax import agents
from mars_jax.agents import checkpoints, training

pytestmark = pytest.mark.slow

WORLD = "MarsForager-TwoBiomeLarge-v0"
TINY = {"total_steps": 32, "num_envs": 2, "rollout_steps": 8, "minibatches": 1, "hidden": 8}


def changed(before, after):
    return any(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), before, after)))


def test_past_the_end_of_annealing_it_warns_and_without_annealing_it_learns_on():
    env = mars_jax.make(WORLD)
    annealed = agents.PPO(env, agents.Settings(**TINY))
    state, _ = annealed.run(annealed.init(KEY), 2)
    for run in annealed.run, jax.jit(annealed.run, static_argnums=1):
        with pytest.warns(UserWarning, match="anneal=False"):
            assert not changed(state.weights, run(state, 2)[0].weights)
            jax.effects_barrier()
    steady = agents.PPO(env, agents.Settings(**TINY, anneal=False), optimizer=optax.adamw(1e-3))
    state, _ = steady.run(steady.init(KEY), 2)
    assert changed(state.weights, steady.run(state, 2)[0].weights)


def test_one_life_with_memory_and_another_optimizer_resumes(cli, mistake, tmp_path):
    settings = training.default_settings(WORLD).replace(total_steps=64, rollout_steps=16)
    assert (settings.num_envs, settings.anneal) == (1, False)
    plan = training.Plan(WORLD, {}, settings, network="gru", optimizer="adamw")
    whole, cut = (training.Run.start(tmp_path / name, plan) for name in "ab")
    while whole.reports_left:
        whole.advance()
    cut.advance()
    cut.close()
    resume = "train", "--out", tmp_path / "b", "--resume"
    assert "another --optimizer" in mistake(*resume, "--optimizer", "sgd")
    assert cli(*resume)[0] == 0 and (tmp_path / "b" / "curve.png").exists()
    a, b = (checkpoints.load(tmp_path / name / "checkpoint.npz") for name in "ab")
    chex.assert_trees_all_equal(a.arrays, b.arrays)
    assert a.header["version"] == 3
    assert "adamw" in mistake("train", "--out", tmp_path / "c", "--optimizer", "adamww")


def test_a_version_3_checkpoint_resumes_and_plays(cli, tmp_path):
    shutil.copy(DATA / "checkpoint_v3.npz", tmp_path / "checkpoint.npz")
    assert cli("train", "--out", tmp_path, "--resume")[0] == 0
    header = json.loads(np.load(tmp_path / "policy.npz")["header"].tobytes())
    assert (header["optimizer"], header["anneal"], header["encoder"]["agents"]) == ("sgd", False, 2)
    seen, _ = mars_jax.make(SMALL, num_rovers=2).reset(KEY)
    assert agents.load(tmp_path)(KEY, seen).shape == (2,)


def test_scores_per_level():
    open_field, cell = np.zeros((9, 9), bool), np.ones((9, 9), bool)
    cell[0, :2] = False
    env = mars_jax.make(
        SMALL, levels=[mars_jax.Level(open_field), mars_jax.Level(cell)], max_steps=60
    )
    settings = agents.Settings(**TINY | {"num_envs": 32, "rollout_steps": 64})
    _, metrics = agents.PPO(env, settings, score_levels=True).train(KEY)
    assert metrics["level_steps"].sum() == 32 * 64
    assert metrics["level_episodes"].sum() == metrics["episodes"].sum()
    assert metrics["level_success"][0, 0] > 0 == metrics["level_success"][0, 1]
    assert metrics["level_regret"][0, 0] > metrics["level_regret"][0, 1]
