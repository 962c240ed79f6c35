"""The foragers' search baselines. They read the state, and so see the whole world."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core.contract import BaseGame
from mars_jax.core.policy import Agent, Policy, Reads
from mars_jax.core.state import DIRECTIONS
from mars_jax.host import checks
from mars_jax.kernels import bitmap
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.forager.regrowth import cell_at
from mars_jax.variants.forager.state import ForagerState


class _Search(NamedTuple):
    """`edge` is uint8[H, W]: bit a is set if action a begins a shortest path to the cell."""

    edge: jax.Array
    unreached: jax.Array
    best: jax.Array
    first_moves: jax.Array


@jax.jit(static_argnums=(0, 1))
def _step(game: Foraging, aim: str, key: jax.Array, state: ForagerState, memory: Any) -> tuple:
    worth = game.rewards_in(state)[state.objects]
    greatest = aim == "best"
    if aim == "any":
        worth = game.zones.column(lambda kind: not kind.blocking, 0, jnp.float32)[state.objects]
    return search(key, worth, state.obstacles, state.position, game.wrap, greatest), memory


def search(
    key: jax.Array,
    worth: jax.Array,
    walls: jax.Array,
    position: jax.Array,
    wrap: bool,
    greatest: bool,
) -> jax.Array:
    """The first move to the nearest cell of positive, or of the `greatest`, float32[H, W] `worth`.

    Paths go round walls and cells that cost. With nothing to head for, it wanders.
    """
    here = cell_at(position, (worth.shape[0], worth.shape[1]))
    passable = ~walls & (worth >= 0) & ~here
    appeal = jnp.where(passable, worth if greatest else jnp.sign(worth), 0)

    def arrive(search: _Search, edge: jax.Array) -> _Search:
        edge *= search.unreached
        best = (appeal * (edge > 0)).max()
        moves = lax.reduce_or(edge * (appeal == best), (0, 1))
        moves = jnp.where(best > search.best, moves, search.first_moves)
        return _Search(edge, search.unreached & (edge == 0), jnp.maximum(best, search.best), moves)

    def spread(search: _Search) -> _Search:
        up, down, left, right = (_moved(search.edge, way, wrap) for way in DIRECTIONS)
        return arrive(search, up | down | left | right)

    steps = (_moved(jnp.uint8(here) << a, way, wrap) for a, way in enumerate(DIRECTIONS))
    beside = bitmap.union(steps)
    first = arrive(_Search(jnp.uint8(here), passable, jnp.float32(0), jnp.uint8(0)), beside)
    last = lax.while_loop(lambda x: (x.best < appeal.max()) & x.edge.any(), spread, first)
    bits = np.arange(len(DIRECTIONS), dtype=np.uint8)
    on_path = last.first_moves >> bits & 1
    harmless = lax.reduce_or(first.edge, (0, 1)) >> bits & 1
    is_open = lax.reduce_or(beside * ~walls, (0, 1)) >> bits & 1
    scores = 4 * on_path + 2 * harmless + is_open + jax.random.uniform(key, (4,), jnp.float32) / 2
    return scores.argmax().astype(jnp.int32)


def _moved(cells: jax.Array, direction: np.ndarray, wrap: bool) -> jax.Array:
    dx, dy = direction.tolist()
    if wrap:
        return jnp.roll(cells, (dy, dx), (0, 1))
    return lax.pad(cells, np.uint8(0), [(by, -by, 0) for by in (dy, dx)])


def _search_in(aim: str, game: BaseGame) -> Policy:
    if not isinstance(game, Foraging):
        raise ValueError(
            f"the searches play the MarsForager ids; pass one with {checks.argument('env_id')}"
        )
    return Policy(functools.partial(_step, game, aim), (), Reads.STATE)


search_nearest = Agent(functools.partial(_search_in, "paying"))
"""Heads for the nearest object that pays."""

search_oracle = Agent(functools.partial(_search_in, "best"))
"""Heads for the object that pays most."""


search_any = Agent(functools.partial(_search_in, "any"))
"""Heads for the nearest object, whatever it pays. It is the Forager paper's nearest search in the
Relearning and the Unending world."""
