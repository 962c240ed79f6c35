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
"""For each line of a table: its number of episodes, and an estimate of each measure."""

_MEASURES_ACROSS = 5


def estimates_text(estimates: Estimates, notes: Sequence[str]) -> str:
    """Each interval goes under its mean, and efficiency below, so that it fits 80 columns."""
    names, blocks = [name for name in _names(estimates) if name != "efficiency"], []
    for first in range(0, max(1, len(names)), _MEASURES_ACROSS):
        shown = names[first : first + _MEASURES_ACROSS]
        lines: list[Sequence[str]] = [["tier", *shown]]
        for label, (count, found) in estimates.items():
            lines += zip((label, f"n={count}"), *(formatted(found, x) for x in shown), strict=True)
        blocks.append(text_table(lines))
    shares = [
        "\0".join(filter(None, [printable(label), *formatted(found, "efficiency")]))
        for label, (_, found) in estimates.items()
        if "efficiency" in found
    ]
    below = textwrap.wrap(f"efficiency: {', '.join(shares)}", 80) if shares else []
    below = [line.replace("\0", " ") for line in below]
    return "\n".join(["\n\n".join(blocks), *below, *map(printable, notes)])


def estimates_html(estimates: Estimates, notes: Sequence[str]) -> str:
    names = _names(estimates)
    lines = [
        [f"{label} n={count}", *(" ".join(formatted(found, name)) for name in names)]
        for label, (count, found) in estimates.items()
    ]
    table = tabulate(lines, ["tier", *names], "html", disable_numparse=True)
    return f"{table}<p>{html.escape(' '.join(notes))}</p>"


def text_table(lines: Sequence[Sequence[str]]) -> str:
    """Align the first column left and the others right. Control characters show as `?`."""
    cells, alignment = [list(map(printable, x)) for x in lines], ["right"] * len(lines[0])
    return tabulate(cells, (), "plain", colalign=["left", *alignment[1:]], disable_numparse=True)


def formatted(found: Mapping[str, Estimate], name: str) -> tuple[str, str]:
    """A measure's mean and its interval. Each is blank if there is none."""
    if name not in found:
        return "", ""
    mean, low, high = (format(value, f"z{measure(name).style}") for value in found[name])
    return mean, "" if math.isnan(found[name].low) else f"[{low},{high}]".replace("%", "")


def _names(estimates: Estimates) -> list[str]:
    return list(dict.fromkeys(name for _, found in estimates.values() for name in found))
