"""What a graph tells a user's planner: the known map, the distances and the way to a node."""

import copy
import pickle

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import BUILDING, DUNGEON, KEY, SMALL, small_building
from scipy.sparse import csgraph

import mars_jax
from mars_jax import Cell, agents, wrappers
from mars_jax.mapping.graph import Graph, as_graph

slow = pytest.mark.slow


def nearest_frontier(key, graph):
    return graph.towards(jnp.where(graph.utility > 0, graph.distances(), jnp.inf).argmin())


def drawn(nodes, moves, current=0):
    """A graph on the host, from each node's list of neighbours."""
    neighbours = np.array([[*each, *[-1] * (20 - len(each))] for each in moves], np.int32)
    given = {"nodes": np.int32(nodes), "neighbours": neighbours, "current": np.int32(current)}
    return Graph(**dict.fromkeys(Graph._fields) | given | {"known": np.ones(len(nodes), bool)})


def test_routes_follow_one_way_moves_and_prefer_one_long_move_to_two_in_line():
    nodes = [(0, 0), (3, 3), (9, 9), (9, 13), (0, 5)]
    graph = drawn(nodes, [[-1, 1, 2], [0, 2], [3], [2], [0]])
    distances = graph.distances()
    assert type(distances) is np.ndarray and distances.dtype == np.float32
    np.testing.assert_allclose(distances, [0, 18**0.5, 162**0.5, 162**0.5 + 4, np.inf], rtol=1e-6)
    assert [graph.towards(node) for node in range(5)] == [1, 1, 2, 2, 1]
    assert jax.jit(jax.vmap(graph.towards))(np.arange(5)).tolist() == [1, 1, 2, 2, 1]
    assert drawn(nodes, [[]] * 5).towards(3) == 0


def test_mistakes_are_named():
    graph = drawn([(0, 0), (1, 1)], [[1], [0]])
    for node in 1.0, (1, 1), None:
        with pytest.raises(ValueError, match="the number of one node"):
            graph.towards(node)
    with pytest.raises(ValueError, match="use vmap"):
        jax.tree.map(lambda leaf: leaf[None], graph).distances()
    with pytest.raises(ValueError, match="known_map=True"):
        graph.known_map()


@pytest.fixture(scope="module", params=["dungeon", "building"])
def midway(request):
    env = mars_jax.make(DUNGEON) if request.param == "dungeon" else small_building()
    graph, state = env.reset(KEY)
    for _ in range(12):
        graph, state, *_ = env.step_env(KEY, state, agents.utility(KEY, graph))
    return env, graph, state


@slow
def test_distances_and_first_moves_are_dijkstras(midway):
    _, graph, _ = midway
    graph = jax.device_get(graph)
    sources, slots = np.nonzero(graph.neighbours >= 0)
    targets = graph.neighbours[sources, slots]
    lengths = np.zeros((len(graph.nodes),) * 2)
    lengths[sources, targets] = np.hypot(*(graph.nodes[sources] - graph.nodes[targets]).T)
    between = csgraph.dijkstra(lengths)
    expected = between[graph.current]
    np.testing.assert_allclose(graph.distances(), expected, rtol=1e-6)
    reached = np.flatnonzero((expected > 0) & (expected < np.inf))
    assert len(reached) > 20
    for node in reached:
        first = graph.moves[graph.towards(node)]
        assert lengths[graph.current, first] + between[first, node] == pytest.approx(expected[node])


@slow
def test_the_known_map_is_the_envs_and_goes_wherever_the_graph_does(midway):
    env, graph, state = midway
    batch = jax.tree.map(lambda leaf: leaf[None], graph)
    maps = [
        jax.jit(Graph.known_map)(graph),
        jax.vmap(Graph.known_map)(batch)[0],
        state.graph.known_map(),
        graph._replace(utility=0 * graph.utility).known_map(),
        copy.deepcopy(graph).known_map(),
        pickle.loads(pickle.dumps(graph)).known_map(),
        jax.device_get(graph).known_map(),
    ]
    for found in maps:
        np.testing.assert_array_equal(found, env.known_map(state), strict=True)
    assert type(maps[-1]) is np.ndarray


