"""A wrapped env keeps its measures, and PPO learns from what the wrappers make of it."""

import copy
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DUNGEON, KEY, RIGHT, SMALL, small_building

import mars_jax
from mars_jax import Level, agents, wrappers

slow = pytest.mark.slow
TINY = agents.Settings(total_steps=16, num_envs=2, rollout_steps=8, minibatches=1, hidden=8)
CORRIDOR = Level(np.zeros((2, 9), bool)).with_scale(0.5, 0.5)


def time_of(observation, state):
    return jnp.float32(state.time)[None]


def column_of(reward, state, info):
    return state.position[0]


class Pays(wrappers.Wrapper):
    """As a user writes one: only `step` is changed."""

    def step(self, key, state, action, params=None):
        observation, state, _, *rest = self.env.step(key, state, action, params)
        return observation, state, jnp.float32(1000), *rest


class Clock(wrappers.Wrapper):
    def started(self, observation, state):
        return time_of(observation, state), state

    def step(self, key, state, action, params=None):
        observation, state, *rest = self.env.step(key, state, action, params)
        return *self.started(observation, state), *rest


class DropsParams(Clock):
    def step(self, key, state, action, params=None):
        return super().step(key, state, action)


def corridor(**keywords):
    return mars_jax.make(SMALL, levels=[CORRIDOR], lidar_range=1, max_steps=3, **keywords)


def right(key, observation):
    return RIGHT


@pytest.mark.parametrize("step_api", ["done", "terminated_truncated"])
def test_the_functions_see_the_state_that_a_move_led_to(step_api):
    env = wrappers.TransformObservation(corridor(step_api=step_api), time_of)
    env = wrappers.TransformReward(env, column_of)
    seen, state = env.reset(KEY)
    steps = []
    for _ in range(3):
        assert env.step_env(KEY, state, RIGHT)[2] == state.position[0] + 1
        seen, state, reward, *_, info = env.step(KEY, state, RIGHT)
        steps.append((seen.item(), reward.item()))
    assert steps == [(1, 1), (2, 2), (0, 3)] and reward.dtype == jnp.float32
    assert step_api == "done" or info["final_observation"] == 3
    assert env.get_obs(state) == seen and env.observation_space().contains(seen)
    assert env.render(state) == corridor().render(state)
    assert pickle.loads(pickle.dumps(env)) == copy.deepcopy(env) == env


def test_an_observation_may_become_any_pytree():
    env = wrappers.TransformObservation(corridor(), lambda obs, _: {"map": obs, "any": obs.any()})
    assert env.observation_space().contains(env.reset(KEY)[0])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="takes an env and a function"):
        wrappers.TransformReward(corridor(), 2.0)
    env = wrappers.TransformReward(corridor(), lambda reward, state, info: state.position)
    with pytest.raises(ValueError, match="a reward must be one number"):
        env.step(KEY, env.reset(KEY)[1], RIGHT)


@pytest.mark.parametrize(("wrap", "last"), [(Clock, 3), (DropsParams, 2)])
def test_the_last_observation_shows_through_a_users_wrapper(wrap, last):
    steps = mars_jax.collect(right, wrap(corridor()), KEY, num_envs=1, steps=4)
    assert steps.obs.ravel().tolist() == [0, 1, 2, 0]
    assert steps.next_obs.ravel().tolist() == [1, 2, last, 1]


def test_a_path_is_measured_through_a_users_wrapper_or_refused():
    (row,) = mars_jax.evaluate(right, env=Pays(corridor()), levels=[CORRIDOR]).rows()
    assert (row["path_m"], row["return"]) == (1.5, 3000) and "padded_to" not in row["rules"]
    with pytest.raises(ValueError, match="must pass params on"):
        mars_jax.evaluate(right, env=DropsParams(corridor()), levels=[CORRIDOR])


@slow
@pytest.mark.parametrize("wrap", [Clock, lambda env: wrappers.TransformObservation(env, time_of)])
def test_ppo_bootstraps_from_the_last_observation(wrap):
    import flax.linen as nn

    class ValueIsTime(nn.Module):
        @nn.compact
        def __call__(self, time):
            return jnp.array([0, 0, 0, 99.0]) + self.param("idle", nn.initializers.zeros, 4), time

    env = wrappers.TransformReward(wrap(corridor()), lambda *_: 0)
    settings = TINY.replace(rollout_steps=3, discount=1, gae_lambda=1)
    ppo = agents.PPO(env, settings, network=ValueIsTime())
    state = ppo.init(KEY)
    _, batch, _ = ppo.actor.collect(KEY, state.weights, state.episodes, imitates=False)
    np.testing.assert_array_equal(batch.sample.target, 3)


def test_ppo_learns_from_the_path_only_while_the_reward_is_the_games_own():
    def learns_from(env, **options):
        return agents.PPO(env, **options).settings.learn_from

    env = mars_jax.make(DUNGEON)
    reshaped = wrappers.TransformObservation(env, time_of)
    assert learns_from(env) == learns_from(reshaped) == "path_reward"
    assert learns_from(wrappers.EpisodeStatistics(Pays(env))) == "reward"
    assert learns_from(wrappers.TransformReward(env, column_of)) == "reward"
    assert learns_from(mars_jax.make(DUNGEON, bonus_reward=5)) == "reward"
    assert learns_from(env, params=env.default_params.replace(bonus_reward=0)) == "reward"
    assert learns_from(Pays(env), settings=TINY.replace(learn_from="path_reward")) == "path_reward"


@slow
def test_ppo_is_paid_by_the_wrapper_in_a_building():
    _, metrics = agents.PPO(Pays(small_building()), TINY.replace(view="flat")).train(KEY)
    assert metrics["reward"].tolist() == [1000]


@slow
def test_a_wrapped_building_has_the_columns_and_the_rules_of_its_id():
    walls = np.ones((50, 120), bool)
    walls[2:48, 2:118] = False
    options = {"levels": [Level(walls, (9, 9)).with_scale(0.1, 0.1)], "curves": True}
    rules = {"env_id": "MarsWaypoints-v0", "lidar_range_m": 4}
    (bare,) = mars_jax.evaluate(agents.utility, **rules, **options).rows()
    (same,) = mars_jax.evaluate(
        agents.utility, env=wrappers.Wrapper(small_building()), **options
    ).rows()
    assert same == bare and bare["path_m"] > 5
