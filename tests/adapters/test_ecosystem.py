import copy
import importlib
import pickle

import gymnasium
import gymnax
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnax.wrappers import LogWrapper
from helpers import DOWN, KEY, RIGHT, SMALL, UP, actions, recordings

import mars_jax
from mars_jax import registry, wrappers

WIN = recordings("task_episodes")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "overrides"),
    [(env_id, {"num_rovers": 1} if "Drones" in env_id else {}) for env_id in registry.ENV_CONFIGS]
    + [(SMALL, {"observation_type": "rgb", "aperture_size": 5})],
)
@pytest.mark.in_ci("Small", "Classic-v0", "Maze", "TwoBiomeLarge")
@pytest.mark.filterwarnings("ignore:.*Unending-v0 is out of date")  # Since -v1 exists.
def test_gymnasiums_checker_passes(env_id, overrides):
    env = gymnasium.make(env_id, **overrides)
    check_env(env.unwrapped)
    assert env.reset(seed=0)[0] in env.observation_space


def test_gymnasium_plays_a_task_and_shows_its_last_observation():
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(SMALL, render_mode="ansi"))
    env.reset(options={"task": WIN["task"]})
    for action in actions(WIN["moves"]):
        observation, _, terminated, truncated, info = env.step(action)
    assert (terminated, truncated) == (True, False) and "Step: 23/150" in env.render()
    assert ["".join("?.#@"[cell] for cell in row) for row in observation] == WIN["final_map"]
    assert info["episode"]["r"] == pytest.approx(sum(WIN["rewards"]))
    for bad in (
        lambda: env.step(4),
        lambda: env.reset(options={"task": "mars_large_0000"}),
        lambda: env.reset(options={"tsak": 0}),
    ):
        with pytest.raises(ValueError, match=r"from 0 to 3|is a task of|unknown option"):
            bad()


def test_record_video(tmp_path):
    pytest.importorskip("moviepy")
    env = gymnasium.wrappers.RecordVideo(
        gymnasium.make(SMALL, render_mode="rgb_array"), tmp_path / "films"
    )
    env.reset(seed=0)
    env.step(RIGHT)
    env.close()
    (film,) = (tmp_path / "films").glob("*.mp4")
    assert film.stat().st_size > 1000


def test_the_vector_env_honours_seeds():
    batch, single = gymnasium.make_vec(SMALL, 3), gymnasium.make(SMALL)

    def run(seed):
        return [batch.reset(seed=seed)[0], *(batch.step([UP, DOWN, UP])[0] for _ in range(4))]

    np.testing.assert_array_equal(run(7), run([7, 8, 9]))
    np.testing.assert_array_equal(run(7)[0], [single.reset(seed=seed)[0] for seed in (7, 8, 9)])
    assert not np.array_equal(run(7), run(8)) and run(7)[0] in batch.observation_space


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_env_gives_the_true_final_observation(mode):
    batch = gymnasium.make_vec(SMALL, 2, autoreset_mode=mode, max_steps=2, render_mode="rgb_array")
    batch.reset(seed=0, options={"task": ["mars_small_0000", 1]})
    batch.step([RIGHT, RIGHT])
    observations, rewards, terminated, truncated, infos = batch.step([RIGHT, UP])
    assert (terminated.tolist(), truncated.tolist(), rewards[1]) == (
        [False, True],
        [True, False],
        -400,
    )
    finals = infos["final_obs"] if mode == "SameStep" else observations
    assert finals[0][0, 2] == finals[1][0, 1] == 3
    if mode == "NextStep":
        observations, *nothing, _ = batch.step([UP, UP])
        assert not np.any(nothing)
    assert (observations[:, 0, 0] == 3).all() and len(batch.render()) == 2


def test_gymnaxs_log_wrapper_through_gymnax_make():
    importlib.reload(mars_jax)  # As a notebook might.
    env, params = gymnax.make(SMALL)
    env = LogWrapper(env)
    *_, terminated, truncated, info = jax.jit(env.step)(KEY, env.reset(KEY, params)[1], UP, params)
    assert terminated and not truncated and info["returned_episode_returns"] == -400


def test_our_wrappers_survive_copying_and_report_episodes():
    made = wrappers.EpisodeStatistics(wrappers.FlattenObservation(mars_jax.make(SMALL)))
    env = pickle.loads(pickle.dumps(copy.deepcopy(made)))
    assert env == made and hash(env) == hash(made) and env.num_actions == 4

    def step(state, action):
        observation, state, _, _, info = env.step(KEY, state, action)
        return state, (observation, info)

    state, (observations, infos) = jax.lax.scan(
        step, env.reset_task(0)[1], np.array(actions(WIN["moves"] + "RU"))
    )
    assert observations.shape[1:] == env.observation_space().shape == (121,)
    assert np.flatnonzero(infos["returned_episode"]).tolist() == [22, 24]
    assert infos["returned_episode_lengths"][21:].tolist() == [0, 23, 23, 2]
    assert infos["returned_episode_returns"][23] == pytest.approx(sum(WIN["rewards"]))
    assert env.action_mask(state).tolist() == [
        False,
        True,
        False,
        True,
    ] and "Step: 0" in env.render(state)


def test_flattening_reaches_the_final_observation():
    env = wrappers.FlattenObservation(gymnax.make(SMALL)[0])
    assert env.step(KEY, env.reset(KEY)[1], UP)[-1]["final_observation"].shape == (121,)
