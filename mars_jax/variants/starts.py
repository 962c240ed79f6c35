"""Episodes that start on a task or on a user's map.

Concrete input is checked and raises. Traced input cannot, so it gives `Outcome.INVALID_RESET`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax._host import checks
from mars_jax.core import bitmap
from mars_jax.core.rules import Game
from mars_jax.core.state import EnvState
from mars_jax.core.terrain import FIRST_SEEDS, task_map
from mars_jax.variants.config import Config
from mars_jax.variants.hosted import HostedConfig


def on_task(config: Config, index: Any, split: str) -> EnvState:
    """Start task `index` of a split."""
    first = FIRST_SEEDS[checks.choice("split", split, FIRST_SEEDS)]
    count = config.task_count
    if not isinstance(config, HostedConfig) or not count:
        raise ValueError("this environment has no fixed tasks; use reset(key) or reset_map")
    game = config.game()
    if not _traced(index):
        seed = first + checks.integer("the task index", index, 0, count - 1)
        return on_map(game, config.rectangles.from_seed(seed, game.shape))
    if index.shape or not jnp.issubdtype(index.dtype, jnp.integer):
        raise ValueError(
            f"the task index must be one integer, not {index.dtype}{list(index.shape)}"
        )
    # The limit must fit the index's type, which may be as small as int8.
    valid = (index >= 0) & (index <= min(count - 1, jnp.iinfo(index.dtype).max))
    maps = jnp.asarray(
        np.stack([task_map(config.rectangles, game.shape, first + i) for i in range(count)])
    )
    obstacles = jnp.where(valid, maps[index.astype(jnp.int32)], np.uint32(0))
    return game.begin(obstacles, jnp.where(valid, np.array(game.start, np.int32), -1))


def on_map(game: Game, obstacles: Any, start: Any = None) -> EnvState:
    """Start on bool[H, W] obstacles, at `start` (x, y) or the game's own start."""
    obstacles = _checked_map(obstacles, game.shape)
    start = game.start if start is None else start
    position = jnp.asarray(start) if _traced(start) else np.asarray(start)
    if position.shape != (2,) or not jnp.issubdtype(position.dtype, jnp.integer):
        raise ValueError(f"start must be two integers, (x, y), not {checks.brief(start)}")
    if not _traced(position):
        x = checks.integer("the start's x", position[0], 0, game.shape[1] - 1)
        y = checks.integer("the start's y", position[1], 0, game.shape[0] - 1)
        if not _traced(obstacles) and obstacles[y, x]:
            raise ValueError(f"the start {(x, y)} is an obstacle; free it or pass another start")
    packed = bitmap.pack(obstacles) if _traced(obstacles) else bitmap.pack_on_host(obstacles)
    return game.begin(packed, position.astype(np.int32))


def _checked_map(obstacles: Any, shape: bitmap.Shape) -> Any:
    obstacles = jnp.asarray(obstacles) if _traced(obstacles) else np.asarray(obstacles)
    if obstacles.shape != shape:
        hint = f"; make the environment with grid_size={obstacles.shape}" * (obstacles.ndim == 2)
        raise ValueError(f"the map has shape {obstacles.shape}, but grid_size is {shape}{hint}")
    if not _traced(obstacles) and not ((obstacles == 0) | (obstacles == 1)).all():
        raise ValueError("the map must hold only True and False, or 1 and 0")
    return obstacles != 0


def _traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
