"""Each of the trainer's options takes effect, and what it trains can be saved."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, LARGE, SMALL, python, read_jsonl

import mars_jax
from mars_jax import agents, wrappers
from mars_jax.agents.learner import reports, runs
from mars_jax.agents.networks import checkpoints

WORLD = "MarsForager-Relearning-v0"
TINY = {"total_steps": 32, "num_envs": 2, "rollout_steps": 8, "minibatches": 1, "hidden": 8}
FLAGS = [f"--ppo={name}={value}" for name, value in TINY.items() if name != "total_steps"]


def test_settings_keep_the_envs_other_defaults():
    env = mars_jax.make(WORLD)
    settings = agents.PPO(env, agents.Settings(total_steps=10_000)).settings
    assert settings == agents.PPO(env).settings.replace(total_steps=10_000)
    assert (settings.num_envs, settings.anneal, settings.history) == (1, False, True)
    steady = agents.PPO(mars_jax.make("MarsForager-TwoBiomeLarge-v0")).settings
    assert steady.entropy_weight < settings.entropy_weight


def test_settings_are_a_plain_dataclass():
    assert agents.Settings() != agents.Settings(num_envs=256)
    changed = dataclasses.replace(agents.Settings(epochs=5), clip=0.1)
    assert changed == agents.Settings(epochs=5, clip=0.1)
    assert agents.PPO(mars_jax.make(WORLD), changed).settings.num_envs == 1


def test_the_wrapper_adds_the_last_action_the_reward_and_its_traces():
    env = wrappers.ActionAndReward(bare := mars_jax.make(SMALL))
    first, state = env.reset(KEY)
    assert first.shape == env.observation_space().shape == (121 + 8,) and not first[121:].any()
    seen, state, reward, *_ = env.step(KEY, state, 1)
    np.testing.assert_array_equal(seen[:121], bare.get_obs(state.env_state).ravel())
    expected = [0, 1, 0, 0, *(reward * np.array([1, 0.1, 0.01, 0.001]))]
    np.testing.assert_allclose(seen[121:], expected, rtol=1e-4)
    seen, _, _, done, _ = env.step(KEY, state, 2)
    assert done and not seen[121:].any()


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [SMALL, "MarsForager-Unending-v1"])
def test_a_saved_policy_plays_as_the_trained_one(cli, tmp_path, env_id):
    ppo = agents.PPO(mars_jax.make(env_id), agents.Settings(**TINY, learning_rate=0.1))
    state, metrics = ppo.train(KEY)
    assert metrics.keys() >= {"approx_kl", "clip_fraction", "explained_variance"}
    agents.save(path := tmp_path / "policy.npz", ppo.policy(state))
    options = {"env_id": env_id, "episodes": 2, "max_steps": 30, "record_moves": True}
    trained, loaded = (
        mars_jax.evaluate(x, **options) for x in (ppo.policy(state), agents.load(path))
    )
    assert trained.rows() == loaded.rows()
    film = "--env", env_id, "--set", "max_steps=5", "--out", tmp_path / "film.gif"
    assert cli("record", "--agent", path, *film)[0] == 0


@pytest.mark.slow
def test_a_swept_rate_takes_effect_with_any_optimizer_or_is_refused():
    env, settings = mars_jax.make(SMALL), agents.Settings(**TINY)
    ppo = agents.PPO(env, settings, optimizer=optax.adamw)
    first = ppo.init(KEY)
    swept = jax.vmap(lambda rate: ppo.run(first, 1, learning_rate=rate)[0])(jnp.array([0, 0.1]))
    before, after = (x.weights["params"]["Dense_1"]["kernel"] for x in (first, swept))
    assert (after[0] == before).all() and (after[1] != before).any()
    with pytest.raises(ValueError, match="the optimizer has its own"):
        agents.PPO(env, settings, optimizer=optax.adamw(1e-3)).train(KEY, learning_rate=0.1)


@pytest.mark.slow
def test_a_key_of_another_generator_trains():
    ppo = agents.PPO(mars_jax.make(SMALL), agents.Settings(**TINY))
    first, second = (ppo.train(jax.random.key(seed, impl="rbg"))[1] for seed in (0, 1))
    assert np.isfinite(first["entropy"]).all()
    assert (first["entropy"] != second["entropy"]).any()


@pytest.mark.parametrize("network", [None, "gru"])
@pytest.mark.parametrize(
    ("env_id", "rules"), [(SMALL, {}), (LARGE, {}), (SMALL, {"num_rovers": 3})]
)
def test_the_defaults_divide_among_any_number_of_devices(monkeypatch, env_id, rules, network):
    module = network and agents.GRUNetwork()
    ppo = agents.PPO(mars_jax.make(env_id, **rules), network=module)
    for count in range(1, 65):
        monkeypatch.setattr(runs, "_mesh_for", lambda ppo, count=count: np.empty(count))
        share, left = divmod(runs._num_envs(ppo, agents.Settings()), count)
        samples = share * rules.get("num_rovers", 1) * (1 if module else ppo.settings.rollout_steps)
        assert left == samples % ppo.settings.minibatches == 0


@pytest.mark.slow
def test_a_recurrent_network_trains_on_three_devices(tmp_path):
    words = "train", "--network=gru", "--steps=64", "--ppo=rollout_steps=2", "--out", tmp_path
    python("-m", "mars_jax", *words, JAX_NUM_CPU_DEVICES="3")
    assert checkpoints.read(tmp_path / "checkpoint.npz").header["devices"] == 3


def test_a_report_is_in_tensorboards_file_as_soon_as_it_is_added(tmp_path):
    pytest.importorskip("tensorboardX")
    board = reports.TensorBoard(tmp_path, 0, [])
    for step in range(1, 200):
        board.add({"steps": step, f"figure-{step}": 1.0})
        (events,) = tmp_path.iterdir()
        assert f"figure-{step}".encode() in events.read_bytes()
    board.close()


@pytest.mark.slow
def test_a_finished_run_extends_and_every_seed_plays_by_its_rules(cli, tmp_path):
    pytest.importorskip("tensorboardX")
    run, rows = tmp_path / "run", tmp_path / "rows.jsonl"
    rules = "--set", "field_of_view=120", "--set", "max_steps=20"
    assert cli("train", "--out", run, "--steps=32", "--seeds=2", *rules, *FLAGS)[0] == 0
    before = checkpoints.read(run / "policy.npz").arrays
    assert cli("train", "--out", run, "--resume", "--steps=64", "--tensorboard")[0] == 0
    assert read_jsonl(run / "metrics.jsonl")[-1]["steps"] == 64
    name = "weights.params.Dense_0.kernel"
    assert (checkpoints.read(run / "policy.npz").arrays[name] != before[name]).any()
    (events,) = (path.read_bytes() for path in (run / "tensorboard").iterdir())
    assert b"seed-0/approx_kl" in events and b"seed-1/approx_kl" in events
    assert cli("eval", "--agent", run, "--per-tier=2", "--tier=small", "--out", rows)[0] == 0
    played = read_jsonl(rows)
    assert [row["run"] for row in played] == [0, 0, 1, 1]
    assert all(row["rules"]["field_of_view"] == 120 for row in played)
