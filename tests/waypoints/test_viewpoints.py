"""The planner with which `scout` explores buildings."""

import pickle

import jax
import numpy as np
import pytest
from helpers import BUILDING, KEY, corridor, small_building

import mars_jax
from mars_jax import Outcome, agents
from mars_jax.agents.waypoints import shipped
from mars_jax.agents.waypoints.viewpoints import planner
from mars_jax.agents.waypoints.viewpoints.measures import MEASURES, SITUATIONS
from mars_jax.core.policy import bind, bind_without_game
from mars_jax.mapping.blocks import Block

slow = pytest.mark.slow
assess = jax.jit(planner.assess)
LEFT, RIGHT = 0, 1


def weights_of(**named):
    weights = np.zeros(planner.WEIGHTS_SHAPE, np.float32)
    for name, weight in named.items():
        weights[MEASURES.index(name), SITUATIONS.index("always")] = weight
    return weights


def of_both_moves(graph, name, situation="always"):
    measures = assess(weights_of(), graph).measures
    return np.asarray(measures[[LEFT, RIGHT], MEASURES.index(name), SITUATIONS.index(situation)])


def random_weights(seed):
    return np.float32(np.random.default_rng(seed).normal(size=planner.WEIGHTS_SHAPE))


@slow
def test_the_short_end_of_a_corridor_leads_away_from_the_far_one():
    graph = corridor()
    np.testing.assert_allclose(of_both_moves(graph, "from_far_end"), [1, -1], atol=0.02)
    np.testing.assert_allclose(of_both_moves(graph, "distance"), np.log(12 / 20), atol=0.02)
    left, right = of_both_moves(graph, "towards_far_work")
    assert left == -right and right > 0.5


@slow
def test_a_thin_shadow_has_no_deep_ground_and_furniture_is_clutter():
    graph = corridor()
    floor = np.full(graph.blocks.shape, Block.FREE, np.uint8)
    floor[[0, -1]] = floor[:, [0, -1]] = Block.WALL
    floor[5, 4:14] = floor[4:10, 40:46] = Block.UNEXPLORED
    graph = graph._replace(blocks=floor)
    assert of_both_moves(graph, "unexplored").min() > 2
    np.testing.assert_allclose(of_both_moves(graph, "deep"), np.log1p([0, 16]), rtol=1e-6)

    furnished = floor.copy()
    furnished[14:20:4, 4:60:4] = Block.WALL
    bare, cluttered = (
        of_both_moves(graph._replace(blocks=x), "is_one_move", "clutter")
        for x in (floor, furnished)
    )
    assert bare[0] < 0.1 < 0.2 < cluttered[0]


@slow
def test_more_unknown_ground_on_any_side_changes_nothing():
    graph = corridor()
    larger = graph._replace(
        blocks=np.pad(graph.blocks, ((8, 37), (40, 70))), nodes=graph.nodes + np.int32([40, 8])
    )
    first, second = (assess(random_weights(0), each).scores for each in (graph, larger))
    np.testing.assert_allclose(first, second, rtol=1e-5)


@slow
def test_it_keeps_its_goal_until_it_sees_more():
    graph = corridor()
    policy = planner.policy(weights_of(from_far_end=1))
    heading_right = planner.Memory(np.int32(3), graph.free_blocks)
    assert policy.step(KEY, graph, heading_right) == (RIGHT, heading_right)
    action, memory = policy.step(KEY, graph, heading_right._replace(free_blocks=np.int32(5)))
    assert (action, memory.goal) == (LEFT, 0)


@slow
def test_utilitys_goal_is_always_listed():
    env = small_building()
    graph, state = env.reset_level(env.sample_level(KEY))
    while not state.done:
        found, shortlist, _, _ = assess(weights_of(), graph)
        assert shortlist.rates[shortlist.is_listed].max() == (graph.utility / found.distances).max()
        graph, state, *_ = env.step_env(KEY, state, agents.utility(KEY, graph))


@slow
@pytest.mark.parametrize("remembers", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_no_weights_make_it_circle_even_with_no_fallback(seed, remembers):
    env = small_building(max_steps=2000)
    policy = planner.policy(random_weights(seed))
    graph, state = env.reset_level(env.sample_level(jax.random.key(seed)))
    memory = policy.memory
    while not state.done:
        action, memory = policy.step(KEY, graph, memory if remembers else policy.memory)
        graph, state, *_ = env.step_env(KEY, state, action)
    assert state.outcome == Outcome.EXPLORATION_COMPLETE


def test_weights_are_stored_by_name(tmp_path):
    planner.save(tmp_path / "weights.json", random_weights(0))
    np.testing.assert_allclose(
        planner.load(tmp_path / "weights.json"), random_weights(0), atol=1e-4
    )


def test_scout_plays_buildings_and_robots_with_this_planner_and_dungeons_with_its_network():
    dungeon = mars_jax.make("MarsWaypoints-Dungeon-v0")
    assert bind(agents.scout, dungeon.game) is shipped.IN_DUNGEONS
    assert bind(agents.scout, small_building().game).step is shipped.IN_BUILDINGS.step
    assert bind_without_game(agents.scout, "waypoints") is shipped.IN_BUILDINGS
    restored = pickle.loads(pickle.dumps(shipped.IN_BUILDINGS))
    assert jax.tree.structure(restored) == jax.tree.structure(shipped.IN_BUILDINGS)


@slow
def test_a_direct_call_tells_a_dungeons_graph_from_a_buildings():
    building = corridor()._replace(utility=np.int32([2, 0, 9, 30]))
    dungeon = building._replace(size=np.int32([24, 64]))
    for graph, policy in (building, shipped.IN_BUILDINGS), (dungeon, shipped.IN_DUNGEONS):
        assert agents.scout(KEY, graph) == policy.step(KEY, graph, policy.memory)[0]


@slow
@pytest.mark.sweep
def test_scout_drives_less_than_utility_in_offices_and_seldom_needs_its_fallback():
    env = mars_jax.make(BUILDING, terrain="offices")
    utility, scout = (
        mars_jax.evaluate(agent, env=env, episodes=40, split="test").rows()
        for agent in (agents.utility, agents.scout)
    )

    def total(rows, column):
        return sum(row[column] for row in rows)

    assert total(scout, "path_m") < 0.95 * total(utility, "path_m")
    assert total(scout, "fallback_moves") < 0.01 * total(scout, "steps")
