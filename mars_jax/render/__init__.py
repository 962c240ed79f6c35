"""Drawing of one episode. A variant registers its own way with these functions."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from mars_jax.core.contract import BaseGame
from mars_jax.core.level import Level
from mars_jax.core.params import EnvParams
from mars_jax.core.state import EnvState
from mars_jax.host import checks, pytree
from mars_jax.kernels import bitmap
from mars_jax.render import text

PICTURE_MODES = ("world", "world_true", "aperture")


def render(game: BaseGame, state: EnvState, params: EnvParams, mode: str, **options: Any) -> Any:
    """What `env.render` does."""
    checks.choice("render_mode", mode, ("ascii", *picture_modes(game)))
    if state.time.ndim:
        raise ValueError(
            "render draws one episode; pick one with jax.tree.map(lambda x: x[i], state)"
        )
    game.check_state(state)
    if mode == "ascii":
        if pytree.is_traced(state):
            raise ValueError('text is made on the host; under jit or vmap use render_mode="world"')
        return as_text(game, state, params, **options)
    return as_picture(game, state, mode, **options)


def render_level(game: BaseGame, level: Level, params: EnvParams, mode: str, **options: Any) -> Any:
    """The whole map, with the rover on its start."""
    state = game.reset_level(level)
    padding = jnp.asarray(bitmap.padding(state.size, game.shape))
    state = state.replace(explored_bits=bitmap.complement(padding, game.shape[1]))
    if mode == "ascii" and not pytree.is_traced(state) and game.ends:
        return "\n".join(state.map_lines())
    return render(game, state, params, mode, **options)


@functools.singledispatch
def picture_modes(game: BaseGame) -> tuple[str, ...]:
    return PICTURE_MODES


@functools.singledispatch
def as_text(game: BaseGame, state: EnvState, params: EnvParams, layout: str = "documented") -> str:
    return text.describe(state, int(params.max_steps_in_episode), layout)


@functools.singledispatch
def as_picture(game: BaseGame, state: EnvState, mode: str, **options: Any) -> np.ndarray:
    from mars_jax.render import pictures

    aperture = game.view.aperture if mode == "aperture" else None
    return pictures.finish(pictures.ground(game, state, mode), state.position, aperture, **options)
