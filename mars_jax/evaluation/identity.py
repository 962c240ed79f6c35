"""Whether rows were played on the same maps, and by the same rules."""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mars_jax import tasks
from mars_jax.evaluation.measures import Row, task_of
from mars_jax.host import checks

_OF_THE_MAP = re.compile(r"(?:grid_size|num_obstacles|obstacle_size|obstacle_share)=\S+")
_SPEC_MAP = ("seed", "grid_size", "num_obstacles", "obstacle_size")


def check_same_maps(rows: Iterable[Row]) -> None:
    """Rows that will be paired must be of one map, as far as they tell."""
    maps: dict[tuple[str, str], str] = {}
    for row in rows:
        found = _map_of(row)
        if found and maps.setdefault((row["tier"], task_of(row)), found) != found:
            raise ValueError(
                f"{checks.brief(task_of(row))} is not the same map in all the results "
                f"({maps[row['tier'], task_of(row)]}, and {found}), so they cannot be paired"
            )


def _map_of(row: Row) -> str | None:
    changed = _OF_THE_MAP.findall(str(row.get("changed", "")))
    if "spec" in row:
        return " ".join([*(f"{key}={row['spec'].get(key)}" for key in _SPEC_MAP), *changed])
    if row["task"] in tasks.by_id():
        return " ".join(changed) or "the task's own"
    return row.get("map")


def differences(sides: dict[str, Sequence[Row]]) -> list[str]:
    """In words: how the rules, protocols and starts differ between the sides, or within one."""
    tiers = set.intersection(*({row["tier"] for row in rows} for rows in sides.values()))
    shared = {side: [row for row in rows if row["tier"] in tiers] for side, rows in sides.items()}
    notes = []
    for tier in sorted(tiers):  # Each tier may have rules of its own.
        each = {side: [row for row in rows if row["tier"] == tier] for side, rows in shared.items()}
        told = {side: [row for row in rows if "protocol" in row] for side, rows in each.items()}
        notes += _differing("rules differ", _rules_of, each)
        notes += _differing("protocol differs", _protocol_of, {k: v for k, v in told.items() if v})
    starts: dict[tuple[str, str], set[str]] = {}
    for row in (row for rows in shared.values() for row in rows if "start" in row):
        starts.setdefault((row["tier"], row["task"]), set()).add(row["start"])
    moved = sum(len(each) > 1 for each in starts.values())
    return list(dict.fromkeys(notes)) + [f"The start differs in {moved} episode(s)."] * bool(moved)


def _differing(
    what: str, read: Callable[[Row], dict[str, str]], sides: dict[str, list[Row]]
) -> list[str]:
    settings, notes = {side: list(map(read, rows)) for side, rows in sides.items()}, []
    for name in sorted({name for each in settings.values() for found in each for name in found}):
        values = {
            side: sorted({found.get(name, "the default") for found in each})
            for side, each in settings.items()
        }
        if len({value for each in values.values() for value in each}) > 1:
            listing = ", ".join(f"{' or '.join(x[:4])} in {side}" for side, x in values.items())
            notes.append(f"The {what}: {name} is {listing}.")
    return notes


def _protocol_of(row: Row) -> dict[str, str]:
    return {name: _compact(value) for name, value in row["protocol"].items()}


def _rules_of(row: Row) -> dict[str, str]:
    changed = dict(re.findall(r"(\w+)=(\S+)", str(row.get("changed", ""))))
    rules = {name: _compact(value) for name, value in row.get("rules", {}).items()}
    return rules | changed


def _compact(value: Any) -> str:
    text = str(tuple(value) if isinstance(value, list) else value).replace(" ", "")
    return text if len(text) <= 60 else f"{text[:48]}...{zlib.crc32(text.encode()):08x}"
