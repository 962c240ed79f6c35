"""What a reader must know about grouped rows, in sentences. Every report shows them."""

import collections
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mars_jax.core.state import Outcome
from mars_jax.evaluation import naming
from mars_jax.evaluation.entries import Entry
from mars_jax.evaluation.grouping import Group, Series
from mars_jax.evaluation.measures import Row, indexed
from mars_jax.host import checks
from mars_jax.tasks.setups import MapId, Setup

_MOST_LISTED = 4
# A scanned map has a few pockets out of reach, which are not worth a note.
_MOST_OF_THE_FLOOR = 0.9


def caveats(groups: Sequence[Group]) -> list[str]:
    notes = [*_missing(groups), *_older_rows(groups), *_training(groups), *_endings(groups)]
    notes += [*_fallbacks(groups), *_uncounted_floor(groups)]
    for group in groups:
        told = [series for series in group.series if series.setup.protocol]
        notes += _differences("rules differ", _rules_of, group.series)
        notes += _differences("protocol differs", lambda setup: dict(setup.protocol), told)
    return list(dict.fromkeys(notes))


def other_starts(groups: Sequence[Group]) -> str | None:
    """The first map that several series played from different starts, and those starts."""
    for group in groups:
        by_map: dict[MapId, dict[str, Entry]] = {}
        for name, entries in group.unshared.items():
            for entry in entries:
                by_map.setdefault(entry.setup.map, {}).setdefault(name, entry)
        for firsts in by_map.values():
            if len({entry.setup.start for entry in firsts.values()}) > 1:
                level = min(entry.level for entry in firsts.values())
                starts = [f"{entry.setup.start} in {name}" for name, entry in firsts.items()]
                return f"{checks.brief(level)} was played from {', '.join(starts)}"
    return None


def _missing(groups: Sequence[Group]) -> list[str]:
    notes = []
    if left_out := sum(group.left_out for group in groups):
        notes.append(f"{left_out} task(s) are not in all the results, and are left out.")
    if unpaired := [group.label for group in groups if not group.is_paired]:
        notes.append(
            f"On {_listing(unpaired)}, no map and start were played by all, so nothing is paired."
        )
    if starts := other_starts(groups):
        notes.append(f"The starts differ: {starts}.")
    for agent in dict.fromkeys(series.agent for series in _all_series(groups)):
        absent = [x.label for x in groups if all(series.agent != agent for series in x.series)]
        if absent:
            notes.append(f"{agent} has no episode on {_listing(absent)}.")
    for group in groups:
        counts = {series.name: len(series.runs[0]) for series in group.series}
        if group.is_paired and len(set(counts.values())) > 1:
            listing = ", ".join(f"{count} for {name}" for name, count in counts.items())
            notes.append(f"The number of episodes differs: {listing}.")
    return notes


def _older_rows(groups: Sequence[Group]) -> list[str]:
    is_compared = any(len(x.series) > 1 or len(x.series[0].runs) > 1 for x in groups)
    if not is_compared or all(series.setup.is_complete for series in _all_series(groups)):
        return []
    return [
        "Some rows are of an older format, without their seed, their scale and all their rules, "
        "so those cannot be checked."
    ]


def _training(groups: Sequence[Group]) -> list[str]:
    seen: dict[str, set] = {}
    for series in _all_series(groups):
        for entry in series.runs[0]:
            if entry.row.get("trained_on"):
                seen.setdefault(series.agent, set()).add(entry.setup.map)
    return [
        f"{agent or 'The agent'} trained on {len(maps)} of the maps that it is scored on."
        for agent, maps in seen.items()
    ]


def fallback_counts(rows: Sequence[Row]) -> tuple[int, int]:
    """The moves that a fallback made in these episodes, and those of all their rovers."""
    made = sum(row["fallback_moves"] for row in rows)
    return made, sum(row["steps"] * row.get("rules", {}).get("num_rovers", 1) for row in rows)


def _fallbacks(groups: Sequence[Group]) -> list[str]:
    notes = []
    for name, each in indexed(_all_series(groups), lambda series: series.name).items():
        rows = [row for series in each for row in series.rows if "fallback_moves" in row]
        if rows:
            made, moves = fallback_counts(rows)
            notes.append(
                f"A fallback made {made:,} of the {moves:,} moves{_of(name)} "
                f"({made / max(1, moves):.1%})."
            )
    return notes


def _uncounted_floor(groups: Sequence[Group]) -> list[str]:
    least: dict[str, float] = {}
    for series in _all_series(groups):
        for entry in itertools.chain(*series.runs):
            share = entry.row.get("counted_share", 1)
            if share < least.get(entry.level, _MOST_OF_THE_FLOOR):
                least[entry.level] = share
    if not least:
        return []
    shares = [f"{least[name]:.1%} of {name}" for name in sorted(least, key=lambda x: (least[x], x))]
    return [f"Part of the floor cannot be reached from the start: only {_listing(shares)} counted."]


def _endings(groups: Sequence[Group]) -> list[str]:
    others: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
    for series in _all_series(groups):
        for row in series.rows:
            if row["termination"].upper() not in Outcome.__members__:
                others[series.name][row["termination"]] += 1
    notes = []
    for name, endings in others.items():
        listing = ", ".join(f"{count} in {checks.brief(x)}" for x, count in endings.items())
        notes.append(f"Other endings{_of(name)}, counted as failures: {listing}.")
    return notes


def _rules_of(setup: Setup) -> dict[str, Any]:
    conditions = setup.conditions
    return {name: value for name, value in conditions.items() if name in setup.rules}


def _differences(
    what: str, read: Callable[[Setup], dict[str, Any]], each: Sequence[Series]
) -> list[str]:
    """Note the rules that differ between agents. Within one, the names of its series say it."""
    all_older = not any(series.setup.is_complete for series in each)
    notes = []
    for name in naming.differing([read(series.setup) for series in each]):
        values: dict[str, set[str]] = {}
        for series in each:
            settings = read(series.setup)
            if name in settings:
                value = naming.compact(settings[name])
            elif series.setup.is_complete:
                value = "off"
            elif all_older:
                value = "the default"
            else:
                continue
            values.setdefault(series.agent, set()).add(value)
        if len(set(map(frozenset, values.values()))) > 1:
            listing = ", ".join(f"{' or '.join(sorted(x))} in {who}" for who, x in values.items())
            notes.append(f"The {what}: {name} is {listing}.")
    return notes


def _of(name: str) -> str:
    return f" of {name.strip()}" if name else ""


def _all_series(groups: Sequence[Group]) -> Iterable[Series]:
    return (series for group in groups for series in group.series)


def _listing(labels: Sequence[Any]) -> str:
    shown = ", ".join(map(str, labels[:_MOST_LISTED]))
    more = len(labels) - _MOST_LISTED
    return f"{shown} and {more} more" if more > 0 else shown
