"""States and levels as text, on the host."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import numpy as np

from mars_jax.core import _pytree, bitmap

if TYPE_CHECKING:
    from mars_jax.core.level import Level
    from mars_jax.core.state import EnvState

_SYMBOLS = np.frombuffer(b"?.#", np.uint8)


def map_rows(state: "EnvState", reveal: bool = False) -> list[str]:
    """One episode's map as the rover knows it or, with `reveal`, as it is."""
    height, width = state.size.tolist()
    explored, obstacles = (
        bitmap.unpack(np.asarray(bits)[:height], width)
        for bits in (state.explored_bits, state.obstacle_bits)
    )
    known = np.asarray(explored | reveal)
    return _rows(
        known.astype(np.uint8) + (known & np.asarray(obstacles)), np.asarray(state.position)
    )


def state_repr(state: "EnvState", outcomes: Mapping[int, str]) -> str:
    name = type(state).__name__
    if (
        not all(map(_pytree.is_concrete, jax.tree.leaves(state)))
        or np.ndim(state.explored_bits) < 2
    ):
        return f"{name}({', '.join(f'{k}={v!r}' for k, v in vars(state).items())})"
    if batch := state.explored_bits.shape[:-2]:
        return f"{name}({_by(batch)} episodes of {_by(state.shape)})"
    status = f"step {state.time}, at {tuple(state.position.tolist())}"
    outcome = outcomes.get(int(state.outcome), state.outcome)
    head = f"{name}({status}, {state.coverage:.1%} explored, {outcome})"
    return "\n".join([head, *map_rows(state)])


def level_repr(level: "Level") -> str:
    if not all(map(_pytree.is_concrete, jax.tree.leaves(level))):
        return f"Level(bits={level.bits!r}, start={level.start!r})"
    if batch := level.bits.shape[:-2]:
        return f"Level({_by(batch)} levels of {_by(level.shape)})"
    level = level.trimmed()
    return "\n".join(_rows(1 + level.obstacles, level.start))


def _rows(kinds: np.ndarray, rovers: np.ndarray) -> list[str]:
    symbols, (height, width) = _SYMBOLS.take(kinds), kinds.shape
    for x, y in rovers.reshape(-1, 2).tolist():
        if 0 <= y < height and 0 <= x < width:
            symbols[y, x] = ord("@")
    text = symbols.tobytes().decode()
    return [text[i : i + width] for i in range(0, len(text), width)]


def _by(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
