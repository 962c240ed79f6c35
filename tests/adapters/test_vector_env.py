"""Our vector env beside Gymnasium's `SyncVectorEnv`, over the same calls."""

import gymnasium
import jax
import numpy as np
import pytest
from helpers import SMALL, python


def assert_same(ours, theirs):
    """`SyncVectorEnv` leaves out a key that no episode has; we give it with an empty mask."""
    if isinstance(ours, dict):
        assert theirs.keys() <= ours.keys()
        for name, value in ours.items():
            if name in theirs:
                assert_same(value, theirs[name])
            else:
                assert not value.any(), name
    elif isinstance(ours, tuple) or getattr(ours, "dtype", None) == np.dtype(object):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    else:
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        (SMALL, {"max_steps": 4, "slip": 0.3}),
        (SMALL, {"max_episode_steps": 3, "reward_delay": 1}),
        pytest.param("MarsForager-TwoBiome-v0", {"max_episode_steps": 5}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.in_ci("keywords0", "keywords2-NextStep")
def test_the_same_calls_give_the_same_results(mode, env_id, keywords):
    ours = gymnasium.make_vec(env_id, 3, autoreset_mode=mode, **keywords)
    theirs = gymnasium.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, **keywords)
    random = np.random.default_rng(0)

    def reset(seed=None, **options):
        assert_same(
            *(env.reset(seed=seed, options=dict(options) or None) for env in (ours, theirs))
        )

    reset(5)
    for turn in range(60):
        actions = random.choice(4, 3, p=[0.1, 0.4, 0.1, 0.4])
        assert_same(stepped := ours.step(actions), theirs.step(actions))
        if mode == "Disabled" and (ended := stepped[2] | stepped[3]).any():
            reset(reset_mask=ended)
        if turn == 20:
            reset([1, None, 3])
        if turn == 30:
            reset(9, reset_mask=np.array([False, True, False]))


def test_the_spec_has_the_step_limit_and_a_longer_one_holds():
    assert gymnasium.make(SMALL).spec.max_episode_steps == 150
    assert gymnasium.make_vec(SMALL, 2, max_steps=7).spec.max_episode_steps == 7
    env = gymnasium.make(SMALL, max_episode_steps=160)
    env.reset(seed=0)
    assert [env.step(3 - turn % 2)[3] for turn in range(160)] == [False] * 159 + [True]


@pytest.mark.slow
def test_async_mode_after_jax_has_run_says_why_it_cannot():
    code = f"""
import gymnasium, mars_jax, multiprocessing
gymnasium.make("{SMALL}").reset()
try:
    gymnasium.make_vec("{SMALL}", 2, "async", {{"context": "fork"}}).reset()
except RuntimeError as error:
    print(error)
"""
    assert '"context": "spawn"' in python("-c", code)


@pytest.mark.slow
def test_the_default_generator_of_jax_changes_nothing():
    def play():
        single, batch = gymnasium.make(SMALL, slip=0.5), gymnasium.make_vec(SMALL, 2, slip=0.5)
        return (
            single.reset(seed=1)[0],
            single.step(3)[0],
            batch.reset(seed=1)[0],
            batch.step([0, 3])[0],
        )

    with jax.default_prng_impl("rbg"):
        other = play()
    np.testing.assert_equal(other, play())
