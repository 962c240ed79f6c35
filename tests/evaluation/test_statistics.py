"""Loading, comparing and pooling results; curves, efficiency and collected steps."""

import jax
import numpy as np
import pytest
from helpers import KEY, SMALL
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mars_jax
from mars_jax import Results, agents, aggregate, compare, wrappers
from mars_jax.evaluation import intervals
from mars_jax.tasks import routes


def run(wins, steps=None, **more):
    steps = np.full(len(wins), 10) if steps is None else steps
    row = {"tier": "maps", "return": 1.0, "coverage": 1.0, **more}
    endings = ["collision", "exploration_complete"]
    return Results(
        [
            row | {"task": f"t{i}", "steps": n, "termination": endings[int(won)]}
            for i, (won, n) in enumerate(zip(wins, np.asarray(steps).tolist(), strict=True))
        ]
    )


@pytest.fixture(scope="module")
def small():
    return mars_jax.evaluate(agents.frontier, tiers="small", record_moves=True, curves=True)


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_results_load_as_they_were_saved(small, tmp_path, name):
    odd = Results(
        [*small.rows(), small.rows()[0] | {"task": "=1"}, small.rows()[0] | {"task": "#2"}]
    )
    odd.save(tmp_path / name)
    assert Results.load(tmp_path / name) == odd


def test_curves_run_from_the_first_scan(small):
    row, curve = small.rows()[0], small.curves["mars_small_0000"]
    assert len(curve) == row["steps"] + 1 and curve[[0, -1]] == pytest.approx(
        [22 / 121, row["coverage"]]
    )
    assert small.moves_to(0.95) == {row["task"]: row["steps"] for row in small.rows()}
    assert (
        small.moves_to(0.1)["mars_small_0000"] == 0 and small.moves_to(1)["mars_small_0000"] is None
    )


def test_efficiency_is_for_the_tasks_as_they_are(small):
    shares = [len(routes.best_routes()[row["task"]]) / row["steps"] for row in small.rows()]
    assert small.summary()["small"]["efficiency"].mean == pytest.approx(np.mean(shares))
    altered = mars_jax.evaluate(agents.frontier, tiers="small", coverage_goal=0.5)
    assert "efficiency" not in altered.summary()["small"] and "efficiency: small" in str(small)


@pytest.mark.slow
def test_every_best_route_wins(cli):
    status, out, _ = cli("replay", routes.FILE)
    assert status == 0 and len(routes.best_routes()) == 2000 and "after the end" not in out
    assert out.count(" 100.0% [100.0,100.0]") == 3 * 2  # For each tier and split.


def test_intervals_stay_within_what_is_possible():
    results = Results([run([1], [0]).rows()[0], run([1, 1], [0, 90], coverage=0.9).rows()[1]])
    summary = results.summary()["maps"]
    assert summary["moves"].low == 0 and summary["coverage"].high == 1


def test_seeds_that_disagree_give_a_wide_interval():
    seeds = [run(np.arange(300) < wins) for wins in (0, 0, 234)]
    assert aggregate(seeds).summary()["maps"]["success"] == pytest.approx((0.26, 0, 1))


def test_the_interquartile_mean_is_scipys():
    steps = np.random.default_rng(0).integers(1, 1000, (4, 25))
    found = aggregate(run([1] * 25, each) for each in steps).summary("iqm")["maps"]["moves"]
    assert found.mean == pytest.approx(stats.trim_mean(steps.ravel(), 0.25))
    assert found.low < found.mean < found.high


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_intervals_cover_the_truth(seeds):
    random, covered = np.random.default_rng(seeds), []
    for _ in range(200):
        steps = (
            100
            + random.normal(0, 8, (seeds, 1))
            + random.normal(0, 10, 20)
            + random.normal(0, 5, (seeds, 20))
        )
        _, low, high = aggregate(run([1] * 20, each) for each in steps).summary()["maps"]["moves"]
        covered.append(low <= 100 <= high)
    assert 0.92 <= np.mean(covered) <= 0.995


@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(1, 3), st.sampled_from([0.05, 0.3, 1]))
def test_a_ratio_and_a_difference_agree_on_whether_there_is_one(seed, tasks, seeds, spread):
    random = np.random.default_rng(seed)
    lengths = random.lognormal(6, spread, tasks)
    a = lengths * random.lognormal(0, 0.05, (seeds, tasks))
    b = lengths * random.lognormal(random.normal(0, 0.2), 0.05, (seeds, tasks))
    gain, ratio = intervals.difference(a, b, is_rate=False), intervals.ratio(a, b)
    assert ratio.low <= ratio.mean <= ratio.high
    assert (gain.low > 0, gain.high < 0) == (ratio.low > 1, ratio.high < 1)


def test_the_ends_of_a_ratio_are_where_a_paired_t_test_turns():
    a, b = np.array([[520.0, 910, 1480, 700, 1210, 890], [530, 1010, 1730, 690, 1370, 900]])
    _, *ends = compare(run([1] * 6, a), run([1] * 6, b)).ratios["maps"]["moves"]
    assert [stats.ttest_rel(b, end * a).pvalue for end in ends] == pytest.approx([0.05, 0.05])
    assert intervals.ratio(a[None], 2 * a[None]) == pytest.approx((2, 2, 2))
    assert np.isnan(intervals.ratio(a[None, :1], b[None, :1])[1:]).all()


def test_compare_takes_several_files_a_side_and_a_foragers_measure(cli, tmp_path):
    paths = [tmp_path / f"{i}.csv" for i in range(4)]
    for path, rate in zip(paths, (0.1, 0.2, 0.5, 0.6), strict=True):
        run([0] * 5, reward_per_step=rate).save(path)
    status, out, _ = cli("compare", *paths[:2], "vs", *paths[2:])
    assert status == 0 and "success" not in out and out.splitlines()[1].split()[1] == "0.400"
    assert out == f"{compare(paths[:2], paths[2:])}\n"


@pytest.mark.slow
def test_collect_gives_whole_episodes_through_wrappers():
    env = mars_jax.make(SMALL, max_steps=20)
    steps = mars_jax.collect(agents.frontier, env, KEY, num_envs=8, steps=50)
    ended = np.asarray(steps.terminated | steps.truncated)
    assert steps.obs.shape == (50, 8, 11, 11) and steps.truncated.any() and steps.terminated.any()
    assert (steps.obs[1:][ended[:-1]][:, 0, 0] == 3).all() and (
        steps.reward[steps.terminated] == 400
    ).all()
    wrapped = mars_jax.collect(agents.frontier, wrappers.EpisodeStatistics(env), KEY, 8, 50)
    np.testing.assert_equal(*jax.device_get((wrapped, steps)))
