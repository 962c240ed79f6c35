import errno
import json
import math
import shutil
import subprocess
import sys
import time
import zipfile

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DATA, KEY, SMALL, python, read_jsonl

import mars_jax
from mars_jax import agents
from mars_jax.agents import learner, scouting
from mars_jax.agents.learner import locking, runs
from mars_jax.agents.learner.presets import default_settings
from mars_jax.agents.learner.recipe import Recipe
from mars_jax.agents.networks import checkpoints
from mars_jax.evaluation import comparison

TINY = [
    "--steps",
    "25600",
    "--ppo",
    "num_envs=16",
    "--ppo",
    "rollout_steps=16",
    "--ppo",
    "hidden=4",
]


def test_advantages_by_hand():
    # Step 1 is truncated, with a last value of 4; step 3 terminates.
    rewards, values = jnp.array([1.0, 2, 3, 4]), jnp.array([2.0, 1, 1, 2])
    next_values, ended = jnp.array([1.0, 4, 2, 0]), jnp.array([False, True, False, True])
    found = learner.advantages(rewards, values, next_values, ended, discount=0.5, gae_lambda=0.5)
    assert found.tolist() == [-0.5 + 0.25 * 3, 3, 3 + 0.25 * 2, 2]


def test_loss_by_hand():
    # Ratios of 2 and 0.5 with each sign of advantage; the clip only ever takes the worse side.
    old = jnp.log(jnp.array([0.125, 0.125, 0.5, 0.5]))
    sample = learner.Sample(
        jnp.arange(4), old, jnp.array([1.0, -1, 1, -1]), jnp.array([1.0, 1, 1, 3])
    )
    total, parts = learner.loss(jnp.zeros((4, 4)), jnp.ones(4), sample, 0.2, 0.5, 0.1)
    policy_loss = -(1.2 - 2 + 0.5 - 0.8) / 4
    assert parts == pytest.approx(
        {"policy_loss": policy_loss, "value_loss": 0.5, "entropy": math.log(4)}
        | {"approx_kl": 0.25, "clip_fraction": 1}
    )
    assert total == pytest.approx(policy_loss + 0.25 - 0.1 * math.log(4))


def train(settings, **overrides):
    env = mars_jax.make(SMALL, **overrides)
    ppo = learner.PPO(env, agents.Settings(**settings))
    return ppo, *jax.jit(ppo.train)(KEY)


@pytest.mark.slow
def test_learning_happens_and_masking_prevents_crashes():
    ppo, state, _ = train({"total_steps": 100_000, "num_envs": 64, "hidden": 64})
    untrained = state._replace(weights=jax.tree.map(jnp.zeros_like, state.weights))
    before, after = (
        mars_jax.evaluate(ppo.policy(which), tiers="small").summary()["small"]
        for which in (untrained, state)
    )
    assert before["success"].mean < 0.5 and after["success"].mean > 0.9
    assert after["moves"].mean < 40 and before["crash"].mean == 0


@pytest.mark.slow
def test_truncation_bootstraps():
    # With one-step episodes a value is one reward without bootstrapping, and grows with it.
    settings = {
        "total_steps": 30_000,
        "num_envs": 64,
        "rollout_steps": 4,
        "hidden": 8,
        "reward_scale": 0.1,
        "discount": 0.5,
        "learning_rate": 0.01,
    }
    ppo, state, metrics = train(settings, max_steps=1)
    _, values = ppo.reader.module.evaluate(
        state.weights, ppo.actor.inputs(state.episodes.states).seen
    )
    assert values.mean() > 1.5 * 0.1 * metrics["reward"][-5:].mean()


