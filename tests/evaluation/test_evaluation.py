import csv
import json

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from helpers import KEY, actions, cells
from scipy import stats

import mars_jax
from mars_jax import agents, tasks
from mars_jax.evaluation import intervals
from mars_jax.host import files


@pytest.fixture(scope="module")
def frontier():
    return mars_jax.evaluate(agents.frontier, key=KEY, record_moves=True)


@pytest.mark.slow
def test_frontier_wins_every_task(frontier):
    assert [row["task"] for row in frontier.rows()] == [task.id for task in tasks.list_tasks()]
    for tier, most in {"small": 24, "medium": 70, "large": 230}.items():
        assert frontier.summary()[tier]["success"].mean == 1
        assert frontier.summary()[tier]["moves"].mean <= most


def test_rows_agree_with_the_oracle(frontier):
    for row in frontier.rows()[::111]:
        task = tasks.get_task(row["task"])
        spec, obstacles = task.spec, task.obstacles
        episode = oracle.Episode(
            cells(obstacles), *obstacles.shape, spec["lidar_range"], 32, spec["max_steps"]
        )
        total = sum(episode.move(action) for action in actions(row.pop("moves")))
        assert row["rules"]["lidar_range"] == spec["lidar_range"] and row["start"] == "x0 y0"
        assert dict(list(row.items())[:6]) == {
            "task": task.id,
            "tier": task.tier,
            "return": pytest.approx(total, abs=1e-4),
            "steps": episode.steps,
            "coverage": len(episode.explored) / obstacles.size,
            "termination": episode.termination,
        }


@pytest.mark.parametrize(
    ("rows", "move"),
    [
        (["?..@..", "......"], "L"),
        (["?#@...", "##...?"], "D"),  # The nearer unexplored cell is walled off.
        (["#@.", "###", "???"], "R"),  # With no frontier in reach it still avoids a crash.
        (["#@#", "#?#"], "D"),
    ],
)
def test_frontier_on_drawn_maps(rows, move):
    observation = np.array([["?.#@".index(symbol) for symbol in row] for row in rows], np.uint8)
    assert [jax.jit(agents.frontier)(KEY, observation)] == actions(move)


@pytest.mark.slow
def test_results_depend_on_the_key_but_not_on_the_choice_of_tiers():
    both = mars_jax.evaluate(agents.random, key=KEY, tiers=["medium", "small"]).rows()
    assert (
        mars_jax.evaluate(agents.random, key=jax.random.PRNGKey(0), tiers="medium").rows()
        == both[334:]
    )
    assert (
        mars_jax.evaluate(agents.random, key=jax.random.key(1), tiers="medium").rows() != both[334:]
    )
    assert {row["termination"] for row in both} == {"collision", "out_of_bounds"}


def test_a_policy_with_memory_and_overrides():
    def shuttle(key, observation, going_right):
        return jnp.where(going_right, 3, 2), ~going_right

    policy = mars_jax.Recurrent(shuttle, jnp.bool_(True))
    rows = mars_jax.evaluate(policy, tiers="small", split="test", max_steps=7).rows()
    assert {(row["steps"], row["termination"]) for row in rows} == {(7, "max_steps")}
    assert rows[0]["task"] == "mars_small_test_0000"


@pytest.mark.parametrize(
    ("policy", "arguments", "message"),
    [
        (
            lambda key, obs: jnp.where(obs[0, 2] == 3, 7, 3),
            {},
            "action 7 on move 3 of mars_small_0000",
        ),
        (lambda key, obs: jnp.zeros(4), {}, r"scalar, but this has shape \(4,\)"),
        (lambda key, obs: (0, None), {}, "Recurrent"),
        ("frontier", {}, "a policy is a function"),
        (agents.random, {"tiers": "huge"}, "unknown tier 'huge'"),
        (agents.random, {"tiers": []}, "no tier"),
        (agents.random, {"split": "val"}, "unknown split 'val'"),
        (agents.random, {"key": 0}, "key must be one key"),
        (agents.random, {"lidar": 3}, "unknown keyword 'lidar'"),
    ],
)
def test_mistakes_are_named(policy, arguments, message):
    with pytest.raises(ValueError, match=message):
        mars_jax.evaluate(policy, **{"tiers": "small", **arguments})


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_intervals_agree_with_scipy(successes):
    exact = stats.binomtest(successes, 20).proportion_ci()
    wins = np.arange(20)[None] < successes
    assert intervals.mean(wins, is_rate=True) == pytest.approx((successes / 20, *exact))
    values = np.array([successes, 3, 4, 10])
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert intervals.mean(values[None], is_rate=False) == pytest.approx((values.mean(), *student))


def test_tables_fit_a_terminal_and_keep_names_as_text(frontier):
    lines = str(frontier).splitlines()
    assert lines[0].split() == ["tier", "success", "moves", "coverage", "return", "crash"]
    assert max(map(len, lines)) <= 80 and "[98.9,100.0]" in lines[2]
    odd = mars_jax.Results([{**frontier.rows()[0], "tier": "<b>\x1b"}])
    assert "<b>" not in odd._repr_html_() and "\x1b" not in str(odd) and "nan" not in str(odd)


def test_rows_are_saved_whole_or_not_at_all(frontier, tmp_path):
    path = tmp_path / "rows.jsonl"
    frontier.save(path)
    with pytest.raises(TypeError):
        files.write_rows(path, [{"task": "fine"}, {"task": object()}])
    assert [json.loads(line) for line in path.read_text().splitlines()] == frontier.rows()
    assert list(tmp_path.iterdir()) == [path]


def test_a_csv_keeps_numbers_and_disarms_formulas(tmp_path):
    files.write_rows(tmp_path / "rows.csv", [{"task": "=1+1", "return": -400.0}])
    lines = (tmp_path / "rows.csv").read_text().splitlines()
    assert list(csv.DictReader(lines)) == [{"task": "'=1+1", "return": "-400.0"}]
