"""Real stable-baselines3. It needs torch, so docs/ecosystem.md runs it apart."""

import gymnasium
import pytest
from helpers import SMALL

sb3 = pytest.importorskip("stable_baselines3")


@pytest.mark.slow
def test_a_cnn_policy_trains_and_logs_success():
    from stable_baselines3.common.env_checker import check_env

    env = gymnasium.make(SMALL, observation_type="image", coverage_goal=0.25)
    check_env(env)
    model = sb3.PPO("CnnPolicy", env, n_steps=128, n_epochs=1, seed=0, device="cpu").learn(256)
    assert set(model.ep_success_buffer) == {False, True}
