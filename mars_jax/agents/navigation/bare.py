"""The edge at which an agent is called on an observation alone, with no game to ask.

Only here is an encoding told from an array's shape, or a sensor from a map's size.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax import tasks
from mars_jax.core.observations import Cell, View
from mars_jax.core.sensor import Sensor
from mars_jax.host import checks, pytree
from mars_jax.variants import rovers

_COLORS = rovers.widened(View(), has_heading=True).colors


def read_bare(observation: Any, scale: int | None = None, team: bool = False) -> jax.Array:
    """Decode an observation of any type to uint8[h, w], as the `"grid"` type has it.

    Args:
        scale: an image's pixels to a cell's side, if that is known.
        team: the observation and the cells have a leading axis of rovers.
    """
    if not pytree.is_array(observation):
        raise ValueError(f"an observation is an array, not {checks.brief(observation)}")
    shape = observation.shape[1:] if team else observation.shape
    view = _view_behind(shape, observation.dtype)
    if view is None:
        whose = "a team, with a leading axis of rovers" if team else "one exploring rover"
        raise ValueError(
            f"an observation of shape {observation.shape} and type {observation.dtype} "
            f"is not of {whose}"
        )
    if view.encoding == "image" and scale is None and _may_be_enlarged(*shape[:2]):
        raise ValueError(
            f"an image of shape {shape} may have several pixels to a cell, so the "
            "agent must know the game: use its build(env.game)"
        )
    cells = observation
    if view.encoding != "grid":
        cells = _decode(view, scale or 1, team, observation)
    if pytree.is_concrete(cells):
        _check_cells(np.asarray(cells))
    return cells


def tier_sensor(shape: tuple[int, ...]) -> Sensor | None:
    """The sensor of the tier whose maps have this shape, if one has."""
    tier = tasks.CONFIGS[tasks.nearest_tier((shape[0], shape[1]))]
    return tier.sensor() if shape == tier.grid_size else None


def usual_sensor(shape: tuple[int, ...]) -> Sensor:
    """The sensor of the tier of this size, or else the one that maps are played with."""
    return tier_sensor(shape) or tasks.CONFIGS["large"].sensor()


def _view_behind(shape: tuple[int, ...], dtype: np.dtype) -> View | None:
    if len(shape) == 2:
        return View("grid") if jnp.issubdtype(dtype, jnp.integer) else None
    if len(shape) != 3:
        return None
    channels = shape[-1]
    if dtype == np.uint8 and channels == 3:
        return View("image", colors=_COLORS, has_more_kinds=True)
    if not jnp.issubdtype(dtype, jnp.floating):
        return None
    if channels in (1, 3):
        return View("gray" if channels == 1 else "rgb", colors=_COLORS, has_more_kinds=True)
    if Cell.ROVER < channels <= len(_COLORS):
        return View("object", colors=_COLORS[:channels], has_more_kinds=True)
    return None


@jax.jit(static_argnums=(0, 1, 2))
def _decode(view: View, scale: int, team: bool, observation: jax.Array) -> jax.Array:
    if team:
        return jax.vmap(lambda one: view.decode(one, scale))(observation)
    return view.decode(observation, scale)


def _check_cells(cells: np.ndarray) -> None:
    if cells.min() < 0 or cells.max() >= len(_COLORS):
        raise ValueError(
            f"a map's cells are 0 to {len(_COLORS) - 1}, but this has {cells.min()} to "
            f"{cells.max()}, so it is no observation of an exploration env"
        )
    shown = ((cells == Cell.ROVER) | (cells >= rovers.FACING)).sum((-2, -1))
    could_not_start = not (cells == Cell.FREE).any() and not shown.any()
    if (shown != 1).any() and not could_not_start:
        raise ValueError(
            f"an observation shows its rover on one cell, but this shows it on {shown.tolist()}"
        )


def _may_be_enlarged(height: int, width: int) -> bool:
    scales = (n for n in range(2, min(height, width) + 1) if height % n == width % n == 0)
    return any(View("image").scale((height // n, width // n)) == n for n in scales)
