"""One long life: no annealing, any optimizer, and the checkpoints that those need."""

import json
import shutil

import chex
import jax
import numpy as np
import pytest
from helpers import DATA, KEY, SMALL

import mars_jax
from mars_jax import agents
from mars_jax.agents.learner import runs
from mars_jax.agents.learner.presets import default_settings
from mars_jax.agents.learner.recipe import Recipe
from mars_jax.agents.networks import checkpoints
from mars_jax.core.policy import Reads

pytestmark = pytest.mark.slow

WORLD = "MarsForager-TwoBiomeLarge-v0"
TINY = {"total_steps": 32, "num_envs": 2, "rollout_steps": 8, "minibatches": 1, "hidden": 8}


def changed(before, after):
    return any(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), before, after)))


@pytest.mark.parametrize("anneal", [True, False])
def test_learning_goes_on_past_the_end_of_the_schedule(anneal):
    ppo = agents.PPO(mars_jax.make(WORLD), agents.Settings(**TINY, anneal=anneal))
    state, _ = ppo.run(ppo.init(KEY), 2)
    assert changed(state.weights, ppo.run(state, 2)[0].weights)


def test_one_life_with_memory_and_another_optimizer_resumes(cli, mistake, tmp_path):
    settings = default_settings(mars_jax.make(WORLD).game).replace(total_steps=64, rollout_steps=16)
    assert (settings.num_envs, settings.anneal) == (1, False)
    recipe = Recipe(WORLD, {}, settings, network="gru", optimizer="adamw")
    whole, cut = (runs.Run.start(tmp_path / name, recipe) for name in "ab")
    while whole.reports_left:
        whole.advance()
    cut.advance()
    cut.close()
    resume = "train", "--out", tmp_path / "b", "--resume"
    assert "another --optimizer" in mistake(*resume, "--optimizer", "sgd")
    assert cli(*resume)[0] == 0 and (tmp_path / "b" / "curve.png").exists()
    a, b = (checkpoints.read(tmp_path / name / "checkpoint.npz") for name in "ab")
    chex.assert_trees_all_equal(a.arrays, b.arrays)
    assert a.header["version"] == checkpoints.VERSION
    assert "adamw" in mistake("train", "--out", tmp_path / "c", "--optimizer", "adamww")


def test_a_version_3_checkpoint_resumes_and_plays(cli, tmp_path):
    shutil.copy(DATA / "checkpoint_v3.npz", tmp_path / "checkpoint.npz")
    assert cli("train", "--out", tmp_path, "--resume")[0] == 0
    header = json.loads(np.load(tmp_path / "policy.npz")["header"].tobytes())
    assert (header["optimizer"], header["settings"]["anneal"], header["encoder"]["agents"]) == (
        "sgd",
        False,
        2,
    )
    seen, _ = mars_jax.make(SMALL, num_rovers=2).reset(KEY)
    assert agents.load(tmp_path)(KEY, seen).shape == (2,)


def test_a_version_4_checkpoint_resumes_and_plays(cli, tmp_path):
    shutil.copy(DATA / "checkpoint_v4.npz", tmp_path / "checkpoint.npz")
    status, out, _ = cli("train", "--out", tmp_path, "--resume")
    assert (
        status == 0 and out.startswith("32 steps") and agents.load(tmp_path).reads is Reads.HISTORY
    )
    status, out, _ = cli("eval", "--agent", tmp_path, "--episodes=2", "--set=max_steps=5")
    assert status == 0 and "MarsForager-TwoBiome-v0" in out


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
