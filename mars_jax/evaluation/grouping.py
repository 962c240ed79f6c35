"""Which rows belong together. Tables, plots, comparisons and summaries all ask `group`.

Rows pair when their map and start are equal. They are seeds of each other when their agent, rules
and protocol are equal too. Names, and the files that rows came from, decide nothing.
"""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from mars_jax.evaluation import entries, measures, naming
from mars_jax.evaluation.entries import Entry
from mars_jax.evaluation.measures import Row, indexed
from mars_jax.tasks.setups import Setup, Source, without_noise

Item = TypeVar("Item")
Entries = list[Entry]

_TIERS_OF_OWN_MAPS = ("maps", "levels", "custom")
_OUTCOME = ("return", "steps", "coverage", "termination")


@dataclasses.dataclass(frozen=True)
class Series:
    """The rows of one agent under one set of rules and one protocol.

    Attributes:
        variant: what sets it apart from the agent's other series; empty if it has no other.
        runs: one for each seed. All hold the same episodes.
    """

    agent: str
    variant: str
    runs: list[Entries]

    @property
    def name(self) -> str:
        return naming.qualified(self.agent, self.variant)

    @property
    def setup(self) -> Setup:
        """The setup of one episode, which has the rules and the protocol that all share."""
        return self.runs[0][0].setup

    @property
    def rows(self) -> list[Row]:
        return [entry.row for run in self.runs for entry in run]


@dataclasses.dataclass(frozen=True)
class Group:
    """The rows for one line of a table, or for one panel of a plot.

    Attributes:
        is_paired: its series hold the same maps and starts. If they share none, each has its own.
        left_out: how many pairs of a map and a start were dropped, since some run lacks them.
        unshared: for each series by name, its entries on a map and start that another lacks.
    """

    label: str
    series: list[Series]
    is_paired: bool
    left_out: int
    unshared: Mapping[str, Entries]


@dataclasses.dataclass(frozen=True)
class _Member:
    agent: str
    entry: Entry
    variant: str = ""


def group(agents: Mapping[str, Sequence[Row]], by: str = "tier") -> list[Group]:
    """Group each agent's rows by "tier", by "level", or by the values of a column."""
    members = _members(agents)
    heading = _tier_of(members) if by in ("tier", "level") else lambda entry: entry.row.get(by)

    def ground(member: _Member) -> dict[str, Any]:
        entry = member.entry
        return {"tier": heading(entry), "split": entry.split, **entry.setup.terrain}

    lines: list[tuple[Any, dict[str, Any], list[_Member]]] = []
    for family in partition(members, ground):
        facts = ground(family[0])
        family = _with_variants(family)
        if by != "level":
            lines.append((facts["tier"], facts, family))
            continue
        for on_map in indexed(family, lambda member: member.entry.setup.map).values():
            name = min(member.entry.level for member in on_map)
            lines.append((name, facts | naming.facts_of(on_map[0].entry.setup.map), on_map))

    labels = naming.labels([(name, facts) for name, facts, _ in lines])
    return [_paired(label, line) for label, (_, _, line) in zip(labels, lines, strict=True)]


def scores_of(runs: Sequence[Entries]) -> dict[str, np.ndarray]:
    """Score paired runs, as float[runs, units] for each measure.

    A unit is a map: the mean of its rows.

    On a single map, its repeats are all that can vary, so they are the units.
    """
    by_unit = [indexed(run, lambda entry: entry.setup.map) for run in runs]
    if len(by_unit[0]) == 1:
        by_unit = [indexed(run, lambda entry: (entry.place, entry.draw)) for run in runs]
    if any(run.keys() != by_unit[0].keys() for run in by_unit):
        by_unit = [indexed(run, lambda entry: entry.place) for run in runs]
    units = sorted(by_unit[0], key=repr)  # So that the order of the rows changes no digit.

    def means(read: Callable[[Row], float]) -> np.ndarray:
        return np.array([[_mean(read, run[unit]) for unit in units] for run in by_unit])

    names = measures.measures_of([entry.row for run in runs for entry in run])
    return {name: means(measures.reader_of(name)) for name in names}


