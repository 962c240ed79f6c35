"""The benchmark measures what it says. No test here asserts a speed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, SMALL, actions, recordings

import mars_jax
from benchmarks.plain import Plain
from mars_jax import tasks
from mars_jax.evaluation import throughput


def test_every_step_runs_and_every_observation_is_read():
    def step(key, count, action):
        return jnp.full((3, 3), count + 1, jnp.uint8), count + 1, 0.0, count % 4 == 3

    counter = throughput.Subject(
        lambda key: step(key, jnp.int32(-1), 0)[:2], step, throughput.uniform_action
    )
    found = throughput.measure(counter, batch=2, steps=4, runs=2)
    assert (found.checksum, found.reset_share) == (2 * sum(range(12)), 0.25)
    assert (found.observation_bytes, found.state_bytes) == (9, 4)
    assert found.peak_bytes >= 2 * (9 + 4)


@pytest.mark.slow
def test_bench_reports_both_streams(cli):
    status, out, _ = cli("bench", "--tier", "small", "--batch", 128, "--runs", 1)
    resets = {line.split()[1]: float(line.split()[4].rstrip("%")) for line in out.splitlines()[1:3]}
    assert status == 0 and 20 < resets["uniform"] < 30 and 0.5 < resets["safe"] < 2
    assert throughput.hardware() in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--actions wild", "unknown action stream"),
        ("--batch 0", "--batch"),
        ("--env Mars", "unknown environment id"),
    ],
)
def test_bench_mistakes(mistake, arguments, cause):
    assert cause in mistake("bench", *arguments.split())


def test_a_subject_needs_no_action_space():
    plain = throughput.subject(Plain(tasks.get_task("mars_small_0000").spec), "uniform")
    assert plain.choose(None, jnp.uint32(6)) == 2


@pytest.mark.slow
def test_the_plain_baseline_plays_the_same_game():
    plain, env = Plain(tasks.get_task("mars_small_0000").spec), mars_jax.make(SMALL)
    step = jax.jit(plain.step)
    for record in recordings("task_episodes")[:16]:
        task = tasks.get_task(record["task"])
        theirs, ours = plain.begin(jnp.array(task.obstacles)), env.reset_task(task.index)[1]
        for action in actions(record["moves"]):
            observation, theirs, reward, done = step(KEY, theirs, action)
            expected, ours, expected_reward, expected_done, _ = env.step(KEY, ours, action)
            assert (reward, done) == (expected_reward, expected_done)
            assert done or np.array_equal(observation, expected)


def test_both_trainers_are_timed_on_the_same_layers():
    pytest.importorskip("rejax")
    from benchmarks.training import trainers

    def shapes(*weights):
        return sorted(leaf.shape for leaf in jax.tree.leaves(weights))

    rejax, ours, _ = trainers("large", 8192).values()
    theirs = jax.eval_shape(rejax.init_state, KEY)
    expected = shapes(theirs.actor_ts.params, theirs.critic_ts.params)
    assert shapes(jax.eval_shape(ours.init, KEY).weights) == expected
