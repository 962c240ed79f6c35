import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_equal
from helpers import DOWN, KEY, LARGE, RIGHT, SMALL, UP, drawn, termination, walk

import mars_jax
from mars_jax import Outcome
from mars_jax.core import scoring

CORRIDOR = ("@.........", ".#........")


def test_an_obstacle_is_seen_but_hides_what_lies_behind():
    _, state = drawn("@.#..", "#####", lidar_channels=1)
    assert state.map_lines() == ["@.#??", "?????"]


def test_at_range_8_the_rays_skip_16_cells_inside_the_circle():
    _, state = mars_jax.make(LARGE).reset_map(np.zeros((41, 41), bool), start=(20, 20))
    y, x = np.ogrid[-20:21, -20:21]
    assert ((x**2 + y**2 <= 64) & ~state.explored).sum() == 16


@pytest.mark.parametrize(
    ("moves", "ending"), [("RD", "collision"), ("RU", "out_of_bounds"), ("DL", "out_of_bounds")]
)
def test_a_crash_changes_only_the_outcome(moves, ending):
    env, state = drawn(*CORRIDOR, collision_reward=-7, out_of_bounds_reward=-9)
    before, *_ = walk(env, state, moves[0])
    after, (reward,), (info,) = walk(env, before, moves[1])
    assert (termination(after), reward) == (ending, {"collision": -7, "out_of_bounds": -9}[ending])
    assert info["terminated"] and not info["truncated"] and info["new_cells"] == 0
    assert_trees_all_equal(after.replace(outcome=before.outcome), before)


def test_the_step_limit_truncates_and_pays_an_ordinary_reward():
    env, state = drawn(*CORRIDOR, max_steps=1)
    _, state, reward, terminated, info = env.step_env(KEY, state, RIGHT)
    assert not terminated and info["truncated"] and termination(state) == "max_steps"
    assert reward == pytest.approx(int(info["new_cells"]) - 0.2)


def test_the_goal_comes_before_the_step_limit():
    env, state = drawn("@.", "..", max_steps=1)
    _, (reward,), (info,) = walk(env, state, "R")
    assert reward == 400 and info["terminated"] and not info["truncated"]


@pytest.mark.parametrize("goal", ["0.95", "0.99", "0.6", "0.3", "0.1", "1", "0", "2/3", "115/121"])
def test_float32_cannot_move_the_goal(goal):
    sizes = np.array([*range(4, 20_000), 2**20], np.int32)
    found = scoring.cells_for_goal(float(Fraction(goal)), sizes).tolist()
    assert found == [math.ceil(Fraction(goal) * size) for size in sizes.tolist()]


def test_the_hosted_goal_is_exact_on_every_map():
    sizes = np.arange(4, 2**20 + 1, dtype=np.int32)
    np.testing.assert_array_equal(scoring.cells_for_goal(0.95, sizes), -(-19 * sizes // 20))


@pytest.mark.parametrize("action", [-1, 4, 2**31 - 1, 1.5, np.uint8(255), np.nan])
def test_an_invalid_action_changes_nothing(action):
    env, state = drawn(*CORRIDOR)
    _, after, reward, done, info = env.step(KEY, state, action)
    assert_trees_all_equal(after, state)
    assert reward == 0 and not done and info["invalid_action"]


def test_a_finished_state_stays_as_it_is():
    env, state = drawn(*CORRIDOR)
    crashed, *_ = walk(env, state, "U")
    after, rewards, infos = walk(env, crashed, "RD")
    assert_trees_all_equal(after, crashed)
    assert rewards == [0, 0] and infos[-1]["terminated"]


@pytest.mark.parametrize(("moves", "share"), [("RU", 0.5), ("RD", 0.5), ("RRR", 1)])
def test_the_coverage_reward_comes_once_and_is_halved_by_a_crash(moves, share):
    env, state = drawn(*CORRIDOR, reward="coverage", max_steps=3)
    state, rewards, _ = walk(env, state, moves)
    assert rewards == pytest.approx([0] * (len(moves) - 1) + [share * float(state.explored.mean())])


@pytest.mark.parametrize("delay", [1, 3, 50])
def test_delayed_rewards_arrive_late_and_add_up_to_the_same_return(delay):
    moves = "RRRRU"
    _, prompt, _ = walk(*drawn(*CORRIDOR), moves)
    env, state = drawn(*CORRIDOR, reward_delay=delay)
    state, first, _ = walk(env, state, moves[:2])
    assert_trees_all_equal(env.step_env(KEY, state, 9)[1:3], (state, 0))
    state, rest, _ = walk(env, state, moves[2:] + "R")
    late = first + rest
    assert late[:4] == ([0] * delay + prompt)[:4]
    assert sum(late) == pytest.approx(sum(prompt)) and late[-1] == 0


def test_step_resets_and_its_info_describes_the_move_just_made():
    env = mars_jax.make(SMALL)
    key = jax.random.key(5)
    observation, state, reward, done, info = env.step(key, env.reset_task(0)[1], UP)
    assert_trees_all_equal((observation, state), env.reset(key))
    assert done and reward == -400 and info["outcome"] == Outcome.OUT_OF_BOUNDS
    assert info["coverage"] == pytest.approx(22 / 121)
    assert set(info) == {
        "steps",
        "terminated",
        "truncated",
        "outcome",
        "new_cells",
        "coverage",
        "invalid_action",
    }


def test_six_values_carry_the_final_observation():
    env = mars_jax.make(SMALL, step_api="terminated_truncated", max_steps=1)
    _, first = env.reset_task(0)
    _, state, _, terminated, truncated, info = env.step(KEY, first, DOWN)
    assert truncated and not terminated and state.time == 0
    np.testing.assert_array_equal(info["final_observation"], env.step_env(KEY, first, DOWN)[0])


@pytest.mark.parametrize("ended", [0, 1, 16, 17, 49, 50])
def test_a_batch_resets_exactly_the_episodes_that_ended(ended):
    env = mars_jax.make(SMALL)
    keys = jax.random.split(KEY, 50)
    _, states = jax.vmap(env.reset_task)(jnp.arange(50))
    actions = np.random.default_rng(ended).permutation([UP] * ended + [DOWN] * (50 - ended))
    batch = jax.device_get(jax.vmap(env.step)(keys, states, actions))
    for i in range(50):
        state, expected = jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], (states, batch))
        assert_trees_all_equal(env.step(keys[i], state, actions[i]), expected)


def test_a_large_state_takes_under_800_bytes():
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(mars_jax.make(LARGE).reset(KEY)[1])) < 800