def partition(items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    """The items with equal keys, which need not be hashable, in order of appearance."""
    keys: list[Any] = []
    parts: list[list[Item]] = []
    for item in items:
        found = key(item)
        if found not in keys:
            keys.append(found)
            parts.append([])
        parts[keys.index(found)].append(item)
    return parts


def _mean(read: Callable[[Row], float], unit: Entries) -> float:
    return statistics.fmean([read(entry.row) for entry in unit])


def _members(agents: Mapping[str, Sequence[Row]]) -> list[_Member]:
    played = [
        (agent, entries.entry_of(row))
        for agent, rows in agents.items()
        for row in rows
        if row["termination"] != "invalid_reset"
    ]
    scales = entries.known_scales(entry for _, entry in played)
    return [_Member(agent, entries.with_scale(entry, scales)) for agent, entry in played]


def _tier_of(members: Sequence[_Member]) -> Callable[[Entry], str]:
    """Name the tiers.

    Each way of playing has its own word for the user's maps, but they are one tier.
    """

    def is_usual(entry: Entry) -> bool:
        is_own = entry.setup.map.source == Source.OWN
        return is_own and entry.row["tier"] in (*_TIERS_OF_OWN_MAPS, entry.level)

    words = {member.entry.row["tier"] for member in members if is_usual(member.entry)}
    if len(words) < 2 or words.isdisjoint(_TIERS_OF_OWN_MAPS):
        return lambda entry: entry.row["tier"]
    return lambda entry: "maps" if is_usual(entry) else entry.row["tier"]


def _with_variants(family: Sequence[_Member]) -> list[_Member]:
    """Where an agent has rows under several rules or protocols, name each by what differs."""

    def conditions(member: _Member) -> tuple:
        return member.entry.setup.is_complete, member.entry.setup.conditions

    named = []
    for of_agent in indexed(family, lambda member: member.agent).values():
        variants = partition(of_agent, conditions)
        names = naming.variants([variant[0].entry.setup for variant in variants])
        for name, variant in zip(names, variants, strict=True):
            named += [_Member(member.agent, member.entry, name) for member in variant]
    return named


def _paired(label: str, members: Sequence[_Member]) -> Group:
    by_series = indexed(members, lambda member: (member.agent, member.variant))
    runs = {}
    dropped = set()
    for name, of_series in by_series.items():
        runs[name], incomplete = _runs([member.entry for member in of_series])
        dropped |= incomplete

    places = [{entry.place for entry in each[0]} for each in runs.values()]
    shared = set.intersection(*places)
    unshared = {
        naming.qualified(*name): [entry for entry in each[0] if entry.place not in shared]
        for name, each in runs.items()
    }
    if shared:
        dropped |= set.union(*places) - shared
        for name, each in runs.items():
            runs[name] = [[entry for entry in run if entry.place in shared] for run in each]
    series = [Series(agent, variant, each) for (agent, variant), each in runs.items()]
    return Group(label, series, bool(shared), len(dropped), unshared)


def _runs(played: Sequence[Entry]) -> tuple[list[Entries], set]:
    """Sort an episode's rows into seeds, and return the runs and the places that some lack."""
    episodes = indexed(_without_copies(played), lambda entry: (entry.place, entry.draw))
    count = max(map(len, episodes.values()))
    complete = [sorted(each, key=_seeds) for each in episodes.values() if len(each) == count]
    incomplete = {each[0].place for each in episodes.values() if len(each) < count}
    return [list(run) for run in zip(*complete, strict=True)], incomplete


def _seeds(entry: Entry) -> tuple[str, int]:
    """The seed of the evaluation, and the number of the training run."""
    return str(entry.setup.seed), entry.row.get("run", 0)


def _without_copies(played: Sequence[Entry]) -> Sequence[Entry]:
    """Drop the rows that are there twice, unless they may be of two policies with one name."""
    alike = indexed(played, lambda entry: (entry.place, entry.draw, _seeds(entry))).values()
    for first, *others in alike:
        if any(_outcome(first) != _outcome(other) for other in others):
            return played
    return [each[0] for each in alike]


def _outcome(entry: Entry) -> list:
    return without_noise([entry.row[name] for name in _OUTCOME])
