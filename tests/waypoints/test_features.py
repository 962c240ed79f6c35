"""What the default network reads, on a corridor that is drawn by hand."""

import chex
import jax
import numpy as np
import pytest
from helpers import DUNGEON, KEY, corridor
from scipy.sparse import csgraph

import mars_jax
from mars_jax.agents.waypoints import features
from mars_jax.agents.waypoints.groups import groups_of
from mars_jax.agents.waypoints.nearby import Nearby
from mars_jax.mapping import distance_fields, routes
from mars_jax.mapping.blocks import Block, packed
from mars_jax.mapping.sight import Sight

pytestmark = pytest.mark.slow


def test_each_end_is_a_group_that_the_move_towards_it_nears():
    inputs = features.features_of(corridor())
    assert inputs.is_group.tolist() == [1, 1] + [0] * 13
    np.testing.assert_allclose(inputs.progress[:2, :2], [[1, -1], [-1, 1]], atol=1e-6)
    assert not inputs.progress[2:].any()


def test_a_wall_hides_its_share_of_a_group():
    graph = corridor()
    graph = graph._replace(blocks=graph.blocks.at[8:12, 49].set(Block.WALL))

    @jax.jit
    def look(graph):
        coarse, frontiers = packed(graph.blocks, 0)
        nearby = Nearby.of(frontiers, graph.nodes[1], groups_of(graph, coarse, frontiers)).of_first(
            2
        )
        prospects = nearby.prospects(Sight.of(coarse.obstacles, graph.nodes[:3]), 20)
        return nearby, prospects["share_shown"]

    nearby, shares = look(graph)
    assert nearby.sizes.tolist() == [8, 8]
    assert (nearby.low.tolist(), nearby.high.tolist()) == ([[10, 8], [50, 8]], [[10, 15], [50, 15]])
    assert shares.tolist() == [[1, 0], [1, 0], [0, 0.5]]


def test_more_unknown_ground_at_the_edges_changes_nothing():
    graph = corridor()
    larger = graph._replace(blocks=np.pad(graph.blocks, ((0, 37), (0, 70))))
    chex.assert_trees_all_close(
        features.features_of(graph), features.features_of(larger), atol=1e-6
    )


def test_routes_to_sets_of_goals_are_dijkstras():
    env = mars_jax.make(DUNGEON)
    graph, state = env.reset(KEY)
    for _ in range(25):
        graph, state, *_ = env.step_env(KEY, state, mars_jax.agents.utility(KEY, graph))
    known = np.flatnonzero(graph.known)
    assert len(known) > 64  # More than one chunk.

    count = len(graph.nodes)
    lengths = np.asarray(routes.lengths_from(graph, np.arange(count)))
    sources, slots = np.nonzero(np.asarray(graph.neighbours) >= 0)
    edges = np.zeros((count, count))
    edges[sources, np.asarray(graph.neighbours)[sources, slots]] = lengths[sources, slots]
    sets = known[:3], known[-1:]
    goals = np.stack([np.isin(np.arange(count), each) for each in sets], 1)
    expected = [csgraph.dijkstra(edges.T, indices=each, min_only=True) for each in sets]
    np.testing.assert_allclose(distance_fields.to_goals(graph, goals).T, expected, rtol=1e-5)
    roughly = distance_fields.roughly_to_goals(graph, goals, np.float32(2400)).T
    np.testing.assert_allclose(2400 * roughly, np.minimum(expected, 2400), rtol=5e-3)
