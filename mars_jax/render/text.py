"""The text observation that language models read."""

import numpy as np

from mars_jax._host import checks
from mars_jax.core.state import EnvState

LAYOUTS = ("documented", "hosted")
LEGEND = "Legend: @ = rover, # = obstacle, . = explored, ? = unexplored"

_SYMBOLS = np.frombuffer(b"?.#", np.uint8)
_WIDEST_HOSTED_RULER = 50


def describe(state: EnvState, max_steps: int, layout: str = "documented") -> str:
    """A status line, the map and its legend, with no newline at the end."""
    checks.choice("layout", layout, LAYOUTS)
    rows, (x, y) = map_rows(state), state.position.tolist()
    cells = len(rows) * state.width
    seen = cells - "".join(rows).count("?")
    status = (
        f"Step: {state.time}/{max_steps} | Position: ({x}, {y}) | "
        f"Explored: {seen / cells:.1%} ({seen}/{cells})"
    )
    frame = _hosted_frame if layout == "hosted" else _documented_frame
    return "\n".join([status, "", *frame(rows), "", LEGEND])


def map_rows(state: EnvState, reveal: bool = False) -> list[str]:
    """The map as the rover knows it or, with `reveal`, as it is."""
    known = np.asarray(state.explored) | reveal
    symbols = _SYMBOLS.take(known.astype(np.uint8) + (known & np.asarray(state.obstacles)))
    x, y = state.position.tolist()
    if 0 <= y < symbols.shape[0] and 0 <= x < symbols.shape[1]:
        symbols[y, x] = ord("@")
    text, width = symbols.tobytes().decode(), state.width
    return [text[i : i + width] for i in range(0, len(text), width)]


def _documented_frame(rows: list[str]) -> list[str]:
    digits = max(2, len(str(len(rows) - 1)))
    ruler = " " * (digits + 2) + _ones(len(rows[0]))
    return [ruler, *(f"{str(y).rjust(digits)}  {row}" for y, row in enumerate(rows))]


def _hosted_frame(rows: list[str]) -> list[str]:
    width = len(rows[0])
    if width > _WIDEST_HOSTED_RULER:
        return rows
    tens = "".join(digit * 10 for digit in " 1234")[:width]
    return [f"   {tens}", f"   {_ones(width)}", *(f"{y:2} {row}" for y, row in enumerate(rows))]


def _ones(width: int) -> str:
    return ("0123456789" * (width // 10 + 1))[:width]
