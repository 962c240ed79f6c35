import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, SMALL, import_or_skip, python

import mars_jax

pytestmark = pytest.mark.slow


@pytest.fixture
def jaxmarl():
    import_or_skip("jaxmarl")
    from mars_jax.adapters import jaxmarl

    return jaxmarl


def test_pettingzoos_own_tests_and_wrappers():
    pytest.importorskip("pettingzoo")
    from pettingzoo import utils
    from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
    from pettingzoo.test.state_test import state_test

    from mars_jax.adapters import pettingzoo

    def make():
        return pettingzoo.parallel_env(SMALL, num_rovers=3, slip=0.1, crash="block", spread=True)

    parallel_api_test(make(), num_cycles=200)
    parallel_seed_test(make, num_cycles=50)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Advice on style.
        api_test(utils.parallel_to_aec(make()), num_cycles=50)
        state_test(utils.parallel_to_aec(make()), make())
    env = make()
    env.max_cycles = 1
    seen, infos = env.reset(options={"task": 5, "unknown": 1})
    expected = mars_jax.make(SMALL, num_rovers=3, spread=True).reset_task(5)[0]
    np.testing.assert_array_equal(list(seen.values()), expected)
    assert infos["agent_2"]["action_mask"][4] == 1
    *_, truncated, infos = env.step(dict.fromkeys(env.agents, 4))
    assert env.agents == [] and (truncated["agent_0"] or infos["agent_0"]["is_success"])


def test_jaxmarl_steps_as_the_env_does_inside_its_wrappers(jaxmarl):
    from jaxmarl.wrappers.baselines import CTRolloutManager, LogWrapper

    rules = {"num_rovers": 2, "max_steps": 2}
    ours, env = mars_jax.make(SMALL, **rules), jaxmarl.make(SMALL, **rules)
    logged, moves = LogWrapper(env), {"agent_0": 3, "agent_1": 1}
    (_, state), (_, own) = logged.reset(KEY), ours.reset(KEY)
    total = 0
    for key in jax.random.split(KEY, 2):
        seen, state, rewards, dones, info = logged.step(key, state, moves)
        expected, own, reward, done, _ = ours.step(key, own, jnp.array([3, 1]))
        np.testing.assert_array_equal(seen["agent_1"], expected[1].ravel())
        assert rewards["agent_0"] == reward and dones["__all__"] == done
        total += reward
        if done:
            break
    assert {leaf.shape for leaf in info.values()} == {(2,)}
    assert info["returned_episode_returns"][0] == pytest.approx(total)
    assert seen["world_state"].shape == (2, env.world_state_size())
    assert env.observation_space("agent_0").contains(seen["agent_0"])
    assert env.get_avail_actions(own)["agent_0"].shape == (5,)
    again = env.step(KEY, own, dict.fromkeys(env.agents, 0), reset_state=own)[1]
    np.testing.assert_array_equal(again.obstacle_bits, own.obstacle_bits)

    batch = CTRolloutManager(env, 4)
    _, states = batch.batch_reset(KEY)
    moves = {agent: batch.batch_sample(KEY, agent) for agent in env.agents}
    assert batch.batch_step(KEY, states, moves)[0]["__all__"].shape == (4, 242)
    with pytest.raises(ValueError, match="num_rovers"):
        jaxmarl.make(SMALL)


def test_importing_the_jaxmarl_adapter_leaves_a_notebooks_streams_alone(jaxmarl):
    code = """
import io, sys
streams = sys.stdout, sys.stderr = io.StringIO(), io.StringIO()
import mars_jax.adapters.jaxmarl
print((sys.stdout, sys.stderr) == streams, file=sys.__stdout__)
"""
    assert python("-c", code).splitlines()[-1] == "True"


def test_pettingzoos_usual_keywords(capsys):
    pytest.importorskip("pettingzoo")
    from mars_jax.adapters import pettingzoo

    env = pettingzoo.parallel_env(SMALL, "human", num_rovers=2, max_cycles=1)
    env.reset(seed=0)
    assert "@" in capsys.readouterr().out
    assert all(env.step(dict.fromkeys(env.agents, 4))[3].values()) and env.max_cycles == 1


def test_the_manager_gives_real_masks_and_the_teams_reward_once(jaxmarl):
    env = jaxmarl.make(SMALL, num_rovers=3)
    manager = jaxmarl.CTRolloutManager(env, batch_size=2)
    _, states = manager.batch_reset(KEY)
    masks = manager.get_valid_actions(states)
    np.testing.assert_array_equal(masks["agent_0"][0], [0, 1, 0, 1, 1])  # From the corner.
    rewards = manager.batch_step(KEY, states, dict.fromkeys(env.agents, jnp.ones(2, int)))[2]
    np.testing.assert_array_equal(rewards["__all__"], rewards["agent_0"])


def test_a_subclass_changes_step_by_step_env(jaxmarl):
    class Generous(jaxmarl.TeamEnv):
        def step_env(self, key, state, actions):
            observations, state, rewards, *rest = super().step_env(key, state, actions)
            return observations, state, dict.fromkeys(rewards, 1000.0), *rest

    env = Generous(SMALL, num_rovers=2)
    assert env.step(KEY, env.reset(KEY)[1], dict.fromkeys(env.agents, 1))[2]["agent_0"] == 1000
