"""A table for a paper: several agents side by side, on each map or on each tier."""

import dataclasses
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tabulate import tabulate

from mars_jax.evaluation import grouping, tables
from mars_jax.evaluation.caveats import caveats
from mars_jax.evaluation.comparison import rows_by_agent
from mars_jax.evaluation.grouping import Group
from mars_jax.evaluation.intervals import Estimate
from mars_jax.evaluation.measures import (
    LENGTHS,
    MILESTONE,
    PATHS,
    RANKING,
    measure,
    milestone_notes,
    milestones_in,
    path_among,
)
from mars_jax.evaluation.results import estimates_of
from mars_jax.host import checks, files

SUFFIXES = (".tex", ".md", ".csv")

_FOOTNOTE_WIDTH = 80
_LATEX = {symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a line, these would be read as options of the line break before them.
    "[": "{[}",
    "*": "{*}",
}


class Line(NamedTuple):
    """A line of a table has one measure on one map or tier.

    Attributes:
        estimates: for each column that has episodes here.
        best: the columns that did best.
        episodes: for each of those columns, how many its estimate rests on.
        left_out: the tasks that only some of them played.
    """

    label: str
    measure: str
    estimates: dict[str, Estimate]
    best: list[str]
    episodes: Mapping[str, int] = {}
    left_out: int = 0


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """What `table` returns. It prints as text, and `save` writes it for a paper.

    Attributes:
        agents: the columns. An agent with rows under several rules has one for each.
        notes: how to read it, and then its caveats.
        caveats: what is missing or unequal. Every format shows these.
    """

    by: str
    agents: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str]
    caveats: Sequence[str] = ()

    def save(self, path: files.StrPath) -> None:
        """Write a `.tex` (for the booktabs package), `.md` or `.csv` file, atomically."""
        path = files.check_output(path, SUFFIXES)
        if path.suffix.lower() == ".csv":
            notes = {"notes": " ".join(self.caveats)} if self.caveats else {}
            return files.write_rows(path, [row | notes for row in self.rows()])
        with files.replacing(path) as scratch:
            text = self.latex() if path.suffix.lower() == ".tex" else self.markdown()
            scratch.write_text(f"{text}\n", encoding="utf-8")

    def rows(self) -> list[dict[str, Any]]:
        """A dict for each estimate. A single value has no interval, so its ends are None."""
        rows = []
        for line in self.lines:
            for agent, estimate in line.estimates.items():
                row: dict[str, Any] = {self.by: line.label, "measure": line.measure, "agent": agent}
                for name, value in estimate._asdict().items():
                    row[name] = None if math.isnan(value) else value
                row["best"] = agent in line.best
                row["episodes"] = line.episodes.get(agent)
                row["left_out"] = line.left_out
                rows.append(row)
        return rows

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(_LATEX.get(symbol, symbol) for symbol in text)

        header, *body = self._cells(escaped, r"\textbf{%s}", r"%s {\scriptsize %s}")
        footnotes = textwrap.wrap(checks.printable(" ".join(self.caveats)), _FOOTNOTE_WIDTH)
        footnote = rf"\multicolumn{{{len(header)}}}{{l}}{{\scriptsize %s}} \\"
        return "\n".join(
            [
                *(f"% {checks.printable(note)}" for note in self.notes),
                rf"\begin{{tabular}}{{ll{'r' * len(self.agents)}}}",
                r"\toprule",
                " & ".join(header) + r" \\ \midrule",
                *(" & ".join(cells) + r" \\" for cells in body),
                r"\bottomrule",
                *(footnote % escaped(text) for text in footnotes),
                r"\end{tabular}",
            ]
        )

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

        grid = self._tabulated(self._cells(escaped, "**%s**", "%s %s"), "pipe")
        return "\n\n".join([grid, escaped(checks.printable(" ".join(self.notes)))])

    def __repr__(self) -> str:
        grid = self._tabulated(self._cells(str, "*%s", "%s %s"), "plain")
        return "\n".join([grid, *map(checks.printable, self.notes)])

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _cells(self, escape: Any, best: str, with_interval: str) -> list[list[str]]:
        def text(name: str) -> str:
            return escape(checks.printable(name))

        cells = [list(map(text, [self.by, "measure", *self.agents]))]
        last_label = None
        for line in self.lines:
            cells.append([text(line.label) if line.label != last_label else "", text(line.measure)])
            for agent in self.agents:
                if agent not in line.estimates:
                    cells[-1].append("-")
                    continue
                found = {line.measure: line.estimates[agent]}
                mean, interval = map(escape, tables.formatted(found, line.measure))
                mean = best % mean if agent in line.best else mean
                cells[-1].append(with_interval % (mean, interval) if interval else mean)
            last_label = line.label
        return cells

    def _tabulated(self, cells: list[list[str]], style: str) -> str:
        alignment = ["left", "left", *["right"] * len(self.agents)]
        return tabulate(cells[1:], cells[0], style, colalign=alignment, disable_numparse=True)


