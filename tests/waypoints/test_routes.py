"""Routes must not depend on the last place of a root or a quotient, which differs on a GPU."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mars_jax.mapping import routes
from mars_jax.mapping.graph import Graph


def star(offsets):
    """A graph in which the rover, on node 0, has a move to each of up to 20 other nodes."""
    nodes = np.array([(0, 0), *offsets], np.int32)
    neighbours = np.full((len(nodes), 20), -1, np.int32)
    neighbours[0, : len(offsets)] = np.arange(1, len(nodes))
    given = {"nodes": nodes, "neighbours": neighbours, "current": np.int32(0)}
    return jax.device_put(Graph(**dict.fromkeys(Graph._fields) | given))


@pytest.mark.parametrize("towards", [0, np.inf])
def test_a_root_that_is_off_in_its_last_place_changes_no_cost(monkeypatch, towards):
    root = jnp.sqrt
    monkeypatch.setattr(jnp, "sqrt", lambda x: jnp.nextafter(root(x), np.float32(towards)))
    offsets = [(1, 0), (3, 4), (16, 0), (8, 8), (5, 12), (363, 1), (2047, 2047), (1023, 0)]
    found = routes._first_moves(star(offsets)).distances[1:]
    assert found.tolist() == [(math.isqrt(64 * (x * x + y * y)) + 1) / 8 for x, y in offsets]


def test_of_two_equal_rates_the_first_wins_even_if_a_quotient_favours_the_second(monkeypatch):
    graph = star([(1, 0), (3, 1), (2, 0)])
    worth = jnp.array([0, 9, 26, 17], jnp.float32)  # Each is its route's length in eighths.
    divide = type(worth).__truediv__
    error = np.array([1, 1, 1 + 2e-7, 1], np.float32)
    with jax.disable_jit(), monkeypatch.context() as patch:
        patch.setattr(
            type(worth), "__truediv__", lambda a, b: divide(a, b) * (error if a is worth else 1)
        )
        assert (worth / routes._first_moves(graph).distances).argmax() == 2
        assert routes.most_for_the_distance.__wrapped__(graph, worth).goal == 1


def test_a_search_that_stops_early_finds_what_a_whole_one_does():
    random = np.random.default_rng(0)
    nodes = random.integers(300, size=(400, 2), dtype=np.int32)
    nearest = np.square(nodes[:, None] - nodes).sum(2).argsort(1)[:, 1:21].astype(np.int32)
    neighbours = np.where(random.random(nearest.shape) < 0.2, nearest, -1)
    graph = star([(1, 0)])._replace(nodes=nodes, neighbours=neighbours, known=np.ones(400, bool))
    graph = jax.device_put(graph)
    distances = np.asarray(routes.to_all(graph).distances)
    assert np.isfinite(distances).sum() > 300
    for share in 0.01, 0.05, 0.3:
        worth = np.float32(random.integers(1, 50, 400) * (random.random(400) < share))
        assert routes.most_for_the_distance(graph, worth).goal == (worth / distances).argmax()
