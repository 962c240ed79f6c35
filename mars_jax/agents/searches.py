"""The foragers' search baselines. They read the state, and so see the whole world."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.dispatch import shipped
from mars_jax.core.contract import off_map
from mars_jax.core.policy import Agent, Policy, Reads
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import bitmap, grid_search
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.forager.regrowth import cell_at
from mars_jax.variants.forager.state import ForagerState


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
    height, width = worth.shape
    passable = ~walls & (worth >= 0) & ~cell_at(position, (height, width))
    appeal = jnp.where(passable, worth if greatest else jnp.sign(worth), 0)

    neighbours = position + DIRECTIONS
    if wrap:
        neighbours %= np.array([width, height], np.int32)
    on_map = ~off_map(neighbours, (height, width))
    x, y = neighbours.T
    is_open = on_map & ~walls[y, x]
    harmless = on_map & passable[y, x]
    within = bitmap.pack(passable)
    beside = within & bitmap.union(bitmap.single(cell, (height, width)) for cell in neighbours)

    def try_the_most(carry: tuple) -> tuple:
        """Look for the cells that appeal most. If none is in reach, the next most comes next."""
        most, _ = carry
        goals = bitmap.pack(appeal == most)
        wave = grid_search.spread_until(goals, within, beside, torus_width=width if wrap else None)
        on_path = on_map & bitmap.get(wave.reached, neighbours)
        return jnp.where(on_path.any(), 0, (appeal * (appeal < most)).max()), on_path

    first = appeal.max(), harmless & False
    _, on_path = lax.while_loop(lambda carry: carry[0] > 0, try_the_most, first)
    scores = 4 * on_path + 2 * harmless + is_open + jax.random.uniform(key, (4,), jnp.float32) / 2
    return scores.argmax().astype(jnp.int32)


def _search_in(aim: str, game: Foraging) -> Policy:
    return Policy(functools.partial(_step, game, aim), (), Reads.STATE)


to_nearest = Agent(functools.partial(_search_in, "paying"))
to_best = Agent(functools.partial(_search_in, "best"))
to_any = Agent(functools.partial(_search_in, "any"))

search_nearest = shipped("search_nearest")
"""Heads for the nearest object that pays."""

search_oracle = shipped("search_oracle")
"""Heads for the object that pays most."""

search_any = shipped("search_any")
"""Heads for the nearest object, whatever it pays. It is the Forager paper's nearest search in the
Relearning and the Unending world."""