@pytest.mark.slow
def test_a_killed_run_resumes_bit_for_bit(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    assert "Evaluate it with" in python("-m", "mars_jax", "train", *TINY, "--out", whole)
    with subprocess.Popen(
        [sys.executable, "-m", "mars_jax", "train", *TINY, "--out", killed]
    ) as process:
        while (
            not (killed / "metrics.jsonl").exists() or len(read_jsonl(killed / "metrics.jsonl")) < 2
        ):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert len(read_jsonl(killed / "metrics.jsonl")) < 100
    python("-m", "mars_jax", "train", "--resume", "--out", killed)

    def outcome(folder):
        metrics = [row | {"steps_per_second": 0} for row in read_jsonl(folder / "metrics.jsonl")]
        return checkpoints.read(folder / "checkpoint.npz").arrays, metrics

    np.testing.assert_equal(outcome(killed), outcome(whole))
    assert len(outcome(whole)[1]) == 100 and (killed / "curve.png").exists()


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(DATA / "run_v1", tmp_path / "run")


@pytest.mark.slow
def test_a_run_of_format_1_resumes_and_evaluates(cli, stored):
    before = checkpoints.read(stored / "checkpoint.npz").header["metrics"]
    assert cli("train", "--resume", "--out", stored)[0] == 0
    after = read_jsonl(stored / "metrics.jsonl")
    assert after[:1] == before and len(after) == 2
    status, out, _ = cli("eval", "--tier", "small", "--agent", stored)
    assert status == 0 and "n=334" in out


@pytest.mark.slow
def test_init_carries_weights_to_another_size(mistake, stored, tmp_path):
    settings = checkpoints.read(stored).settings
    recipe = Recipe("MarsExplorer-Medium-v0", {}, settings, seed=1, init=str(stored))
    weights = runs.Run.start(tmp_path / "new", recipe).state.weights
    np.testing.assert_equal(jax.device_get(weights), agents.load(stored).step.weights)
    wider = "--ppo", "hidden=8", "--out", tmp_path / "wider"
    assert "does not match" in mistake("train", "--init", stored, *wider)


@pytest.mark.slow
def test_init_takes_the_widths_of_its_network_from_the_checkpoint(tmp_path):
    shipped = scouting.WEIGHTS / "large.npz"
    recipe = Recipe("MarsExplorer-Large-v0", {}, agents.Settings(), init=str(shipped))
    run = runs.Run.start(tmp_path / "run", recipe)
    assert run.recipe.settings.hidden == (256, 128)
    chex.assert_trees_all_equal(run.state.weights, agents.load(shipped).step.weights)


def test_the_large_maps_defaults_are_for_one_rover_and_the_default_network():
    def batches(tier, network=None, **keywords):
        env = mars_jax.make(f"MarsExplorer-{tier}-v0", **keywords)
        settings = agents.PPO(env, network=network).settings
        return settings.epochs, settings.minibatches

    assert batches("Large") == batches("Maze") == (1, 32)
    assert batches("Medium") == batches("Large", num_rovers=4) == (2, 8)
    assert batches("Large", agents.GRUNetwork()) == (2, 8)


def rewrite_header(path, **changes):
    found = checkpoints.read(path)
    header = np.frombuffer(
        json.dumps(found.header | {"version": checkpoints.VERSION} | changes).encode(), np.uint8
    )
    np.savez(path, header=header, **found.arrays)


def flip_a_byte(path):
    with zipfile.ZipFile(path) as archive:
        place = archive.getinfo("weights.params.Dense_0.kernel.npy").header_offset + 500
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (flip_a_byte, "Bad CRC"),
        (lambda path: np.savez(path, header=np.array([{}])), "is damaged"),  # A pickle.
        (lambda path: rewrite_header(path, version=8), "format version 8"),
        (lambda path: rewrite_header(path, devices=64), "used 64 device(s)"),
        (lambda path: rewrite_header(path, env_id="MarsExplorer-Large-v0"), "does not match"),
    ],
)
def test_a_bad_checkpoint_is_named_and_left_alone(mistake, stored, damage, cause):
    damage(stored / "checkpoint.npz")
    before = {path: path.read_bytes() for path in stored.iterdir()}
    assert cause in mistake("train", "--resume", "--out", stored)
    assert {path: path.read_bytes() for path in stored.iterdir()} == before


def test_train_mistakes(mistake, stored, tmp_path):
    assert "is in use" in mistake("train", "--out", stored)
    assert "cannot change" in mistake("train", "--resume", "--out", stored, "--tier", "large")
    assert "the nearest is 'learning_rate'" in mistake(
        "train", "--ppo", "learning_rat=1", "--out", tmp_path / "new"
    )
    assert "must divide" in mistake("train", "--ppo", "minibatches=7", "--out", tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
@pytest.mark.sweep
def test_ppo_covers_maps_beyond_the_tiers(cli, tmp_path):
    arguments = "--env MarsExplorer-Classic-84-v0 --episodes 4 --agent ppo --set max_steps=1500"
    assert cli("eval", *arguments.split(), "--out", tmp_path / "rows.jsonl")[0] == 0
    assert min(row["coverage"] for row in read_jsonl(tmp_path / "rows.jsonl")) > 0.9


def test_comparison_pairs_by_task(cli, mistake, tmp_path):
    steps = np.random.default_rng(0).integers(10, 500, 200).tolist()
    row = {"tier": "small", "return": 1.0, "coverage": 0.5, "termination": "collision"}
    a = [row | {"task": f"t{i}", "steps": n} for i, n in enumerate(steps)]
    b = [row | {"steps": row["steps"] + 2 * (i % 2)} for i, row in enumerate(a)][::-1]
    ((count, found),) = comparison.compare(a, b).values()
    margin = 1.96 / math.sqrt(200)  # Unpaired, it would be about 28.
    assert count == 200 and found["moves"] == pytest.approx((1, 1 - margin, 1 + margin), abs=0.02)
    mars_jax.Results(a).save(tmp_path / "a.csv")
    mars_jax.Results(b[2:]).save(tmp_path / "b.jsonl")
    status, out, _ = cli("compare", tmp_path / "a.csv", tmp_path / "b.jsonl")
    assert (
        status == 0
        and out.splitlines()[1].split()[2] == "1.0"
        and "2 task(s) are not in all" in out
    )
    assert "no task in common" in mistake("compare", tmp_path / "a.csv", DATA / "rows_v1.csv")
    mars_jax.Results(a + a).save(tmp_path / "a.csv")
    assert "line 202: 't0' appears twice" in mistake(
        "compare", tmp_path / "a.csv", tmp_path / "b.jsonl"
    )


@pytest.mark.slow
@pytest.mark.sweep
def test_utility_copes_with_other_sensors():
    for overrides in {"lidar_range": 2}, {"lidar_channels": 64}:
        results = mars_jax.evaluate(agents.utility, tiers="small", **overrides)
        assert results.summary()["small"]["success"].mean == 1
    observation, _ = mars_jax.make(SMALL).reset_task(0)
    assert jax.jit(agents.utility)(KEY, observation) in (1, 3)


def test_a_forager_has_the_same_defaults_in_python_and_in_the_command():
    env_id = "MarsForager-TwoBiome-v0"
    assert agents.PPO(mars_jax.make(env_id)).settings == default_settings(
        mars_jax.make(env_id).game
    )


def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.warns(UserWarning, match="without locks"):
        locking.claim(tmp_path).release()
