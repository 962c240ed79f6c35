"""A policy plays alone unless a fallback is asked for, and results then count its moves."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import BUILDING, KEY, SMALL, read_jsonl, small_building

import mars_jax
from mars_jax import Outcome, Results, agents, wrappers
from mars_jax.agents.waypoints import fallback

slow = pytest.mark.slow
GAME = f"--env={BUILDING}", "--set=grid_size=(96,132)", "--set=lidar_range_m=4"


class Blind(nn.Module):
    @nn.compact
    def __call__(self, graph):
        return self.param("logits", nn.initializers.zeros, 20), jnp.float32(0)


def blind_network():
    settings = agents.Settings(num_envs=1, true_critic=False)
    ppo = agents.PPO(small_building(), settings, network=Blind())
    return ppo.reader.policy({"params": {"logits": jnp.zeros(20)}})


def nearest(key, graph):
    return (graph.moves >= 0).argmax()


def play(policy):
    env = small_building(max_steps=400)
    return mars_jax.evaluate(policy, env=env, episodes=2, record_moves=True)


@slow
@pytest.mark.parametrize("stubborn", [0, 1, 19])
def test_no_choice_of_moves_can_circle(stubborn):
    env = small_building()
    seen, state = env.reset_level(env.sample_level(KEY))
    watch = fallback.FIRST_WATCH
    while not state.done and state.time < 1000:
        action, watch = fallback.guarded(seen, np.int32(stubborn), watch)
        seen, state, *_ = env.step_env(KEY, state, action)
    assert state.outcome == Outcome.EXPLORATION_COMPLETE


@slow
def test_a_network_that_ignores_its_input_wins_only_with_the_fallback():
    alone = play(blind_network())
    assert alone.summary()[BUILDING]["success"].mean == 0 and "fallback" not in repr(alone)

    helped = play(agents.with_fallback(blind_network()))
    assert helped.summary()[BUILDING]["success"].mean == 1
    assert all(0.2 * row["steps"] < row["fallback_moves"] < row["steps"] for row in helped.rows())
    made = sum(row["fallback_moves"] for row in helped.rows())
    assert f"A fallback made {made} of the" in repr(helped)

    in_numpy = mars_jax.PythonPolicy(lambda graph: (graph.moves >= 0).argmax())
    assert play(agents.with_fallback(agents.with_fallback(in_numpy))) == helped


@slow
def test_the_commands_take_it_and_scout_reports_its_own(cli, tmp_path):
    rows = tmp_path / "rows.jsonl"
    options = *GAME, "--agent=scout", "--agent=utility", "--episodes=2", "--moves", "--out", rows
    status, out, _ = cli("eval", *options)
    alone = read_jsonl(rows)
    assert ["fallback_moves" in row for row in alone] == [True, True, False, False]
    assert status == 0 and "fallback_moves" in out and "moves of scout" in out
    assert "A fallback made" in cli("replay", rows)[1]

    assert cli("eval", *options, "--fallback")[0] == 0
    helped = read_jsonl(rows)
    assert helped[:2] == alone[:2] and all("fallback_moves" in row for row in helped)


@slow
def test_an_explorer_circles_alone_and_gets_out_with_the_fallback():
    values = np.pad(np.zeros((30, 80), np.int8), 1, constant_values=100)
    values[:, -10:] = -1
    grid = mars_jax.OccupancyGrid(values, 0.1)

    def furthest(policy):
        explorer = mars_jax.Explorer(policy, lidar_range_m=2)
        stops = [(0.5, 1.5)]
        for _ in range(20):
            stops.append(explorer.plan(grid, stops[-1]).goal)
        return max(x for x, _ in stops)

    assert furthest(blind_network()) < 3 < 5 < furthest(agents.with_fallback(blind_network()))


def test_it_needs_a_graph(mistake):
    on_a_grid = "--tier=small", "--per-tier=1", "--fallback"
    assert "fallback is for the waypoint games" in mistake("eval", *on_a_grid)
    with pytest.raises(ValueError, match="fallback is for the waypoint games"):
        mars_jax.evaluate(agents.with_fallback(agents.random), env_id=SMALL)
    flat = wrappers.FlattenObservation(small_building())
    seen, _ = jax.eval_shape(flat.reset, KEY)
    policy = agents.with_fallback(nearest)
    with pytest.raises(ValueError, match="reads their graph"):
        policy.step(KEY, seen, policy.memory)


@slow
def test_it_does_not_cover_up_an_invalid_action():
    seen, _ = small_building().reset(KEY)
    policy = agents.with_fallback(lambda key, graph: 20)
    assert seen.moves[-1] < 0 and policy.step(KEY, seen, policy.memory)[0] == 20


def test_rows_with_and_without_it_are_not_seeds_of_each_other(tmp_path):
    (row,) = mars_jax.evaluate(agents.frontier, tiers="small", num_tasks=1).rows()
    Results([row, row | {"fallback_moves": 9}]).save(tmp_path / "rows.csv")
    table = mars_jax.table({"run": tmp_path / "rows.csv"})
    assert table.agents == ["run (fallback=off)", "run (fallback=on)"]
    assert table.rows()[-1]["measure"] == "fallback_moves" and table.rows()[-1]["mean"] == 9
    assert "made 9 of the 27 moves of run (fallback=on) (33.3\\%)" in table.latex()
