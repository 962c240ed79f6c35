"""Heading for the viewpoint whose measures have the highest weighted sum.

It chooses again whenever a scan has added to the known map, and otherwise keeps its goal.
"""

import json
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from mars_jax.agents.waypoints.viewpoints.measures import MEASURES, SITUATIONS, measured
from mars_jax.agents.waypoints.viewpoints.shortlist import Shortlist, shortlist_of
from mars_jax.core.policy import Policy
from mars_jax.host import files, pytree
from mars_jax.kernels import batching
from mars_jax.mapping import routes
from mars_jax.mapping.graph import Graph

WEIGHTS_SHAPE = len(MEASURES), len(SITUATIONS)


class Memory(NamedTuple):
    """The node that it heads for, and the most free blocks that it has known, or -1 at first."""

    goal: jax.Array
    free_blocks: jax.Array


class Assessment(NamedTuple):
    """A shortlist's float32[K, measures, situations] `measures`, and its float32[K] `scores`."""

    found: routes.Routes
    shortlist: Shortlist
    measures: jax.Array
    scores: jax.Array


def policy(weights: jax.Array | np.ndarray) -> Policy:
    """Make the planner with these float32[measures, situations] weights."""
    return Policy(Partial(step, weights), Memory(np.int32(0), np.int32(-1)))  # type: ignore[arg-type]


def assess(weights: jax.Array, graph: Graph) -> Assessment:
    found = routes.to_all(graph)
    shortlist = shortlist_of(graph, found)
    with jax.default_matmul_precision("highest"):  # An accelerator would round otherwise.
        measures = measured(graph, found, shortlist.nodes)
        scores = jnp.tensordot(measures, weights)
    return Assessment(found, shortlist, measures, jnp.where(shortlist.is_listed, scores, -jnp.inf))


def step(
    weights: jax.Array, key: jax.Array, graph: Graph, memory: Memory
) -> tuple[jax.Array, Memory]:
    return _step(weights, graph.with_map(None), memory)  # Unlike that, this can be pickled.


@jax.jit
@batching.one_at_a_time
def _step(weights: jax.Array, graph: Graph, memory: Memory) -> tuple[jax.Array, Memory]:
    memory = batching.vary_with(graph.current, memory)
    free_blocks = graph.free_blocks
    is_kept = (free_blocks <= memory.free_blocks) & (graph.utility[memory.goal] > 0)
    is_goal = is_kept & (np.arange(len(graph.nodes)) == memory.goal)
    kept = lax.cond(
        batching.anywhere(is_kept),
        lambda: routes.most_for_the_distance(graph, jnp.float32(is_goal)),
        lambda: routes.Target(memory.goal, 0 * memory.goal, is_kept),
    )

    def kept_or_new() -> routes.Target:
        new = _choose(weights, graph, has_past=memory.free_blocks >= 0)
        return pytree.select(kept.exists, kept, new)

    target = lax.cond(batching.anywhere(~kept.exists), kept_or_new, lambda: kept)
    return target.action, Memory(target.goal, jnp.maximum(free_blocks, memory.free_blocks))


def _choose(weights: jax.Array, graph: Graph, has_past: jax.Array) -> routes.Target:
    found, shortlist, _, scores = assess(weights, graph)
    best = shortlist.nodes[scores.argmax()]
    # Called afresh for each move it could circle, unless it goes over old ground as `utility` does.
    may_circle = ~has_past & graph.visited[graph.moves[found.first_moves[best]]]
    goal = jnp.where(may_circle, shortlist.nodes[shortlist.rates.argmax()], best)
    exists = shortlist.is_listed.any()
    return routes.Target(goal, jnp.where(exists, found.first_moves[goal], 0), exists)


def load(path: files.StrPath) -> np.ndarray:
    """Read weights from JSON, in which each measure has one for each of `SITUATIONS`."""
    stored = json.loads(Path(path).read_text(encoding="utf-8"))
    return np.array([stored[name] for name in MEASURES], np.float32)


def save(path: files.StrPath, weights: np.ndarray) -> None:
    named = dict(zip(MEASURES, weights.astype(float).round(4).tolist(), strict=True))
    with files.replacing(Path(path)) as scratch:
        scratch.write_text(json.dumps(named, indent=1) + "\n", encoding="utf-8")
