"""Straight lines of cells. A line moves along one axis at a time, and leaves out its last cell."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.fusion import stored

_STEPS_AT_ONCE = 32


def offsets(dx: Any, dy: Any, step: Any) -> tuple[Any, Any]:
    """The (x, y) of a line's cell number `step`, for a line from (0, 0) to (dx, dy).

    The steps along x so far are step × |dx| ÷ (|dx| + |dy|), with a half rounded down.
    """
    xp: Any = np if isinstance(dx, np.ndarray) else jnp
    length = xp.maximum(abs(dx) + abs(dy), 1)
    # The half keeps the quotient clear of a whole number, so float32 rounds it down exactly.
    doubled = (2 * step * abs(dx) + length).astype(np.float32) - 0.5
    along_x = (doubled * (0.5 / length.astype(np.float32))).astype(np.int32)
    return xp.sign(dx) * along_x, xp.sign(dy) * (step - along_x)


def are_clear(
    passable: jax.Array, starts: jax.Array, ends: jax.Array, longest: int | None = None
) -> jax.Array:
    """Whether each line between int32[n, 2] cells holds only packed `passable` ones, as bool[n].

    Args:
        longest: the most cells in a line, if that is few enough to look at them all at once.
    """
    x, y, dx, dy = stored(jnp.concatenate([starts, ends - starts], 1).T)
    lengths = abs(dx) + abs(dy)
    width = bitmap.WORD * passable.shape[1]

    def are_open(steps: Any) -> jax.Array:
        right, down = offsets(dx, dy, jnp.minimum(steps[:, None], jnp.maximum(lengths - 1, 0)))
        return bitmap.get_at(passable, stored(bitmap.address(x + right, y + down, width))).all(0)

    if longest is not None:
        return are_open(np.arange(longest, dtype=np.int32))

    def look_further(carry: tuple) -> tuple:
        first, clear = carry
        steps = first + np.arange(_STEPS_AT_ONCE, dtype=np.int32)
        return first + _STEPS_AT_ONCE, clear & are_open(steps)

    def undecided(carry: tuple) -> jax.Array:
        first, clear = carry
        return (clear & (lengths > first)).any()

    _, clear = lax.while_loop(undecided, look_further, (jnp.int32(0), lengths >= 0))
    return clear
