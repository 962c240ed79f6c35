"""Plain Python planners, states to search from, milestones and plots."""

import chex
import jax
import numpy as np
import pytest
from helpers import KEY, SMALL, read_jsonl

import mars_jax
from mars_jax import agents, wrappers

slow = pytest.mark.slow
FEW = {"tiers": "small", "num_tasks": 4}


def nearest(observation):
    assert type(observation) is np.ndarray
    return int(agents.frontier(KEY, observation))


def test_a_python_planner_plays_as_the_compiled_one():
    options = FEW | {"record_moves": True, "curves": True, "milestones": [0.5], "slip": 0.1}
    found = mars_jax.evaluate(mars_jax.PythonPolicy(nearest), **options)
    expected = mars_jax.evaluate(agents.frontier, **options)
    assert found.rows() == expected.rows()
    chex.assert_trees_all_equal(found.curves, expected.curves)


class Shuttle:
    made = 0

    def __init__(self):
        Shuttle.made += 1
        self.moves = 0

    def __call__(self, observation):
        self.moves += 1
        return 2 + self.moves % 2


@pytest.mark.parametrize("rovers", [None, pytest.param(2, marks=slow)])
def test_a_class_gets_an_instance_for_each_episode_and_rover(rovers):
    policy, Shuttle.made = mars_jax.PythonPolicy(Shuttle), 0
    rules = {"num_rovers": rovers, "max_steps": 301, "record_moves": True}
    rows = mars_jax.evaluate(agents.each(policy) if rovers else policy, **FEW, **rules).rows()
    assert {row["moves"] for row in rows} == {"/".join(["RL" * 150 + "R"] * (rovers or 1))}
    assert Shuttle.made == 4 * (rovers or 1)


