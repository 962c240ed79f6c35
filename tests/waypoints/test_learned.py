"""Training on graphs, and the network that ships."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import BUILDING, DATA, DUNGEON, KEY, SMALL, read_jsonl, small_building
from scipy import ndimage

import mars_jax
from mars_jax import agents
from mars_jax.agents.learner import runs
from mars_jax.core.policy import bind

pytestmark = pytest.mark.slow

TINY = agents.Settings(total_steps=64, num_envs=4, rollout_steps=8, minibatches=1, hidden=8)


def test_unseen_ground_never_changes_a_move():
    env = small_building()
    policy = bind(agents.scout, env.game)
    level = env.sample_level(KEY)
    endless = env.default_params.replace(coverage_goal=2.0)

    def moves(level):
        seen, state = env.reset_level(level)
        memory = policy.memory
        actions = []
        for _ in range(6):
            explored = np.asarray(state.explored)
            action, memory = policy.step(KEY, seen, memory)
            actions.append(int(action))
            seen, state, *_ = env.step_env(KEY, state, action, endless)
        return actions, explored

    actions, explored = moves(level)
    explored = ndimage.binary_dilation(explored)  # A wall put there would be in sight.
    other = level.replace(obstacles=np.where(explored, level.obstacles, ~level.obstacles))
    assert not explored.all() and moves(other)[0] == actions


def test_an_untrained_network_wins_nothing_unless_it_is_residual():
    def success(**settings):
        ppo = agents.PPO(env, TINY.replace(**settings))
        features = jax.eval_shape(lambda: ppo.actor.inputs(ppo.actor.begin(KEY).states).seen)
        weights = ppo.reader.init(KEY, jax.tree.map(jnp.zeros_like, features))
        results = mars_jax.evaluate(ppo.reader.policy(weights), env=env, episodes=2)
        assert "fallback_moves" not in results.rows()[0]
        return results.summary()[BUILDING]["success"].mean

    env = small_building(max_steps=400)
    assert (success(), success(residual=0.8)) == (0, 1)


@pytest.mark.sweep
def test_a_run_on_dungeons_learns_resumes_and_plays_buildings_too(cli, tmp_path):
    tiny = "--ppo=num_envs=4", "--ppo=rollout_steps=32", "--ppo=imitation=1", "--seeds=2"
    assert cli("train", "--env", DUNGEON, "--steps=1024", *tiny, "--out", tmp_path / "run")[0] == 0
    assert cli("train", "--resume", "--steps=2048", "--out", tmp_path / "run")[0] == 0
    rows = tmp_path / "rows.jsonl"
    assert cli("eval", "--agent", tmp_path / "run", "--episodes=1", "--out", rows)[0] == 0
    assert [(row["run"], row["env"]) for row in read_jsonl(rows)] == [(0, DUNGEON), (1, DUNGEON)]
    (row,) = mars_jax.evaluate(
        agents.load(tmp_path / "run"), env=small_building(), episodes=1
    ).rows()
    for each in row, *read_jsonl(rows):
        assert each["termination"] == "exploration_complete" and "fallback_moves" not in each


def test_the_default_teacher_is_for_the_path_reward_alone():
    def has_teacher(env, **settings):
        return agents.PPO(env, agents.Settings(**settings))._bound_teacher() is not None

    env = mars_jax.make(DUNGEON)
    assert has_teacher(env) and has_teacher(env, imitation=0.5)
    assert not has_teacher(env, imitation=0) and not has_teacher(env, learn_from="reward")
    with pytest.raises(ValueError, match="residual has no effect"):
        agents.PPO(mars_jax.make(SMALL), TINY.replace(residual=1))


def test_given_weights_keep_their_residual_and_get_no_default_teacher():
    recipe = runs.Recipe(BUILDING, {}, agents.Settings())
    settings = runs._for_given_weights(recipe, DATA / "run_v6_waypoints")
    assert settings.given == {"hidden": (8,), "imitation": 0, "residual": 0.8}


def test_any_game_can_start_from_a_teachers_moves():
    def always_right(key, observation):
        return jnp.int32(3)

    env = mars_jax.make(SMALL)
    settings = TINY.replace(total_steps=640, learning_rate=0.02, imitation=1, reward_scale=0)
    ppo = agents.PPO(env, settings, teacher=always_right)
    policy = ppo.policy(ppo.train(KEY)[0])
    seen, _ = env.reset(KEY)
    assert (jax.vmap(policy, (0, None))(jax.random.split(KEY, 100), seen) == 3).mean() > 0.9
    with pytest.raises(ValueError, match="there is no teacher"):
        agents.PPO(env, settings)


def test_a_teacher_is_not_asked_once_its_moves_no_longer_count():
    asked = []

    def counting(key, observation):
        jax.debug.callback(lambda: asked.append(1))
        return jnp.int32(3)

    settings = TINY.replace(total_steps=4 * TINY.steps_per_update, imitation=0.5)
    ppo = agents.PPO(mars_jax.make(SMALL), settings, teacher=counting)
    state = ppo.init(KEY)
    counts = []
    for _ in range(4):
        state, _ = jax.block_until_ready(ppo.run(state, 1))
        jax.effects_barrier()
        counts.append(len(asked))
    assert 0 < counts[0] < counts[1] == counts[3]


def test_a_true_critic_learns_and_stays_out_of_the_policy(cli, tmp_path):
    ppo = agents.PPO(
        mars_jax.make(SMALL), TINY.replace(true_critic=True), network=agents.GRUNetwork(8)
    )
    first = ppo.init(KEY)
    last, _ = ppo.run(first, 2)
    kernels = [x.weights["true_critic"]["params"]["Dense_0"]["kernel"] for x in (first, last)]
    assert kernels[0].shape[0] == 2 * 121 + 3 and (kernels[0] != kernels[1]).any()
    agents.save(tmp_path / "policy.npz", ppo.policy(last))
    chex.assert_trees_all_equal(
        agents.load(tmp_path / "policy.npz").step.weights, {"params": last.weights["params"]}
    )


def test_a_run_keeps_its_teacher(cli, mistake, tmp_path):
    tiny = "--ppo=num_envs=4", "--ppo=rollout_steps=8", "--ppo=true_critic=True", "--out", tmp_path
    assert cli("train", "--steps=32", "--teacher=frontier", *tiny)[0] == 0
    assert "another --teacher" in mistake("train", "--resume", "--teacher=utility", *tiny)
    assert cli("train", "--resume", "--steps=64", *tiny)[0] == 0
