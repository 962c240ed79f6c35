import jax
import numpy as np
import pytest
from helpers import KEY, SMALL, read_jsonl

import mars_jax
from mars_jax import agents

slow = pytest.mark.slow
PLANNERS = {
    "frontier": agents.each(agents.frontier),
    "utility": agents.each(agents.utility),
    "minpos": agents.minpos,
    "coordinated": agents.coordinated,
}


def scores(policy, **keywords):
    (found,) = mars_jax.evaluate(policy, **keywords).summary().values()
    return {name: estimate.mean for name, estimate in found.items()}


@slow
@pytest.mark.parametrize(("spread", "most"), [(False, 65), (True, 43)])
@pytest.mark.in_ci("False")
def test_coordinated_wins_large_tasks_quickly(spread, most):
    found = scores(agents.coordinated, tiers="large", num_tasks=64, num_rovers=4, spread=spread)
    assert found["success"] == 1 and found["moves"] <= most


@slow
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("minpos", {"radio_range": 0}),
        ("minpos", {"field_of_view": 90, "ray_dropout": 0.3}),
        ("coordinated", {"radio_range": 3, "spread": True, "observation_type": "image"}),
        ("coordinated", {"radio_range": 1, "field_of_view": 45}),
        ("utility", {}),
    ],
)
@pytest.mark.in_ci("keywords2")
def test_planners_do_not_deadlock_in_corridors(name, keywords):
    rules = {"env_id": "MarsExplorer-Maze-v0", "grid_size": 15, "contact": "block", **keywords}
    assert scores(PLANNERS[name], num_rovers=5, episodes=16, **rules)["success"] == 1


@slow
@pytest.mark.parametrize("name", ["frontier", "utility"])
def test_planners_win_with_a_heading_and_lost_rays(name):
    rules = {"field_of_view": 60, "ray_dropout": 0.3, "max_steps": 400}
    assert scores(getattr(agents, name), tiers="small", num_tasks=32, **rules)["success"] == 1


@slow
def test_a_rover_uses_only_what_its_group_knows():
    env = mars_jax.make("MarsExplorer-Medium-v0", num_rovers=3, radio_range=0, spread=True)
    seen, other = env.reset_task(1)[0], env.reset_task(2)[0]
    for planner in agents.coordinated, agents.minpos:
        policy = planner.build(env.game)
        assert policy(KEY, seen)[0] == policy(KEY, other.at[0].set(seen[0]))[0]


@pytest.mark.parametrize(
    ("policy", "keywords", "message"),
    [
        (agents.frontier, {"num_rovers": 2}, "agents.each"),
        (agents.random, {"num_rovers": 2}, "agents.each"),
        (agents.coordinated, {}, "give num_rovers"),
        (agents.minpos, {"num_rovers": 2, "aperture_size": 5}, "whole map"),
        (agents.scout, {"field_of_view": 90}, "cannot turn"),
        (agents.each(agents.ppo), {"field_of_view": 90, "num_rovers": 2}, "cannot turn"),
        (agents.frontier, {"field_of_view": 2, "lidar_channels": 7}, "cell ahead"),
    ],
)
def test_an_agent_that_cannot_play_says_so(policy, keywords, message):
    with pytest.raises(ValueError, match=message):
        mars_jax.evaluate(policy, tiers="small", **keywords)


@pytest.mark.slow
def test_the_commands_take_a_team(cli, mistake, tmp_path):
    rules, rows = ["--set", "num_rovers=3", "--set", "spread=True"], tmp_path / "rows.jsonl"
    _, table, _ = cli(
        "eval", "--tier", "small", *rules, "--set", "num_tasks=8", "--moves", "--out", rows
    )
    assert "overlap" in table and "imbalance" in table and "100.0%" in table
    assert all(row["moves"].count("/") == 2 for row in read_jsonl(rows))
    assert cli("replay", rows)[1].startswith(table)
    status, report, _ = cli("replay", rows, "--set", "ray_dropout=0.1")
    assert status == 1 and "of 8 claimed results differ" in report
    unseeded = tmp_path / "unseeded.csv"
    unseeded.write_text("task,moves\nmars_small_0000,R/D/D\n")
    assert "no seed" in mistake("replay", unseeded, *rules, "--set", "ray_dropout=0.1")
    assert "num_rovers" in mistake("replay", rows, "--set", "num_rovers=2")
    assert "overlap" in cli("compare", rows, rows)[1]


@slow
def test_films_plots_and_transitions_of_a_team(cli, tmp_path):
    rules = ["--set", "num_rovers=2", "--set", "field_of_view=90", "--set", "radio_range=4"]
    for words in (
        ["record", "mars_small_0000", "--out", tmp_path / "a.gif"],
        ["plot", "--tier", "small", "--out", tmp_path / "a.svg"],
    ):
        assert cli(*words, *rules)[0] == 0 and words[-1].stat().st_size > 1000
    steps = mars_jax.collect(PLANNERS["frontier"], mars_jax.make(SMALL, num_rovers=3), KEY, 8, 6)
    assert steps.action.shape == (6, 8, 3) and steps.next_obs.shape == (6, 8, 3, 11, 11)
    assert (steps.action[..., 0] != steps.action[..., 1]).any()


@slow
@pytest.mark.parametrize(("network", "steps"), [([], 20_000), (["--network", "gru"], 1024)])
@pytest.mark.in_ci("network1")
def test_a_team_trains_and_is_evaluated(cli, mistake, tmp_path, network, steps):
    rules = ["--set", "num_rovers=2", "--set", "field_of_view=180", "--set", "num_tasks=16"]
    tuning = ["--steps", steps, "--ppo", "num_envs=32"]
    status, out, _ = cli("train", "--out", tmp_path, *rules, *tuning, *network)
    assert status == 0
    if not network:
        rewards = [row["reward"] for row in read_jsonl(tmp_path / "metrics.jsonl")]
        assert np.mean(rewards[-5:]) > np.mean(rewards[:5])
    status, table, _ = cli(*out.partition("mars-jax ")[2].split())
    assert status == 0 and "overlap" in table
    assert "team of 2" in mistake("eval", "--agent", tmp_path, "--set", "num_rovers=3")


def test_ppo_tells_each_rover_which_one_it_is():
    env = mars_jax.make(SMALL, num_rovers=3)
    seen = jax.ShapeDtypeStruct(env.observation_space().shape, np.uint8)
    stacked = np.zeros(seen.shape, np.uint8)
    stacked[:, 0, 0] = 3
    features = jax.jit(agents.PPO(env).reader.read)(stacked)
    assert len(np.unique(features.vector, axis=0)) == 3
    assert features.safe.tolist() == [[False, True, False, True, True]] * 3
