"""Host-side drawing of one episode."""

from typing import Any

from mars_jax import checks
from mars_jax.render import text
from mars_jax.rules import Game
from mars_jax.state import EnvParams, EnvState

RENDER_MODES = ("ascii",)


def render(game: Game, state: EnvState, params: EnvParams, mode: str, **options: Any) -> Any:
    """What `env.render` does."""
    checks.choice("render_mode", mode, RENDER_MODES)
    if state.time.ndim:
        raise ValueError(
            "render draws one episode; pick one with jax.tree.map(lambda x: x[i], state)"
        )
    return text.describe(state, int(params.max_steps_in_episode), **options)
