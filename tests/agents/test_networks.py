"""The trainer with wrappers, users' networks, memory, sweeps and fixed levels."""

import re
import shlex
import sys

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from helpers import DATA, KEY, SMALL, read_jsonl

import mars_jax
from mars_jax import agents, tasks, wrappers
from mars_jax.agents.learner import PPO, runs
from mars_jax.agents.learner.recipe import Recipe
from mars_jax.agents.networks import checkpoints
from mars_jax.agents.settings import Settings

TINY = Settings(total_steps=256, num_envs=8, rollout_steps=16, minibatches=2, hidden=4)
MINE = """
import flax.linen as nn

class Net(nn.Module):
    @nn.compact
    def __call__(self, obs):
        x = nn.Conv(2, (3, 3))(obs[..., None] / 3).reshape(-1)
        return nn.Dense(4)(x), nn.Dense(1)(x)
"""


class Recall(wrappers.Wrapper):
    """A cue shows on the first step alone, and only repeating it on the third pays."""

    @staticmethod
    def cue(state):
        return state.obstacles.sum() % 2

    def started(self, observation, state):
        return jnp.append(
            jax.nn.one_hot(state.time, 3), (state.time == 0) * (2 * self.cue(state) - 1)
        ), state

    def step(self, key, state, action, params=None):
        reward = 1.0 * (state.time == 2) * (action % 2 == self.cue(state))
        observation, state, _, *rest = self.env.step(key, state, 3, params)
        return *self.started(observation, state), reward, *rest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "low", "high"), [(agents.GRUNetwork(16), 0.95, 1), (None, 0, 0.65)]
)
@pytest.mark.sweep
def test_only_a_network_with_memory_recalls_a_cue(network, low, high):
    env = Recall(mars_jax.make(SMALL, grid_size=5, lidar_range=1, max_steps=3))
    settings = TINY.replace(
        total_steps=30_000, num_envs=32, hidden=16, reward_scale=1, learning_rate=0.01, discount=0.5
    )
    ppo = PPO(env, settings, network=network)
    state, metrics = jax.jit(ppo.train)(KEY)
    (summary,) = mars_jax.evaluate(ppo.policy(state), env=env, episodes=300).summary().values()
    assert (
        low <= summary["return"].mean <= high
        and low - 0.05 <= metrics["episode_return"][-9:].mean() <= high
    )
    assert metrics["episode_moves"][-1] == pytest.approx(3) and metrics["episodes"].sum() == 32 * (
        59 * 16 // 3
    )


@pytest.mark.slow
@pytest.mark.sweep
def test_an_env_trains_as_its_game_does_and_settings_can_be_swept():
    env = mars_jax.make(SMALL, levels=tasks.levels("train", "small")[:2])
    alone = jax.jit(PPO(env, TINY).train)(KEY)[0]
    swept = jax.jit(
        jax.vmap(
            lambda rate: PPO(env, settings=TINY).train(
                KEY, learning_rate=rate, entropy_weight=20 * rate
            )[0]
        )
    )(jnp.array([0, 1e-3]))
    chex.assert_trees_all_close(
        jax.tree.map(lambda x: x[1], swept.weights), alone.weights, atol=1e-5
    )
    assert not swept.weights["params"]["Dense_1"]["kernel"][0].any()
    assert set(alone.episodes.states.level.tolist()) == {0, 1}


class Linear(nnx.Module):
    def __init__(self):
        self.layer = nnx.Linear(121, 5, rngs=nnx.Rngs(0))

    def __call__(self, obs):
        x = self.layer(obs.reshape(-1) / 3)
        return x[:4], x[4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrap", "network"),
    [
        (wrappers.EpisodeStatistics, agents.ConvNetwork((4, 4), 8)),
        (wrappers.FlattenObservation, Linear()),
    ],
)
@pytest.mark.in_ci("Flatten")
def test_networks_train_through_wrappers_and_go_into_evaluate(wrap, network):
    env = wrap(mars_jax.make(SMALL, max_steps=9))
    ppo = PPO(env, TINY, network=network)
    state, _ = jax.jit(ppo.train)(KEY)
    assert not np.allclose(*(jax.tree.leaves(each.weights)[-1] for each in (state, ppo.init(KEY))))
    (summary,) = mars_jax.evaluate(ppo.policy(state), env=env).summary().values()
    assert (summary["crash"].mean == 0) == (wrap is wrappers.EpisodeStatistics)  # Masked or not.


