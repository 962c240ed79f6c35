"""What is played, when nothing is said, is what the user meant."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DOWN, KEY, RIGHT, SMALL, UP, read_jsonl

import mars_jax
from mars_jax import Level, agents
from mars_jax.evaluation.playing.scoring import Scorer

FORAGER = "MarsForager-TwoBiome-v0"


def first_move(policy):
    results = mars_jax.evaluate(policy, tiers="small", num_tasks=1, record_moves=True)
    return results.rows()[0]["moves"][0]


def test_a_policy_plays_as_it_is_now_and_new_arrays_compile_nothing(monkeypatch):
    weights = {"logits": jnp.eye(4)[DOWN], "shift": 0}

    def policy(key, observation):
        return weights["logits"].argmax() + weights["shift"]

    assert first_move(policy) == "D"
    chex.clear_trace_counter()
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "step", chex.assert_max_traces(Scorer.step, n=0))
        weights["logits"] = jnp.eye(4)[RIGHT]
        assert first_move(policy) == "R"
    weights["shift"] = UP - RIGHT
    assert first_move(policy) == "U"


def test_a_map_with_a_closed_room_can_be_won():
    walls = np.zeros((9, 9), bool)
    walls[4:, 4], walls[4, 4:] = True, True
    (row,) = mars_jax.evaluate(agents.frontier, levels=[Level(walls)]).rows()
    assert row["termination"] == "exploration_complete"


@pytest.mark.slow
def test_a_foragers_score_on_a_map_does_not_depend_on_the_others():
    small, large = Level(np.zeros((16, 18), bool)), Level(np.zeros((25, 30), bool))
    alone, together = (
        mars_jax.evaluate(agents.greedy, env_id=FORAGER, levels=levels, max_steps=200).rows()[0]
        for levels in ({"small": small}, {"small": small, "large": large})
    )
    assert alone == together


@pytest.mark.slow
@pytest.mark.parametrize("side", [3, 11])
def test_spread_rovers_that_block_start_apart(side):
    env = mars_jax.make(
        SMALL, num_rovers=6, spread=True, contact="block", grid_size=side, num_obstacles=0
    )
    starts = jax.vmap(env.reset)(jax.random.split(KEY, 200))[1].position
    assert all(len(set(map(tuple, team))) == 6 for team in starts.tolist())


def test_a_life_longer_than_the_clock_is_refused_before_it_starts():
    with pytest.raises(ValueError, match="clock counts to 2,147,483,647"):
        agents.PPO(mars_jax.make(FORAGER), agents.Settings(total_steps=3 * 10**9))


@pytest.mark.slow
def test_agent_files_of_one_name_are_two_agents(cli, tmp_path):
    for folder, action in ("a", DOWN), ("b", RIGHT):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "choice.py").write_text(f"ACTION = {action}")
        (tmp_path / folder / "agent.py").write_text(
            "import choice\ndef act(observation): return choice.ACTION"
        )
    both = [f"--agent={tmp_path / folder / 'agent.py'}:act" for folder in "ab"]
    out = tmp_path / "rows.jsonl"
    assert cli("eval", *both, "--tier=small", "--per-tier=1", "--moves", "--out", out)[0] == 0
    assert [row["moves"][0] for row in read_jsonl(out)] == ["D", "R"]


class Counter:
    def __init__(self, first=DOWN):
        self.next = first

    def __call__(self, observation):
        action, self.next = self.next, UP
        return action


@pytest.mark.parametrize("maker", [functools.partial(Counter, RIGHT), lambda: Counter(RIGHT)])
def test_a_partial_class_or_a_factory_makes_a_planner_for_each_episode(maker):
    results = mars_jax.evaluate(
        mars_jax.PythonPolicy(maker), tiers="small", num_tasks=2, record_moves=True
    )
    assert [row["moves"] for row in results.rows()] == ["RU", "RU"]


@pytest.mark.parametrize(
    ("env_id", "keywords", "hint"),
    [
        ("ForagaxBig-v5", {}, "MarsForager-Unending-v1"),
        ("marsexplorer-large", {}, "MarsExplorer-Large-v0"),
        ("MarsExplorer-Huge-v0", {}, None),
        (SMALL, {"banana": 1}, None),
        (SMALL, {"lidar_rnage": 1}, "lidar_range"),
    ],
)
def test_a_hint_is_right_or_absent(env_id, keywords, hint):
    with pytest.raises(ValueError, match=r"unknown|Foragax") as error:
        mars_jax.make(env_id, **keywords)
    advice = str(error.value).partition("Choose from")[0]
    assert hint in advice if hint else "nearest" not in advice