def table(results: Any, by: str = "tier", measures: str | Iterable[str] | None = None) -> Table:
    """Several agents side by side, with 95% intervals and the best of each line marked.

    Args:
        results: for each agent's name, its results, its file, or a list of those with one for
            each seed. Results or a file whose rows have an `agent` column will also do.
        by: "tier", or "level" for each map.
        measures: such as "success", "moves", "coverage" or "path_m". By default, success and the
            length of the path, in metres if all the maps have them. To those come the length to any
            milestones, any fallback's moves, and the coverage if some episode was not won.
    """
    checks.choice("value of by", by, ("tier", "level"))
    groups = grouping.group(rows_by_agent(results), by)
    if not groups:
        raise ValueError("the results have no episode that could start")
    scores = [{series.name: estimates_of(series) for series in group.series} for group in groups]
    offered = [found for of_group in scores for found in of_group.values()]
    names = _choose_measures(measures, offered)
    lines = [
        _line(group, name, of_group)
        for group, of_group in zip(groups, scores, strict=True)
        for name in names
    ]
    columns = dict.fromkeys(name for of_group in scores for name in of_group)

    notes = ["Means, with 95% intervals in brackets. The best of each line is marked."]
    if "success" in offered[0] and any(measure(name).less_is_better for name in names):
        notes.append("Where less is better, only the most successful agents can be the best.")
    notes += milestone_notes(names)
    if any(_counts_unequal_moves(name, offered[0]) for name in names):
        notes.append("Moves differ in length, so their number ranks nobody.")
    found = caveats(groups)
    return Table(by, list(columns), [x for x in lines if x.estimates], notes + found, found)


def _choose_measures(given: Any, offered: list[dict[str, Estimate]]) -> list[str]:
    known = dict.fromkeys(name for found in offered for name in found)
    if given:
        names = [given] if isinstance(given, str) else given
        return [checks.choice("measure", name, known) for name in names]
    lengths = [name for name in LENGTHS if all(name in x for x in offered)]
    length = lengths[0] if lengths else "moves"
    some_lost = any(found["success"].mean < 1 for found in offered if "success" in found)
    usual = ["success", "coverage", length] if some_lost else ["success", length]
    for percent in milestones_in(known):
        usual += [f"{length}_to_{percent}", f"reached_{percent}"]
    usual += [name for name in RANKING if name not in PATHS]
    usual.append("fallback_moves")
    return [name for name in usual if name in known] or list(known)


def _line(group: Group, name: str, scores: Mapping[str, Mapping[str, Estimate]]) -> Line:
    rivals = {agent: found for agent, found in scores.items() if name in found}
    estimates = {agent: found[name] for agent, found in rivals.items()}
    best = _best(name, rivals) if group.is_paired else []
    episodes = {series.name: len(series.rows) for series in group.series}
    return Line(group.label, name, estimates, best, episodes, group.left_out)


def _best(name: str, scores: Mapping[str, Mapping[str, Estimate]]) -> list[str]:
    """The agents to mark on a line. If all are equal, there are none."""
    if any(_counts_unequal_moves(name, found) for found in scores.values()):
        return []
    rivals = list(scores)
    less_is_better = measure(name).less_is_better
    milestone = MILESTONE.fullmatch(name)
    rate = f"reached_{milestone['percent']}" if milestone else "success"
    if less_is_better and name != "crash" and all(rate in found for found in scores.values()):
        # Failing early makes for a short path.
        rates = {agent: found[rate].mean for agent, found in scores.items()}
        rivals = [agent for agent in _highest(rates) if rates[agent] > 0]
    sign = -1 if less_is_better else 1
    best = _highest({agent: sign * scores[agent][name].mean for agent in rivals})
    return best if len(best) < len(scores) else []


def _counts_unequal_moves(name: str, found: Mapping[str, Estimate]) -> bool:
    """Whether a measure counts moves of unequal length, of which fewer may make a longer path."""
    return name.partition("_to_")[0] == "moves" and path_among(found) is not None


def _highest(values: Mapping[str, float]) -> list[str]:
    top = max(values.values(), default=0)
    return [agent for agent, value in values.items() if math.isclose(value, top)]