def test_a_network_of_another_form_is_named():
    class Logits(nn.Module):
        @nn.compact
        def __call__(self, obs):
            return nn.Dense(4)(obs.reshape(-1))

    with pytest.raises(ValueError, match=r"must return \(logits\[4\], value\)"):
        jax.eval_shape(PPO(mars_jax.make(SMALL), TINY, network=Logits()).train, KEY)


@pytest.mark.slow
def test_seeds_of_a_recurrent_network_on_maps_resume_bit_for_bit(tmp_path):
    recipe = Recipe(SMALL, {}, TINY, 3, None, "gru", 2, "maps")
    maps = [mars_jax.Level(np.zeros((side, 9))) for side in (5, 12)]
    whole = runs.Run.start(tmp_path, recipe, maps=maps)
    whole.advance()
    resumed = runs.Run.resume(tmp_path)
    whole.advance()
    resumed.advance()
    chex.assert_trees_all_equal(whole.state, resumed.state)
    first, second = (agents.load(tmp_path / f"policy-{seed}.npz") for seed in (3, 4))
    chex.assert_trees_all_equal(agents.load(tmp_path), first)
    assert not np.allclose(*(jax.tree.leaves(policy.step)[1] for policy in (first, second)))
    assert len(read_jsonl(tmp_path / "metrics.jsonl")[-1]["seeds"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("source", ["--tasks", "--levels 5"])
@pytest.mark.in_ci("--levels")
def test_a_users_network_is_imported_only_when_the_user_names_it(
    cli, mistake, tmp_path, monkeypatch, source
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_net.py").write_text(MINE)
    command = f"train --network own_net.py:Net {source} --steps 64 --ppo num_envs=2 --out run"
    status, out, _ = cli(*command.split())
    assert status == 0 and cli(*shlex.split(out.partition("with: mars-jax")[2]))[0] == 0
    (tmp_path / "own_net.py").write_text("raise SystemExit(9)")
    assert "pass it with --network" in mistake("eval", "--agent", "run")
    assert "pass it with --network" in mistake("train", "--resume", "--out", "run")


def test_a_checkpoint_of_format_2_opens(tmp_path):
    saved = checkpoints.read(DATA / "run_v2" / "checkpoint.npz")
    recipe = Recipe(SMALL, {}, saved.settings, seeds=2, levels="maps")
    run = runs.Run.of(tmp_path, recipe, None, saved.maps(), None, None)
    run.begin(saved)
    assert run.state.update.tolist() == [1, 1] and len(run.maps) == 2


@pytest.mark.slow
def test_only_parameters_are_trained():
    class Normalised(nn.Module):
        @nn.compact
        def __call__(self, obs):
            x = nn.BatchNorm(use_running_average=True)(obs.reshape(1, -1) * 1.0)[0]
            return nn.Dense(4)(x), nn.Dense(1)(x)[0]

    settings = agents.Settings(total_steps=512, num_envs=8)
    ppo = agents.PPO(mars_jax.make(SMALL), settings, network=Normalised())
    before, after = ppo.init(KEY).weights, jax.jit(ppo.train)(KEY)[0].weights
    same = jax.tree.map(lambda a, b: bool((a == b).all()), before, after)
    assert all(jax.tree.leaves(same["batch_stats"])) and not any(jax.tree.leaves(same["params"]))


@pytest.mark.slow
def test_seeds_draw_their_weights_in_turn_since_a_batched_qr_can_deadlock():
    ppo = PPO(mars_jax.make(SMALL), TINY, network=agents.GRUNetwork(5))
    keys, init = jax.random.split(KEY, 3), jax.jit(jax.vmap(ppo.init))
    factorised = re.findall(r"geqrf.* : \(tensor<(\w+)>", init.lower(keys).as_text())
    assert set(factorised) == {"5x5xf32"}
    last = jax.tree.map(lambda leaf: leaf[2], init(keys).weights)
    chex.assert_trees_all_close(last, ppo.init(keys[2]).weights, atol=1e-6)