@slow
def test_a_graph_tells_nothing_of_unseen_ground_or_of_where_a_building_ends():
    env = small_building()
    walls = np.zeros(env.game.shape, bool)
    cluttered = walls.copy()
    cluttered[:, 80::3] = True
    levels = (mars_jax.Level(x, (20, 20)) for x in (walls, cluttered, walls[:80, :100]))
    first, *others = (
        jax.tree.leaves(env.reset_level(level.with_scale(0.1, 0.1).padded_to(walls.shape))[0])
        for level in levels
    )
    for other in others:
        assert all(map(np.array_equal, first, other))


@slow
def test_a_flat_observation_has_only_the_fields():
    env = small_building()
    graph, _ = env.reset(KEY)
    numbers = sum(np.size(field) for field in graph)
    assert len(graph) == 10 and wrappers.FlattenObservation(env).reset(KEY)[0].shape == (numbers,)
    assert wrappers.ActionAndReward(env).reset(KEY)[0].shape == (numbers + 24,)
    asked = wrappers.TransformObservation(env, lambda graph, state: (graph, graph.known_map()))
    assert wrappers.FlattenObservation(asked).reset(KEY)[0].shape == (numbers + 96 * 132,)


@slow
def test_a_planner_of_one_line_wins_compiled_or_in_python_and_drives_a_robot():
    def on_the_host(graph):
        x, y = graph.nodes[graph.current]
        assert graph.known_map()[y, x] == Cell.FREE
        return nearest_frontier(None, graph)

    policies = nearest_frontier, mars_jax.PythonPolicy(on_the_host)
    options = {"env": small_building(), "episodes": 3, "record_moves": True}
    compiled, python = (mars_jax.evaluate(policy, **options).rows() for policy in policies)
    assert compiled == python
    assert {row["termination"] for row in compiled} == {"exploration_complete"}

    values = np.pad(np.zeros((20, 70), np.int8), 1, constant_values=100)
    values[1:-1, -8:] = -1
    grid = mars_jax.OccupancyGrid(values, 0.1)
    first, second = (mars_jax.Explorer(x, lidar_range_m=4).plan(grid, (1, 1)) for x in policies)
    assert first.goal == second.goal and first.goal[0] > 2


@slow
def test_gymnasium_gives_the_known_map_on_request():
    rules = {"grid_size": (96, 132), "lidar_range_m": 4, "max_steps": 2}
    assert "known_map" not in gymnasium.make(BUILDING, **rules).reset(seed=0)[0]
    env = gymnasium.make(BUILDING, known_map=True, **rules)
    first, _ = env.reset(seed=0)
    action = int(nearest_frontier(KEY, as_graph(first)))
    seen, *_ = env.step(action)
    assert first in env.observation_space and seen in env.observation_space
    expected = small_building().known_map(env.unwrapped._shared.state)
    for found in seen["known_map"], as_graph(seen).known_map():
        np.testing.assert_array_equal(found, expected)

    envs = gymnasium.make_vec(BUILDING, 2, known_map=True, autoreset_mode="SameStep", **rules)
    envs.reset(seed=0)
    batch, *_ = envs.step(np.array([action, action]))
    assert batch in envs.observation_space
    np.testing.assert_array_equal(batch["known_map"][0], expected)
    *_, info = envs.step(np.array([0, 0]))
    assert info["final_obs"][0] in env.observation_space
    with pytest.raises(ValueError, match="for the waypoint games"):
        gymnasium.make(SMALL, known_map=True)


@slow
def test_a_network_that_flattens_its_graph_gets_the_fields_and_may_ask_for_the_map():
    class Flat(nn.Module):
        @nn.compact
        def __call__(self, graph):
            numbers = jnp.concatenate([jnp.float32(x).ravel() for x in jax.tree.leaves(graph)])
            x = nn.Dense(21)(jnp.append(numbers, graph.known_map().mean()))
            return x[:20], x[20]

    env = small_building()
    ppo = agents.PPO(env, agents.Settings(num_envs=2), network=Flat())
    state = jax.eval_shape(ppo.init, KEY)
    graph, _ = env.reset(KEY)
    kernel = state.weights["params"]["Dense_0"]["kernel"]
    assert kernel.shape == (sum(np.size(field) for field in graph) + 1, 21)
    policy = ppo.reader.policy(jax.tree.map(jnp.zeros_like, {"params": state.weights["params"]}))
    assert graph.moves[policy(KEY, graph)] >= 0
