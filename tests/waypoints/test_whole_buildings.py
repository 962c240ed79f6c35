"""Large maps, the sizes that they are padded to, and the work that a step or a reset may do."""

from types import SimpleNamespace

import chex
import jax
import numpy as np
import pytest
from helpers import BUILDING, KEY, LARGE, small_building, whole_graph
from PIL import Image

import mars_jax
from benchmarks.trips import trips_of
from mars_jax import agents
from mars_jax.agents.networks.training import Training
from mars_jax.agents.waypoints import network
from mars_jax.core import scoring
from mars_jax.evaluation.playing import play
from mars_jax.evaluation.playing.choice import Choice
from mars_jax.migrations.checkpoints import upgrade_header

KTH_SIZES = [
    *[(298, 1029), (301, 1029), (299, 1028), (442, 1327)],
    *[(218, 429), (325, 428), (128, 393), (128, 393)],
]


def hall(shape):
    walls = np.pad(np.zeros(np.subtract(shape, 2), bool), 1, constant_values=True)
    return mars_jax.Level(walls, (10, 10)).with_scale(0.1, 0.1)


def grids_for(policy, shapes):
    (suite,) = Choice(env_id=BUILDING, levels=list(map(hall, shapes))).suites()
    parts = play._at_own_sizes(suite, policy)
    return [(list(places), part.game.shape) for places, part in parts]


def first_move(key, graph):
    return (graph.moves >= 0).argmax()


def test_a_users_policy_plays_maps_of_many_sizes_on_two_grids():
    expected = [([0, 1, 2, 3], (512, 1536)), ([4, 5, 6, 7], (512, 512))]
    assert grids_for(first_move, KTH_SIZES) == expected


@pytest.mark.parametrize(
    ("shape", "grid"),
    [((20, 256), (256, 256)), ((20, 257), (512, 512)), ((2048, 513), (2048, 1024))],
)
def test_a_maps_grid_depends_on_that_map_alone(shape, grid):
    assert grids_for(first_move, [shape, (600, 600)])[0] == ([0], grid)
    assert mars_jax.make(BUILDING, levels=[hall(shape)]).game.shape == grid
    assert mars_jax.make(BUILDING, levels=[hall(shape)], grid_size=shape).game.shape == shape


def test_a_run_of_the_release_keeps_the_size_of_its_maps():
    header = {"version": 6, "settings": {}, "teacher": None, "encoder": {"name": "plain"}}
    header |= {"env_id": BUILDING, "levels": "maps", "overrides": {}, "map_shape": [60, 80]}
    assert upgrade_header(header)["overrides"] == {"grid_size": [60, 80]}


@pytest.mark.parametrize(
    ("overrides", "grid"), [({"grid_size": [60, 80]}, (60, 80)), ({}, (256, 256))]
)
def test_a_flat_network_plays_on_the_grid_that_it_was_trained_on(overrides, grid):
    header = {"env_id": BUILDING, "levels": "maps", "overrides": overrides, "map_shape": [60, 80]}
    checkpoint = SimpleNamespace(header=header, encoder=SimpleNamespace(view="flat"))
    (suite,) = Training(checkpoint).choice(Choice(levels=[hall((60, 80))])).suites()
    assert suite.game.shape == grid


@pytest.mark.parametrize("suffix", [".png", ".pgm", ".npy", ".txt"])
def test_the_readers_load_the_largest_building(tmp_path, suffix):
    walls = np.asarray(hall((2048, 2048)).obstacles)
    path = tmp_path / f"hall{suffix}"
    if suffix == ".npy":
        np.save(path, walls)
    elif suffix == ".txt":
        path.write_text("\n".join(map("".join, np.where(walls, "#", "."))))
    else:
        Image.fromarray(np.uint8(255) * ~walls).save(path)
    np.testing.assert_array_equal(mars_jax.load_map(path).obstacles, walls)


