"""Following a fan's lines through packed windows of walls, to find the cells in sight.

There is a way for one window, and one for many at once. `python -m benchmarks.waypoints scans`
shows that each is needed.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import layers
from mars_jax.kernels.fusion import stored, take
from mars_jax.variants.waypoints.fans import Fan


def in_one(fan: Fan, walls: jax.Array, depth: int) -> jax.Array:
    """Show each line's free cells, and up to `depth` cells of the wall that it meets."""
    stops = stored(_stops(fan, walls, depth))

    def doubled(furthest: jax.Array, count: Any) -> tuple[jax.Array, jax.Array]:
        further_on = lax.dynamic_slice_in_dim(jnp.tile(furthest, 2), count, len(furthest))
        return jnp.maximum(furthest, further_on), furthest

    # Row k has the furthest stop of each 2ᵏ neighbouring lines.
    _, table = lax.scan(doubled, stops, 2 ** np.arange(fan.levels.max() + 1, dtype=np.int32))
    first, second = bitmap.by_bits(fan.levels * len(stops) + fan.runs)
    reached = jnp.maximum(take(table.ravel(), first), take(table.ravel(), second))
    is_seen = stored(reached > bitmap.by_bits(fan.arrivals, past_edge=len(fan.x)))
    return stored(bitmap.pack_bits(is_seen)).reshape(walls.shape)


def _stops(fan: Fan, walls: jax.Array, depth: int) -> jax.Array:
    """How many of its cells each line shows, as int32[lines]."""
    longest, count = fan.x.shape
    steps = np.arange(longest, dtype=np.int32)[:, None]
    is_wall = bitmap.get_at(walls, bitmap.address(fan.x, fan.y, len(walls)))
    wall_steps = stored(jnp.where(is_wall, steps, longest))
    first_wall = stored(wall_steps.min(0))
    if depth == 1:
        return jnp.minimum(first_wall + 1, fan.lengths)
    deeper = np.arange(depth, dtype=np.int32)[:, None]
    places = jnp.minimum(first_wall + deeper, longest - 1) * count + np.arange(count)
    in_wall = take(wall_steps.ravel(), places) < longest
    thickness = jnp.where(in_wall, depth, deeper).min(0)
    return jnp.minimum(first_wall + thickness, fan.lengths)


def in_many(fan: Fan, walls: jax.Array, is_cast: jax.Array) -> jax.Array:
    """Do as `in_one` with a depth of 1, for uint32[n, side, words] windows.

    In each, only the lines go out that bool[n, lines] `is_cast`.
    """
    count = len(walls)
    if count <= bitmap.WORD:
        return _in_layers(fan, walls, is_cast)

    def in_groups(each: jax.Array) -> jax.Array:
        padding = [(0, -count % bitmap.WORD)] + [(0, 0)] * (each.ndim - 1)
        return jnp.pad(each, padding).reshape(-1, bitmap.WORD, *each.shape[1:])

    seen = lax.map(lambda group: _in_layers(fan, *group), (in_groups(walls), in_groups(is_cast)))
    return lax.collapse(seen, 0, 2)[:count]


def _in_layers(fan: Fan, walls: jax.Array, is_cast: jax.Array) -> jax.Array:
    """Trace up to 32 windows at once. A word has a bit for each."""
    shape = fan.arrivals.shape
    y, x = np.nonzero(fan.arrivals < len(fan.x))
    arrivals, levels, runs = fan.arrivals[y, x], fan.levels[y, x], fan.runs[:, y, x]
    # Only near the rover do many lines share a cell, so the higher levels need few steps.
    steps = [arrivals[levels >= level].max() + 1 for level in range(levels.max() + 1)]

    cells = layers.of_maps(walls)

    def step_on(going: jax.Array, places: jax.Array) -> tuple[jax.Array, jax.Array]:
        return going & ~take(cells, places), going

    places = layers.place(fan.x, fan.y, shape)[: steps[0]]
    _, arrived = lax.scan(step_on, layers.of_flags(is_cast), places)

    # Part k says for each step whether any of 2ᵏ neighbouring lines gets so far.
    parts = [stored(jnp.where(np.arange(steps[0])[:, None] < fan.lengths, arrived, bitmap.EMPTY))]
    for level, needed in enumerate(steps[1:]):
        part = parts[-1][:needed]
        parts.append(stored(part | jnp.roll(part, -(2**level), 1)))
    never = jnp.zeros(1, jnp.uint32)
    table = stored(jnp.concatenate([*(part.ravel() for part in parts), never]))

    entries = np.full((2, len(cells)), len(table) - 1, np.int32)
    rows = np.cumsum([0, *steps])[levels] + arrivals
    entries[:, layers.place(x, y, shape)] = rows * len(fan.ends) + runs
    first, second = entries
    return layers.to_maps(take(table, first) | take(table, second), len(walls), shape[0])
