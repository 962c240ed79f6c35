"""The forager's render modes."""

from typing import Any

import jax
import numpy as np

from mars_jax import render
from mars_jax.core.observations import Cell
from mars_jax.core.params import EnvParams
from mars_jax.host import pytree
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.forager.state import ForagerState

_GAIN, _NOTHING, _LOSS = np.array([(0, 90, 200), (225, 225, 225), (200, 60, 0)])
_SYMBOLS = np.array(list("?.#@ " + ("abcdefghijklmnopqrstuvwxyz" * 10)))


@render.picture_modes.register
def _modes(game: Foraging) -> tuple[str, ...]:
    return (*render.PICTURE_MODES, "aperture_true", "world_reward", "aperture_reward")


@render.as_text.register
def _as_text(game: Foraging, state: ForagerState, params: EnvParams) -> str:
    rows = _SYMBOLS[np.asarray(game.view.cells(state))]
    names = (
        f"{symbol} = {kind.name}"
        for symbol, kind in zip(_SYMBOLS[len(Cell) :], game.zones.kinds, strict=False)
    )
    legend = ", ".join(["Legend: @ = rover, # = obstacle, . = free, ? = out of sight", *names])
    status = "Step: {} | Position: ({}, {})".format(state.time, *state.position.tolist())
    return "\n".join([status, "", *map("".join, rows), "", legend])


@render.as_picture.register
def _as_picture(game: Foraging, state: ForagerState, mode: str, **options: Any) -> Any:
    from mars_jax.render import pictures

    xp = pytree.array_module(state)
    state = jax.device_get(state) if xp is np else state
    objects = state.objects
    palette = xp.array(game.view.palette(state), int)
    if mode.endswith("_reward"):
        # Blue pays and red costs. The square root keeps small rewards visible beside large ones.
        rewards = xp.asarray(game.rewards_in(state))[:, None]
        strength = xp.sqrt(abs(rewards) / xp.maximum(abs(rewards).max(), 1.0))
        shades = _NOTHING + strength * (xp.where(rewards > 0, _GAIN, _LOSS) - _NOTHING)
        colors = xp.where(state.obstacles[..., None], 70, shades[objects])
    else:
        shown = (objects > 0) & (state.explored | mode.endswith("_true"))
        ground = pictures.ground(game, state, mode, fog=0.35)
        colors = xp.where(shown[..., None], palette[len(Cell) - 1 + objects], ground)
    aperture = game.view.aperture if mode.startswith("aperture") else None
    if mode == "aperture_reward":
        colors = xp.where(state.explored[..., None], colors, palette[Cell.UNEXPLORED])
    return pictures.finish(colors, state.position, aperture, game.wrap, **options)
