"""A score is that of its map and its rules alone, and its interval covers the truth."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import SMALL, read_jsonl
from scipy import stats

import mars_jax
from mars_jax import Level, Results, agents, aggregate, compare, evaluate
from mars_jax.evaluation import intervals


def scattered(seed, shape=(11, 11)):
    walls = np.random.default_rng(seed).random(shape) < 0.12
    walls[:2, :2] = False
    return Level(walls)


def sensitive(key, obs):
    return jnp.int32(obs.shape[1] % 2 * 2 + 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy", [agents.scout, agents.ppo, agents.frontier, agents.utility, sensitive]
)
@pytest.mark.in_ci("ppo")
def test_a_map_plays_as_it_does_alone(policy):
    shapes = [(17, 20), (9, 12), (26, 18), (13, 14), (19, 19), (12, 8), (22, 21), (40, 33)]
    levels = {f"map{i}": scattered(i, shape) for i, shape in enumerate(shapes)}
    together = evaluate(policy, levels=levels, record_moves=True, max_steps=60).rows()
    for name, row in zip(list(levels)[:2], together, strict=False):
        alone = evaluate(policy, levels={name: levels[name]}, record_moves=True, max_steps=60)
        assert alone.rows() == [row]


@pytest.mark.slow
def test_a_network_that_fits_only_the_padded_size_plays_on_its_env():
    def fixed(key, obs):
        return (obs.reshape(-1) @ jnp.ones((121, 4))).argmax()

    levels = mars_jax.stack_levels([scattered(0), scattered(1, (5, 5))])
    assert len(evaluate(fixed, levels=levels, env=mars_jax.make(SMALL)).rows()) == 2


def test_other_maps_are_refused_and_other_rules_are_named(tmp_path):
    def played(seed, **rules):
        levels = [scattered(seed), scattered(seed + 1)]
        evaluate(agents.frontier, levels=levels, **rules).save(tmp_path / "rows.csv")
        return Results.load(tmp_path / "rows.csv")

    with pytest.raises(ValueError, match="'level/0' is not the same map"):
        compare(played(0), played(2))
    assert "rules" not in str(compare(played(0), played(0)))
    found = compare(played(0), played(0, movement_cost=1))
    assert "movement_cost is 0.2 in A, 1.0 in B" in str(found)


@pytest.mark.slow
def test_tasks_ids_and_envs_record_their_rules():
    env = mars_jax.make(SMALL, movement_cost=1)
    params = env.default_params.replace(bonus_reward=jnp.float32(0.1))
    on_env = evaluate(agents.frontier, env=env, params=params, episodes=2)
    on_id = evaluate(agents.frontier, env_id=SMALL, episodes=2, movement_cost=1, bonus_reward=0.1)
    assert on_env == on_id
    assert on_id.rows()[0]["rules"].items() >= {"movement_cost": 1, "bonus_reward": 0.1}.items()
    with pytest.raises(ValueError, match="not the same map"):
        compare(on_id, evaluate(agents.frontier, env_id=SMALL, episodes=2, num_obstacles=9))
    usual, denser, brief = (
        evaluate(agents.frontier, tiers="small", num_tasks=2, **rules)
        for rules in ({}, {"num_obstacles": 9}, {"max_steps": 9})
    )
    assert "max_steps_in_episode is 150 in A, 9 in B" in str(compare(usual, brief))
    with pytest.raises(ValueError, match="num_obstacles=9"):
        compare(usual, denser)


@pytest.mark.slow
def test_repeats_of_a_map_add_no_certainty():
    once, often = (
        evaluate(agents.frontier, levels=[scattered(0), scattered(1)], episodes=n) for n in (1, 20)
    )
    for summary in often.summary(), aggregate([often]).summary():
        assert summary["levels"]["moves"] == pytest.approx(once.summary()["levels"]["moves"])
    assert compare(once, often)["levels"][0] == 2


def test_a_start_without_a_safe_move_is_named():
    boxed = np.zeros((11, 11), bool)
    boxed[0, 1] = boxed[1, 0] = True
    with pytest.warns(UserWarning, match="no safe move in cellar,"):
        evaluate(agents.frontier, levels={"open": scattered(0), "cellar": Level(boxed)})


@pytest.mark.slow
def test_a_map_that_is_mostly_wall_is_won(cli, tmp_path):
    walls = np.ones((40, 40), bool)
    walls[:20, :20] = False
    np.save(tmp_path / "a.npy", walls)
    status, _, err = cli("eval", "--map", tmp_path / "a.npy", "--out", tmp_path / "rows.jsonl")
    (row,) = read_jsonl(tmp_path / "rows.jsonl")
    assert (status, err, row["termination"]) == (0, "", "exploration_complete")


@pytest.mark.slow
@pytest.mark.parametrize(("tasks", "seeds"), list(itertools.product([2, 3, 5, 20], [1, 2, 5])))
def test_intervals_cover_the_truth_over_tasks_and_seeds(tasks, seeds):
    random, covered = np.random.default_rng([tasks, seeds]), []

    def scores(of_tasks):
        of_seeds = random.normal(0, 0.3 * (seeds > 1), (seeds, 1))
        return of_tasks + of_seeds + random.normal(0, 0.5, (seeds, tasks))

    for _ in range(1000):
        hardness = random.normal(0, 1, tasks)
        a, b = scores(hardness), scores(hardness + random.normal(1, 0.5, tasks))
        chance_a, chance_b = stats.norm.cdf([0, 1 / np.sqrt(1.5 + 0.09 * (seeds > 1))])
        found = [
            (intervals.mean(a, False), 0),
            (intervals.interquartile_mean(a, False), 0),
            (intervals.difference(a, b, False), 1),
            (intervals.mean(1.0 * (b > 0), True), chance_b),
            (intervals.difference(1.0 * (a > 0), 1.0 * (b > 0), True), chance_b - chance_a),
        ]
        covered.append([low <= truth <= high for (_, low, high), truth in found])
    assert np.mean(covered, 0).min() >= 0.92


@pytest.mark.parametrize("shape", [(1, 5), (3, 7), (2, 3)])
def test_the_interquartile_mean_drops_whole_scores_as_rliable_does(shape):
    scores = np.random.default_rng(0).random(shape)
    found = intervals.interquartile_mean(scores, False).mean
    assert found == pytest.approx(stats.trim_mean(scores, 0.25, axis=None))


def test_ten_wins_in_ten_are_no_certainty():
    row = {
        "tier": "maps",
        "return": 1,
        "steps": 1,
        "coverage": 1,
        "termination": "exploration_complete",
    }
    wins = Results([row | {"task": str(i)} for i in range(10)])
    assert aggregate([wins, wins]).summary()["maps"]["success"].low == pytest.approx(0.6915, 1e-3)
