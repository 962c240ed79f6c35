"""The text observation that language models read."""

import re

import numpy as np

from mars_jax.core.state import EnvState
from mars_jax.host import checks
from mars_jax.kernels import bitmap

LAYOUTS = ("documented", "hosted")
LEGEND = "Legend: @ = rover, # = obstacle, . = explored, ? = unexplored"

_WIDEST_HOSTED_RULER = 50


def describe(state: EnvState, max_steps: int, layout: str = "documented") -> str:
    """A status line, the map and its legend, with no newline at the end."""
    checks.choice("layout", layout, LAYOUTS)
    frame = _hosted_frame if layout == "hosted" else _documented_frame
    return "\n".join([_status(state, max_steps), "", *frame(state.map_lines()), "", LEGEND])


def _status(state: EnvState, max_steps: int) -> str:
    places = ", ".join(f"({x}, {y})" for x, y in np.asarray(state.position).reshape(-1, 2).tolist())
    seen, cells = state.progress_on_host()
    return (
        f"Step: {state.time}/{max_steps} | Position: {places} | "
        f"Explored: {seen / cells:.1%} ({seen}/{cells})"
    )


def describe_window(state: EnvState, max_steps: int, shape: tuple[int, int]) -> str:
    """Describe a state with only this much of the map, as nearly centred on the rover as can be."""
    rows = state.map_lines()
    x, y = state.position.tolist()
    top = max(0, min(y - shape[0] // 2, len(rows) - shape[0]))
    left = max(0, min(x - shape[1] // 2, len(rows[0]) - shape[1]))
    part = [row[left : left + shape[1]] for row in rows[top : top + shape[0]]]
    where = f"Showing x {left} to {left + len(part[0]) - 1}, y {top} to {top + len(part) - 1}"
    frame = _documented_frame(part, top, left)
    return "\n".join([_status(state, max_steps), where, *frame, "", LEGEND])


def describe_changes(state: EnvState, known: np.ndarray, coverage: float) -> str:
    """A short status line, and the explored cells that are not among the packed `known` ones."""
    x, y = state.position.tolist()
    new = np.asarray(state.explored_bits) & ~known
    lines = [f"Step: {state.time} | Position: ({x}, {y}) | Explored: {coverage:.1%}"]
    walls = state.obstacle_bits
    for kind, bits in ("Free", new & ~walls), ("Obstacles", new & walls):
        rows = np.flatnonzero(bits.any(1))
        runs = [
            f"{run.start()}{f'-{run.end() - 1}' * (len(run[0]) > 1)},{y}"
            for y, cells in zip(rows.tolist(), bitmap.unpack(bits[rows], state.width), strict=True)
            for run in re.finditer(b"\1+", cells.tobytes())
        ]
        lines += [f"{kind}: {' '.join(runs)}"] * bool(runs)
    return "\n".join(lines)


def _documented_frame(rows: list[str], top: int = 0, left: int = 0) -> list[str]:
    digits = max(2, len(str(top + len(rows) - 1)))
    ruler = " " * (digits + 2) + _ones(left + len(rows[0]))[left:]
    return [ruler, *(f"{str(y).rjust(digits)}  {row}" for y, row in enumerate(rows, top))]


def _hosted_frame(rows: list[str]) -> list[str]:
    width = len(rows[0])
    if width > _WIDEST_HOSTED_RULER:
        return rows
    tens = "".join(digit * 10 for digit in " 1234")[:width]
    return [f"   {tens}", f"   {_ones(width)}", *(f"{y:2} {row}" for y, row in enumerate(rows))]


def _ones(width: int) -> str:
    return ("0123456789" * (width // 10 + 1))[:width]
