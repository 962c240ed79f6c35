"""stable-baselines3, TorchRL and SuperSuit. They need torch, so `.ci/full` installs them apart."""

import gymnasium
import numpy as np
import pytest
from helpers import BUILDING, DUNGEON, LARGE, SMALL

sb3 = pytest.importorskip("stable_baselines3")
pytestmark = pytest.mark.slow


def test_a_cnn_policy_trains_and_logs_success():
    from stable_baselines3.common.env_checker import check_env

    env = gymnasium.make(SMALL, observation_type="image", coverage_goal=0.25)
    check_env(env)
    model = sb3.PPO("CnnPolicy", env, n_steps=128, n_epochs=1, seed=0, device="cpu").learn(256)
    assert set(model.ep_success_buffer) == {False, True}


@pytest.mark.parametrize(
    ("env_id", "keywords"), [(DUNGEON, {}), (BUILDING, {"grid_size": 96, "lidar_range_m": 4})]
)
def test_a_multi_input_policy_trains_on_waypoints(env_id, keywords):
    env = gymnasium.make(env_id, max_steps=10, **keywords)
    model = sb3.PPO("MultiInputPolicy", env, n_steps=64, n_epochs=1, seed=0, device="cpu")
    before = model.policy.action_net.bias.tolist()
    model.learn(64)
    assert len(model.ep_info_buffer) >= 6 and model.policy.action_net.bias.tolist() != before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("keywords", [{}, {"num_envs": 2, "autoreset_mode": "SameStep"}])
def test_torchrl_makes_an_env_by_its_id(keywords):
    from torchrl.envs import GymEnv, GymWrapper

    env = GymWrapper(gymnasium.make_vec(SMALL, **keywords)) if keywords else GymEnv(SMALL)
    steps = env.rollout(20, break_when_any_done=False)
    assert steps["observation"].shape[-3:] == (20, 11, 11) and steps["next", "done"].any()


@pytest.mark.filterwarnings("ignore")
def test_supersuits_copies_play_different_episodes():
    import supersuit

    from mars_jax.adapters import pettingzoo

    team = supersuit.pettingzoo_env_to_vec_env_v1(pettingzoo.parallel_env(LARGE, num_rovers=2))
    observations, _ = supersuit.concat_vec_envs_v1(team, 4).reset()
    assert len(np.unique(observations[::2], axis=0)) > 1
