"""Estimates as a table, for a terminal or a notebook."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from mars_jax.evaluation import _milestones

_MEASURES_ACROSS = 5
_FORMATS = {
    "success": ".1%",
    "moves": ".1f",
    "coverage": ".1%",
    "return": ".1f",
    "crash": ".1%",
    "efficiency": ".1%",
    "reward_per_step": ".3f",
}


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


Estimates = dict[str, tuple[int, dict[str, Estimate]]]
"""Per tier: the number of episodes, and an estimate of each measure."""


def estimates_text(estimates: Estimates) -> str:
    """Each interval goes under its mean, and efficiency below, so that it fits 80 columns."""
    usual = {
        tier: (count, {name: value for name, value in found.items() if name != "efficiency"})
        for tier, (count, found) in estimates.items()
    }
    table, blocks = _cells(usual), []
    for first in range(1, max(2, len(table[0])), _MEASURES_ACROSS):
        header, *body = [[line[0], *line[first : first + _MEASURES_ACROSS]] for line in table]
        lines: list[Sequence[str]] = [[name for name, _ in header]]
        for cells in body:
            lines += zip(*cells, strict=True)
        blocks.append(text_table(lines))
    shares = [
        " ".join([tier, *_format(found["efficiency"], _FORMATS["efficiency"])]).strip()
        for tier, (_, found) in estimates.items()
        if "efficiency" in found
    ]
    below = textwrap.wrap(
        "efficiency: " + ", ".join(share.replace(" ", "_") for share in shares), 80
    )
    return "\n".join(
        ["\n\n".join(blocks), *(printable(line.replace("_", " ")) for line in below if shares)]
    )


def estimates_html(estimates: Estimates, caption: str) -> str:
    def line(tag: str, cells: list[tuple[str, str]]) -> str:
        texts = (f"{html.escape(mean)} <small>{interval}</small>" for mean, interval in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    header, *body = _cells(estimates)
    lines = line("th", header) + "".join(line("td", cells) for cells in body)
    return f"<table><caption>{html.escape(caption)}</caption>{lines}</table>"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def _cells(estimates: Estimates) -> list[list[tuple[str, str]]]:
    """A header and a line per tier. Each cell is a value and its interval, if any."""
    names = list(dict.fromkeys(name for _, found in estimates.values() for name in found))
    table = [[(name, "") for name in ("tier", *names)]]
    for tier, (count, found) in estimates.items():
        cells = [
            _format(found[name], _style(name)) if name in found else ("", "") for name in names
        ]
        table.append([(tier, f"n={count}"), *cells])
    return table


def text_table(lines: Sequence[Sequence[str]]) -> str:
    """Align the first column left and the others right. Control characters show as `?`."""
    lines = [list(map(printable, line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def _style(name: str) -> str:
    if _milestones.is_moves(name) or _milestones.is_rate(name):
        name = "success" if _milestones.is_rate(name) else "moves"
    return _FORMATS.get(name, ".3f")


def _format(estimate: Estimate, style: str) -> tuple[str, str]:
    mean, low, high = (format(value, style) for value in estimate)
    return mean, "" if math.isnan(estimate.low) else f"[{low},{high}]".replace("%", "")
