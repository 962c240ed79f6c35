"""A table for a paper: several agents side by side, on each map or on each tier."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tabulate import tabulate

from mars_jax.evaluation import identity, tables
from mars_jax.evaluation.comparison import by_name
from mars_jax.evaluation.intervals import Estimate
from mars_jax.evaluation.measures import grouped, measure, task_of, with_level
from mars_jax.evaluation.results import Results
from mars_jax.host import checks, files

SUFFIXES = (".tex", ".md", ".csv")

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
    """One measure on one map or tier: each agent's estimate, and the agents that did best."""

    label: str
    measure: str
    estimates: dict[str, Estimate]
    best: list[str]


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """What `table` returns. It prints as text, and `save` writes it for a paper."""

    by: str
    agents: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str]

    def save(self, path: files.StrPath) -> None:
        """Write a `.tex` (for the booktabs package), `.md` or `.csv` file, atomically."""
        path = files.check_output(path, SUFFIXES)
        if path.suffix.lower() == ".csv":
            return files.write_rows(path, self.rows())
        with files.replacing(path) as scratch:
            text = self.latex() if path.suffix.lower() == ".tex" else self.markdown()
            scratch.write_text(f"{text}\n", encoding="utf-8")

    def rows(self) -> list[dict[str, Any]]:
        """A dict for each estimate. A single value has no interval, so its ends are None."""
        return [
            {self.by: line.label, "measure": line.measure, "agent": agent}
            | {name: None if math.isnan(x) else x for name, x in estimate._asdict().items()}
            | {"best": agent in line.best}
            for line in self.lines
            for agent, estimate in line.estimates.items()
        ]

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(_LATEX.get(symbol, symbol) for symbol in text)

        header, *body = self._cells(escaped, r"\textbf{%s}", r"%s {\scriptsize %s}")
        return "\n".join(
            [
                *(f"% {checks.printable(note)}" for note in self.notes),
                rf"\begin{{tabular}}{{ll{'r' * len(self.agents)}}}",
                r"\toprule",
                " & ".join(header) + r" \\ \midrule",
                *(" & ".join(cells) + r" \\" for cells in body),
                r"\bottomrule",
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

        cells, last = [list(map(text, [self.by, "measure", *self.agents]))], None
        for line in self.lines:
            cells.append([text(line.label) if line.label != last else "", text(line.measure)])
            for agent in self.agents:
                found = {line.measure: line.estimates[agent]} if agent in line.estimates else {}
                mean, interval = map(escape, tables.formatted(found, line.measure))
                mean = best % mean if agent in line.best else mean
                cells[-1].append(with_interval % (mean, interval) if interval else mean)
            last = line.label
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
            length of the path, in metres if all the maps have them.
    """
    checks.choice("value of by", by, ("tier", "level"))
    agents, left_out = _on_shared_tasks(by_name(results), by)
    estimates = {name: found.estimates(by) for name, found in agents.items()}
    scores: dict[str, dict[str, dict[str, Estimate]]] = {}
    for agent, groups in estimates.items():
        for label, (_, found) in groups.items():
            scores.setdefault(label, {})[agent] = found
    offered = [found for each in scores.values() for found in each.values()]
    names = _choose_measures(measures, offered)
    lines = [_line(label, name, found) for label, found in scores.items() for name in names]
    notes = ["Means, with 95% intervals in brackets. The best of each line is marked."]
    if "success" in offered[0] and any(measure(name).less_is_better for name in names):
        notes.append("Where less is better, only the most successful agents can be the best.")
    notes += identity.differences({name: found.episodes for name, found in agents.items()})
    notes += [f"{left_out} task(s) were not played by all, and are left out."] * bool(left_out)
    return Table(by, list(agents), [line for line in lines if line.estimates], notes)


def _on_shared_tasks(agents: dict[str, Results], by: str) -> tuple[dict[str, Results], int]:
    """Within a line, the agents must be scored on the same tasks. -> also how many were not."""
    identity.check_same_maps(row for found in agents.values() for row in found.episodes)
    played: dict[Any, list[set[str]]] = {}
    for run in (run for found in agents.values() for run in found.runs()):
        for label, rows in grouped(map(with_level, run), by).items():
            played.setdefault(label, []).append(set(map(task_of, rows)))
    partial = {
        (label, task)
        for label, each in played.items()
        for task in set.union(*each) - set.intersection(*each)
    }
    kept = {
        name: Results([x for x in found.episodes if (with_level(x)[by], task_of(x)) not in partial])
        for name, found in agents.items()
    }
    if not any(found.episodes for found in kept.values()):
        raise ValueError("the results have no task in common; are they of the same split?")
    return kept, len(partial)


def _choose_measures(given: Any, offered: list[dict[str, Estimate]]) -> list[str]:
    known = dict.fromkeys(name for found in offered for name in found)
    if given:
        names = [given] if isinstance(given, str) else given
        return [checks.choice("measure", name, known) for name in names]
    length = "path_m" if all("path_m" in found for found in offered) else "moves"
    return [name for name in ("success", length, "reward_per_step") if name in known] or list(known)


def _line(label: str, name: str, scores: Mapping[str, Mapping[str, Estimate]]) -> Line:
    estimates = {agent: found[name] for agent, found in scores.items() if name in found}
    rivals, sign = list(estimates), -1 if measure(name).less_is_better else 1
    if sign < 0 and name != "crash" and all("success" in scores[agent] for agent in rivals):
        # A crash makes for a short path.
        most = max((scores[agent]["success"].mean for agent in rivals), default=0)
        rivals = [agent for agent in rivals if 0 < scores[agent]["success"].mean == most]
    top = max((sign * estimates[agent].mean for agent in rivals), default=0)
    best = [agent for agent in rivals if sign * estimates[agent].mean == top]
    return Line(label, name, estimates, best if len(estimates) > 1 else [])
