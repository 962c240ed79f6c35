"""Biomes that are sown anew once enough is eaten, and the colours and rewards that they draw."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.host import pytree
from mars_jax.kernels import batching
from mars_jax.variants.forager import sowing
from mars_jax.variants.forager.objects import Kind, Zones
from mars_jax.variants.forager.schedules import RandomFourier
from mars_jax.variants.forager.state import ForagerState

_STREAM = 0x4E3
_FIRST_WAVE = 1000


def first_fields(zones: Zones, key: jax.Array) -> dict[str, Any]:
    """What a first state needs for all that, and nothing for a world without it."""
    renews = any(biome.renewal for biome in zones.biomes)
    counts = jnp.zeros(len(zones.biomes), jnp.int32) if renews else None
    return {"eaten": counts, "renewals": counts, **_drawn(zones, jax.random.fold_in(key, _STREAM))}


def renew(zones: Zones, state: ForagerState, collected: jax.Array) -> ForagerState:
    """Count an object that the rover has just `collected`, and renew its biome if that is due."""
    if state.eaten is None:
        return state
    rules = [biome.renewal for biome in zones.biomes]
    after = np.array([rule.after if rule else 1 for rule in rules], np.int32)
    times = np.array([rule.times or 2**31 - 1 if rule else 0 for rule in rules], np.int32)
    here = jnp.asarray(zones.index(state.shape))[state.position[1], state.position[0]]
    counts = collected & (here == np.arange(1, len(rules) + 1)) & (state.renewals < times)
    due = state.eaten + counts >= after
    state = state.replace(eaten=(state.eaten + counts) * ~due, renewals=state.renewals + due)

    def resown() -> dict[str, Any]:
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), _STREAM)
        return _resown(zones, jax.random.fold_in(key, state.time), state, due)

    fields = {name: getattr(state, name) for name in ("homes", "timers", "colors", "waves")}
    return state.replace(**jax.lax.cond(batching.anywhere(due), resown, lambda: fields))


def _resown(zones: Zones, key: jax.Array, state: ForagerState, due: jax.Array) -> dict[str, Any]:
    """The fields that change, with only the biomes that are `due` sown anew."""
    sow_key, draw_key = jax.random.split(key)

    def sow_anew(carry: tuple, scatter: sowing.Scatter, where: tuple) -> tuple:
        homes, timers = carry
        number, inside = where
        cleared = due[number] & inside & ~zones.are_blocking(homes)
        return jnp.where(cleared, scatter(cleared & ~state.obstacles), homes), timers * ~cleared

    renewing = [
        (zones.seeds(biome, state.shape, walls=False), (np.int32(number), biome.cells(state.shape)))
        for number, biome in enumerate(zones.biomes)
        if biome.renewal
    ]
    homes, timers = sowing.in_turn(sow_key, renewing, sow_anew, (state.homes, state.timers))
    has_kind = np.array([[kind in biome.kinds for kind in zones.kinds] for biome in zones.biomes])
    redrawn = (due[:, None] & has_kind).any(0)
    new = _drawn(zones, draw_key)
    if state.colors is not None:
        new["colors"] = jnp.where(redrawn[:, None], new["colors"], state.colors)
    if state.waves is not None:
        new["waves"] = tuple(map(pytree.select, redrawn, new["waves"], state.waves))
    return {"homes": homes, "timers": timers, **new}


def _drawn(zones: Zones, key: jax.Array) -> dict[str, Any]:
    kinds = zones.kinds
    found = dict[str, Any](colors=None, waves=None)
    if any(kind.random_color for kind in kinds):
        is_random = np.array([[kind.random_color] for kind in kinds])
        colors = jax.random.bits(key, (len(kinds), 3), jnp.uint8)
        usual = np.array([kind.color for kind in kinds], np.uint8)
        found["colors"] = jnp.where(is_random, colors, usual)
    if any(isinstance(kind.reward, RandomFourier) for kind in kinds):
        found["waves"] = _waves(kinds, key)
    return found


def _waves(kinds: Sequence[Kind], key: jax.Array) -> tuple[jax.Array | None, ...]:
    """Give each kind the draw of its `RandomFourier`, if it has one."""
    waves: dict[int, jax.Array] = {}
    for schedule in dict.fromkeys(kind.reward for kind in kinds):
        if isinstance(schedule, RandomFourier):
            numbers = np.flatnonzero([kind.reward == schedule for kind in kinds])
            drawn = schedule.draw(key, (_FIRST_WAVE + numbers).astype(np.uint32))
            waves.update(zip(numbers.tolist(), drawn, strict=True))
    return tuple(waves.get(number) for number in range(len(kinds)))
