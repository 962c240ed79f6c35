"""Estimates as a table, for a terminal or a notebook."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence

from tabulate import tabulate

from mars_jax.evaluation.intervals import Estimate
from mars_jax.evaluation.measures import measure
from mars_jax.host.checks import printable

Estimates = dict[str, tuple[int, dict[str, Estimate]]]
"""The number of episodes and an estimate of each measure, for each line of a table."""

Ratios = Mapping[str, Mapping[str, Estimate]]

_MEASURES_ACROSS = 5
_RATIO_STYLE = ".3f"


def estimates_text(
    estimates: Estimates, notes: Sequence[str], by: str = "tier", ratios: Ratios | None = None
) -> str:
    """Write estimates as a table of text.

    Each interval goes under its mean, and efficiency below, so that it fits 80 columns.
    """
    names = [name for name in _names(estimates) if name != "efficiency"]
    blocks = []
    for first in range(0, max(1, len(names)), _MEASURES_ACROSS):
        shown = names[first : first + _MEASURES_ACROSS]
        lines: list[Sequence[str]] = [[by, *shown]]
        for label, (count, found) in estimates.items():
            cells = [formatted(found, name) for name in shown]
            lines += zip((label, f"n={count}"), *cells, strict=True)
            if ratios and ratios[label].keys() & shown:
                cells = [formatted(ratios[label], name, _RATIO_STYLE) for name in shown]
                lines += zip(("B ÷ A", ""), *cells, strict=True)
        blocks.append(text_table(lines))
    shares = [
        "\0".join(filter(None, [printable(label), *formatted(found, "efficiency")]))
        for label, (_, found) in estimates.items()
        if "efficiency" in found
    ]
    below = textwrap.wrap(f"efficiency: {', '.join(shares)}", 80) if shares else []
    below = [line.replace("\0", " ") for line in below]
    return "\n".join(["\n\n".join(blocks), *below, *map(printable, notes)])


def estimates_html(
    estimates: Estimates, notes: Sequence[str], by: str = "tier", ratios: Ratios | None = None
) -> str:
    names = _names(estimates)
    lines = []
    for label, (count, found) in estimates.items():
        lines.append([f"{label} n={count}", *(" ".join(formatted(found, x)) for x in names)])
        if ratios and ratios[label]:
            cells = (formatted(ratios[label], name, _RATIO_STYLE) for name in names)
            lines.append(["B ÷ A", *map(" ".join, cells)])
    table = tabulate(lines, [by, *names], "html", disable_numparse=True)
    return f"{table}<p>{html.escape(' '.join(notes))}</p>"


def text_table(lines: Sequence[Sequence[str]]) -> str:
    """Align the first column left and the others right. Control characters show as `?`."""
    cells = [list(map(printable, line)) for line in lines]
    alignment = ["left", *["right"] * (len(lines[0]) - 1)]
    return tabulate(cells, (), "plain", colalign=alignment, disable_numparse=True)


def formatted(found: Mapping[str, Estimate], name: str, style: str = "") -> tuple[str, str]:
    """A measure's mean and its interval. Each is blank if there is none."""
    if name not in found:
        return "", ""
    mean, low, high = (format(value, f"z{style or measure(name).style}") for value in found[name])
    return mean, "" if math.isnan(found[name].low) else f"[{low},{high}]".replace("%", "")


def _names(estimates: Estimates) -> list[str]:
    return list(dict.fromkeys(name for _, found in estimates.values() for name in found))
