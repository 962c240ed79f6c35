"""How objects go and come back: by our own timing, or by Foragax's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels import prng
from mars_jax.variants.forager.objects import LONGEST_WAIT, Zones
from mars_jax.variants.forager.state import ForagerState

_NEVER = 2**30


def own_timing(zones: Zones, state: ForagerState, met: jax.Array) -> ForagerState:
    """Age the objects, and take away the one collected and any that expire."""
    here = cell_at(state.position, state.shape)
    homes = state.homes
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), state.time)
    draws = jax.random.bits(key, (3,), jnp.uint32)
    # An object waits for the rover to leave its cell before it comes back.
    timers = jnp.maximum(state.timers - 1, jnp.where(here & (state.timers > 0), 1, -LONGEST_WAIT))
    if any(kind.expiry for kind in zones.kinds):
        each = jax.random.bits(jax.random.fold_in(key, 1), (2, *state.shape), jnp.uint32)
        delays = jnp.maximum(_delays(zones, homes, each, jnp.round), 1)
        timers = jnp.where(-timers >= _lifetimes(zones, homes), delays, timers)
    after = _with_walls(zones, state, state.replace(timers=timers))
    collected = met * zones.are_collectable(met)
    delay = jnp.maximum(_delays(zones, met, draws[:2], jnp.round), 1)
    return _take_away(zones, after, state.position, collected, delay, draws[2], state.obstacles)


def foragax_timing(zones: Zones, state: ForagerState, met: jax.Array) -> ForagerState:
    """Objects come back under the rover too, and only the most overdue one expires in a step."""
    draws = jnp.stack(prng.threefry(state.key, state.time, np.arange(3, dtype=np.uint32)))
    # The first objects are as old at the first step as one that has just come back.
    after = state.replace(timers=jnp.maximum(state.timers - (state.time > 0), -LONGEST_WAIT))

    def take_away(after: ForagerState, place: Any, kind: Any, draws: jax.Array) -> ForagerState:
        delay = 1 + jnp.maximum(_delays(zones, kind, draws[:2], jnp.floor), 0)
        return _take_away(zones, after, place, kind, delay, draws[2], state.obstacles)

    collected = met * zones.are_collectable(met)
    after = take_away(after, state.position, collected, draws[0])
    if any(kind.expiry for kind in zones.kinds):
        overdue = (-after.timers - _lifetimes(zones, after.homes)).ravel()
        last = jnp.where(overdue == overdue.max(), np.arange(overdue.size, dtype=np.int32), 0).max()
        y, x = jnp.divmod(last, state.shape[1])
        expired = after.homes[y, x] * (overdue[last] >= 0)
        after = take_away(after, jnp.stack([x, y]), expired, draws[1])
    return _with_walls(zones, state, after)


TIMINGS = {"own": own_timing, "foragax": foragax_timing}


def cell_at(position: jax.Array, shape: tuple[int, int]) -> jax.Array:
    y, x = np.indices(shape, np.int32, sparse=True)
    return (y == position[1]) & (x == position[0])


def _take_away(
    zones: Zones,
    state: ForagerState,
    place: jax.Array,
    kind: jax.Array,
    delay: jax.Array,
    bits: jax.Array,
    obstacles: jax.Array,
) -> ForagerState:
    """The object of this `kind` at (x, y), unless that is 0, is back after the delay."""
    homes = state.homes
    home = left = cell_at(place, state.shape) & (kind > 0)
    if any(each.anywhere for each in zones.kinds):
        roams = zones.column(lambda each: each.anywhere, False, bool)[kind]
        new_place = _vacant_cell(zones, (homes == 0) & ~obstacles, place, bits)
        home = cell_at(jnp.where(roams, new_place, place), state.shape) & (kind > 0)
        homes = jnp.where(home, kind, homes * ~left)
    return state.replace(homes=homes, timers=jnp.where(home, delay, state.timers))


def _lifetimes(zones: Zones, objects: jax.Array) -> jax.Array:
    lifetimes = jnp.full(objects.shape, _NEVER, jnp.int32)
    for number, kind in enumerate(zones.kinds, 1):
        lifetimes = jnp.where(objects == number, kind.expiry or _NEVER, lifetimes)
    return lifetimes


def _with_walls(zones: Zones, before: ForagerState, after: ForagerState) -> ForagerState:
    """Update a state's obstacles. Blocking objects that expire change the obstacles."""
    if not any(kind.expiry and kind.blocking for kind in zones.kinds):
        return after
    rocks = before.obstacle_bits & ~zones.blocks(before.homes)
    return after.replace(obstacle_bits=rocks | zones.blocks(after.objects))


def _delays(zones: Zones, objects: jax.Array, bits: jax.Array, rounded: Any) -> jax.Array:
    """Draw int32 respawn delays for objects, from uint32[2, ...] random words."""
    low = zones.column(lambda kind: kind.respawn.low, 1, jnp.uint32)[objects]
    high = zones.column(lambda kind: kind.respawn.high, 1, jnp.uint32)[objects]
    delays = (low + bits[0] % (high - low + 1)).astype(jnp.int32)
    if not any(kind.respawn.deviation for kind in zones.kinds):
        return delays
    deviation = zones.column(lambda kind: kind.respawn.deviation, 0, jnp.float32)[objects]
    normal = jax.scipy.special.ndtri(((bits[1] >> 9).astype(jnp.float32) + 0.5) / 2**23)
    return delays + rounded(deviation * normal).astype(jnp.int32)


def _vacant_cell(zones: Zones, vacant: jax.Array, place: jax.Array, bits: jax.Array) -> jax.Array:
    """A uniform choice among (x, y) and the `vacant` cells of its biome, as int32[2]."""
    shape = vacant.shape[0], vacant.shape[1]
    biomes = jnp.asarray(zones.index(shape))
    vacant = (vacant | cell_at(place, shape)) & (biomes == biomes[place[1], place[0]])
    totals = vacant.sum(1, dtype=jnp.int32).cumsum()
    rank = (bits % totals[-1].astype(jnp.uint32)).astype(jnp.int32)
    y = (totals <= rank).sum(dtype=jnp.int32)
    in_row = vacant[y].cumsum(dtype=jnp.int32)
    return jnp.stack([(totals[y] - in_row[-1] + in_row <= rank).sum(dtype=jnp.int32), y])
