"""The rows of an evaluation, and their summary per tier."""

import dataclasses
import html
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mars_jax._host import files

Row = dict[str, Any]

CRASHES = ("collision", "out_of_bounds")
_Z95 = statistics.NormalDist().inv_cdf(0.975)
_FORMATS = {
    "success": ".1%",
    "moves": ".1f",
    "coverage": ".1%",
    "return": ".1f",
    "crash": ".1%",
    "reward_per_step": ".3f",
}


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


Estimates = dict[str, tuple[int, dict[str, Estimate]]]
"""Per tier: the number of episodes, and an estimate of each measure."""


def mean_of(values: Sequence[float]) -> Estimate:
    """Student's t interval. With one value there is none, and its ends are NaN."""
    from scipy.special import stdtrit

    mean, n = statistics.fmean(values), len(values)
    if n == 1:
        return Estimate(mean, math.nan, math.nan)
    margin = float(stdtrit(n - 1, 0.975)) * statistics.stdev(values) / math.sqrt(n)
    return Estimate(mean, mean - margin, mean + margin)


def rate_of(events: Sequence[bool]) -> Estimate:
    """Wilson's interval, which keeps its width at 0% and at 100%."""
    n = len(events)
    rate, weight = sum(events) / n, _Z95**2 / n
    centre = (rate + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return Estimate(
        rate, min(rate, max(0.0, centre - margin)), max(rate, min(1.0, centre + margin))
    )


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What `evaluate` returns. It prints as a table, in a terminal or a notebook."""

    episodes: Sequence[Row]
    curves: Mapping[str, Any] | None = dataclasses.field(default=None, compare=False)

    def rows(self) -> list[Row]:
        """One dict per task: `task`, `tier`, `return`, `steps`, `coverage`, `termination`."""
        return [dict(row) for row in self.episodes]

    def save(self, path: files.StrPath) -> None:
        """Write the rows to a `.jsonl` or `.csv` file, atomically."""
        files.write_rows(path, self.episodes)

    def summary(self) -> dict[str, dict[str, Estimate]]:
        """Per tier: `success`, `moves`, `coverage`, `return` and `crash`, over all its tasks."""
        return {tier: found for tier, (_, found) in self._estimates().items()}

    def __repr__(self) -> str:
        return f"{estimates_text(self._estimates())}\nMeans, with 95% intervals in brackets."

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[tuple[str, str]]) -> str:
            texts = (f"{html.escape(mean)} <small>{interval}</small>" for mean, interval in cells)
            return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

        header, *body = _cells(self._estimates())
        lines = line("th", header) + "".join(line("td", cells) for cells in body)
        return f"<table><caption>Means, with 95% intervals in brackets</caption>{lines}</table>"

    def _estimates(self) -> Estimates:
        tiers: dict[str, list[Row]] = {}
        for row in self.episodes:
            tiers.setdefault(row["tier"], []).append(row)
        return {tier: (len(rows), _summarise(rows)) for tier, rows in tiers.items()}


def estimates_text(estimates: Estimates) -> str:
    """Each interval goes under its mean, so that the table fits 80 columns."""
    header, *body = _cells(estimates)
    lines: list[Sequence[str]] = [[name for name, _ in header]]
    for cells in body:
        lines += zip(*cells, strict=True)
    return text_table(lines)


def _cells(estimates: Estimates) -> list[list[tuple[str, str]]]:
    """A header and a line per tier. Each cell is a value and its interval, if any."""
    names = list(dict.fromkeys(name for _, found in estimates.values() for name in found))
    table = [[(name, "") for name in ("tier", *names)]]
    for tier, (count, found) in estimates.items():
        cells = [
            _format(found[name], _FORMATS[name]) if name in found else ("", "") for name in names
        ]
        table.append([(tier, f"n={count}"), *cells])
    return table


def text_table(lines: Sequence[Sequence[str]]) -> str:
    """Align the first column left and the others right. Control characters show as `?`."""
    lines = [
        ["".join(c if c.isprintable() else "?" for c in cell) for cell in line] for line in lines
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def _summarise(rows: list[Row]) -> dict[str, Estimate]:
    if "reward_per_step" in rows[0]:
        return {
            name: mean_of([row[name] for row in rows]) for name in ("reward_per_step", "return")
        }
    return {
        "success": rate_of([row["termination"] == "exploration_complete" for row in rows]),
        "moves": mean_of([row["steps"] for row in rows]),
        "coverage": mean_of([row["coverage"] for row in rows]),
        "return": mean_of([row["return"] for row in rows]),
        "crash": rate_of([row["termination"] in CRASHES for row in rows]),
    }


def _format(estimate: Estimate, style: str) -> tuple[str, str]:
    mean, low, high = (format(value, style) for value in estimate)
    return mean, "" if math.isnan(estimate.low) else f"[{low},{high}]".replace("%", "")