def test_a_map_past_a_games_limit_is_refused_with_a_cell_size_that_would_do(tmp_path, mistake):
    path = tmp_path / "wide.png"
    Image.fromarray(np.full((40, 4200), 255, np.uint8)).save(path)
    assert "2048; try --cell-size 3" in mistake("eval", "--env", BUILDING, "--map", path)
    assert "1024; try --cell-size 5" in mistake("eval", "--env", LARGE, "--map", path)
    assert "1024; try --cell-size 5" in mistake("eval", "--map", path)
    with pytest.raises(ValueError, match="2 to 1024; read it with 2 times the cell_size"):
        mars_jax.evaluate(agents.frontier, levels=[hall((40, 1500))])


@pytest.mark.parametrize("goal", [0.5, 0.99, 1.0])
def test_the_goal_is_counted_within_int32_on_the_largest_map(goal):
    assert scoring.cells_for_goal(goal, np.int32(2048**2)) == np.ceil(goal * 2048**2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lengths",
    [{"radius_m": 0.75, "spacing_m": 0.3}, {"radius_m": 0, "spacing_m": 1.3}],
    ids=["wide rover", "wide tiles"],
)
@pytest.mark.in_ci("wide rover")
def test_patches_give_the_whole_maps_graph_where_their_windows_are_small_parts(lengths):
    env = mars_jax.make(BUILDING, grid_size=(330, 410), terrain="caves", lidar_range_m=3, **lengths)
    whole = jax.jit(lambda state: whole_graph(env.game.layout, state, state.position))
    graph, state = env.reset(KEY)
    for _ in range(60):
        graph, state, *_ = env.step_env(KEY, state, agents.utility(KEY, graph))
        chex.assert_trees_all_equal(whole(state), graph)
    counted = np.asarray(state.replace(explored_bits=state.explored_bits).tally)
    assert state.tally.tolist() == counted.tolist() and counted[0] > 2000


@pytest.mark.slow
def test_a_gpu_resets_64_buildings_in_few_trips():
    reset = jax.vmap(mars_jax.make(BUILDING).reset)
    assert 20 < trips_of(reset, jax.random.split(KEY, 64)) <= 300


@pytest.mark.slow
def test_a_gpu_builds_no_map_in_a_step_that_ends_no_episode():
    env = small_building()
    keys = jax.random.split(KEY, 4)
    graphs, states = jax.vmap(env.reset)(keys)
    arguments = keys, states, jax.vmap(agents.utility)(keys, graphs)
    with_restarts, without = (trips_of(jax.vmap(x), *arguments) for x in (env.step, env.step_env))
    assert with_restarts == without


@pytest.mark.slow
def test_the_default_teacher_moves_alike_by_the_features_and_by_the_graph():
    env = small_building()
    graph, _ = env.reset(KEY)
    features = network.GraphEncoder("map", 20, mask=False)(graph)
    keys = jax.random.split(KEY, 100)
    by_features = jax.vmap(network.MoveScorer.teacher, (0, None))(keys, features)
    by_graph = jax.vmap(network._loose_utility, (0, None))(keys, graph)
    assert by_features.tolist() == by_graph.tolist() and len(set(by_graph.tolist())) > 3


@pytest.mark.slow
def test_a_gpus_branches_play_a_batch_as_the_cpus(monkeypatch):
    env = small_building(max_steps=9)

    def last_graphs():
        def advance(carry, key):
            graph, state = carry
            return env.step(key, state, agents.utility(key, graph))[:2], None

        def run(key):
            (graph, _), _ = jax.lax.scan(advance, env.reset(key), jax.random.split(key, 14))
            return graph

        jax.clear_caches()
        return jax.jit(jax.vmap(run))(jax.random.split(KEY, 3))

    def branch(*arguments, **branches):
        return branches.get("cuda", branches["default"])(*arguments)

    expected = last_graphs()
    monkeypatch.setattr(jax.lax, "platform_dependent", branch)
    found = last_graphs()
    jax.clear_caches()
    chex.assert_trees_all_equal(found, expected)
