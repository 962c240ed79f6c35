"""Making a state that a search can step, from what a rover has seen and a guess at the rest."""

from typing import Any

import jax
import jax.numpy as jnp

from mars_jax.core.contract import BaseGame, jit_method
from mars_jax.core.observations import Cell
from mars_jax.core.rules import Game
from mars_jax.core.state import EnvState
from mars_jax.kernels import bitmap
from mars_jax.variants import rovers


@jit_method
def state_from(game: BaseGame, observation: jax.Array, guess: Any, time: Any) -> EnvState:
    """Make a state from an observation.

    `guess` is bool[H, W] obstacles for the unexplored cells, or None for free ground.
    """
    if not isinstance(game, Game) or game.view.aperture:
        raise ValueError("state_from needs an exploration env that observes the whole map")
    guess = jnp.zeros(game.shape, bool) if guess is None else jnp.asarray(guess) != 0
    shapes = {"observation": game.observation_space()[1], "map of obstacles": game.shape}
    for (name, shape), given in zip(shapes.items(), (observation, guess), strict=True):
        if given.shape != shape:
            raise ValueError(
                f"the {name} must have shape {shape}, not {given.shape}; for a batch, use vmap"
            )
    scale = game.view.scale(game.shape)
    each = observation if game.action_shape else observation[None]
    cells = jax.vmap(lambda one: game.view.decode(one, scale))(each)
    known = cells != Cell.UNEXPLORED
    walls = (cells == Cell.OBSTACLE).any(0)
    stands = ((cells == Cell.ROVER) | (cells >= rovers.FACING)).reshape(len(cells), -1)
    positions = jnp.stack(jnp.divmod(stands.argmax(1), game.shape[1])[::-1], 1, dtype=jnp.int32)
    headings = jnp.int32(cells.max((1, 2))) - rovers.FACING

    state = game.begin(bitmap.pack(jnp.where(known.any(0), walls, guess)), positions[0])
    state = state.replace(explored_bits=bitmap.pack(known.any(0)), time=jnp.int32(time))
    if isinstance(state, rovers.HeadingState):
        return state.replace(heading=headings[0])
    if not isinstance(state, rovers.TeamState):
        return state
    return state.replace(
        position=positions,
        own_bits=bitmap.pack(known),  # Nothing shows who saw what.
        known_bits=None if state.known_bits is None else bitmap.pack(known),
        headings=None if state.headings is None else headings,
    )