def test_errors_reach_the_user():
    with pytest.raises(ZeroDivisionError, match="mars_small_0000") as caught:
        mars_jax.evaluate(mars_jax.PythonPolicy(lambda observation: 1 // 0), **FEW)
    assert caught.traceback[-1].name == "<lambda>"
    for answer, message in (None, "one action"), (7, "invalid action 7"), (1.5, "invalid action"):
        with pytest.raises(ValueError, match=message):
            mars_jax.evaluate(mars_jax.PythonPolicy(lambda _, x=answer: x), **FEW)
    for untraceable in (
        lambda key, seen: np.argwhere(np.asarray(seen)),
        lambda key, seen: int(seen.sum()),
    ):
        with pytest.raises(TypeError, match="PythonPolicy"):
            mars_jax.evaluate(untraceable, **FEW)


@slow
def test_the_commands_take_a_planner(cli, tmp_path):
    (tmp_path / "plain.py").write_text(
        "class Down:\n    def __call__(self, obs):\n        return 1\n"
        "def team(obs):\n    return [1, 3]\n"
        "def broken(obs):\n    return obs[99]\n"
    )
    agent, few = f"{tmp_path}/plain.py:", ["--tier", "small", "--set", "num_tasks=2"]
    assert (
        cli("record", "mars_small_0000", "--agent", agent + "Down", "--out", tmp_path / "a.gif")[0]
        == 0
    )
    for name, moves, *more in ("Down", "DD/DD"), ("team", "DD/RR", "--team"):
        rules = (
            "--set",
            "num_rovers=2",
            "--set",
            "max_steps=2",
            "--moves",
            "--out",
            tmp_path / "a.jsonl",
        )
        assert cli("eval", "--agent", agent + name, *few, *rules, *more)[0] == 0
        assert read_jsonl(tmp_path / "a.jsonl")[0]["moves"] == moves
    status, _, err = cli("eval", "--agent", agent + "broken", *few)
    assert status == 2 and "return obs[99]" in err and "mars_small_0000" in err


@pytest.mark.parametrize(
    "rules",
    [
        {},
        pytest.param({"field_of_view": 90, "observation_type": "image"}, marks=slow),
        pytest.param(
            {"num_rovers": 3, "radio_range": 2, "spread": True, "field_of_view": 90}, marks=slow
        ),
        pytest.param({"grid_size": (140, 70), "coverage_of": "reachable"}, marks=slow),
    ],
)
def test_a_state_from_an_observation_holds_only_what_was_seen(rules):
    env = mars_jax.make(SMALL, **rules)
    down = np.ones(env.game.action_shape, np.int32)
    seen, true, *_ = env.step_env(KEY, env.reset(KEY)[1], down)
    blind = env.state_from(seen, obstacles=np.ones(true.shape, bool))
    np.testing.assert_array_equal(env.get_obs(blind), seen)
    np.testing.assert_array_equal(blind.obstacles, true.obstacles | ~true.explored)
    lucky = env.state_from(seen, true.obstacles, time=true.time)
    assert jax.tree.structure(lucky) == jax.tree.structure(true)
    found, expected = (env.step_env(KEY, state, down) for state in (lucky, true))
    chex.assert_trees_all_equal(
        (found[0], found[2], found[1].time), (expected[0], expected[2], expected[1].time)
    )


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_milestones_are_saved_compared_and_never_dropped(tmp_path, suffix):
    options = FEW | {"milestones": (0.1, 0.9, 0.995), "coverage_goal": 1, "max_steps": 22}
    results = mars_jax.evaluate(agents.frontier, curves=True, **options)
    for name, share in ("moves_to_10", 0.1), ("moves_to_90", 0.9), ("moves_to_99.5", 0.995):
        assert {row["task"]: row[name] for row in results.rows()} == results.moves_to(share)
    moves = [row["moves_to_99.5"] for row in results.rows()]
    found = results.summary()["small"]
    assert None in moves and found["moves_to_99.5"].mean == np.mean([x or 22 for x in moves])
    assert found["reached_99.5"].mean == np.mean([x is not None for x in moves])
    results.save(path := tmp_path / f"rows{suffix}")
    assert mars_jax.Results.load(path).rows() == results.rows()
    assert mars_jax.compare(path, results).summary()["small"]["moves_to_90"].mean == 0
    assert max(map(len, repr(results).splitlines())) <= 80


def test_a_milestone_past_the_goal_says_to_raise_it(mistake):
    assert "coverage_goal=0.99" in mistake("eval", "--milestone", 0.99)


@slow
@pytest.mark.parametrize("wrapped", [False, True])
def test_next_obs_is_before_any_reset(wrapped):
    env = mars_jax.make(SMALL, max_steps=3)
    env = wrappers.EpisodeStatistics(wrappers.FlattenObservation(env)) if wrapped else env
    steps = jax.device_get(mars_jax.collect(agents.random, env, KEY, 8, 12))
    obs, terminated, truncated = steps.obs, steps.terminated, steps.truncated
    going = ~(terminated | truncated)[:-1]
    np.testing.assert_array_equal(steps.next_obs[:-1][going], obs[1:][going])
    np.testing.assert_array_equal(steps.next_obs[terminated], obs[terminated])  # Crashes.
    assert (steps.next_obs[truncated] > 0).sum() >= (obs[truncated] > 0).sum() > 0


def test_a_level_is_drawn_whole():
    env, level = mars_jax.make(SMALL), mars_jax.Level(np.eye(3)[::-1] * [0, 0, 1], (1, 0))
    assert env.render(level) == ".@#\n...\n..."
    assert env.render(level, render_mode="world").shape[-1] == 3


@slow
def test_a_plot_explains_itself(tmp_path):
    results = mars_jax.evaluate(agents.frontier, curves=True, **FEW)
    figure = mars_jax.plot({"_mine $1": results}, tmp_path / "a.pdf", size=(3, 2))
    labels = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert labels == ["_mine $1", "goal, 95%"] and "4 episodes" in figure.get_supxlabel()
    figure.savefig(tmp_path / "b.pdf")
    figure.savefig(tmp_path / "c.eps")
    for name in "a.pdf", "b.pdf":
        assert b"/Type3" not in (tmp_path / name).read_bytes()
    assert b"/FontType 42" in (tmp_path / "c.eps").read_bytes()
    assert figure.get_size_inches().tolist() == [3, 2]
