"""The columns that say which map a row was played on and by which rules, and checks on them."""

import re
import zlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax import tasks
from mars_jax._host import checks
from mars_jax.core import bitmap
from mars_jax.core.state import EnvState
from mars_jax.evaluation._measures import Row, task_of

_OF_THE_MAP = re.compile(r"(?:grid_size|num_obstacles|obstacle_size|obstacle_share)=\S+")
_SPEC_MAP = ("seed", "grid_size", "num_obstacles", "obstacle_size")


def fingerprint(state: Any) -> jax.Array | None:
    """A first state -> uint32[5]: height, width, a hash of the obstacles, and the start's x and y.

    Padding does not enter it.
    """
    if not isinstance(state, EnvState):
        return None
    words = state.obstacle_bits & ~bitmap.padding(state.size, state.shape)
    y, x = np.indices(words.shape, np.uint32)
    hashed = jnp.where(words == 0, 0, _mixed(_mixed(words) + y * 64 + x)).sum(dtype=jnp.uint32)
    numbers = [*state.size, hashed, *state.position.reshape(-1, 2)[0]]
    return jnp.stack([jnp.asarray(number).astype(jnp.uint32) for number in numbers])


def _mixed(words: jax.Array) -> jax.Array:
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B):
        words = (words ^ words >> shift) * np.uint32(factor)
    return words ^ words >> 16


def map_columns(found: np.ndarray | None) -> Row:
    if found is None:
        return {}
    height, width, hashed, x, y = found.tolist()
    return {"map": f"{height}x{width}:{hashed:08x}", "start": f"x{x} y{y}"}


def check_same_maps(runs: Sequence[Sequence[Row]]) -> None:
    """Rows that will be paired must be of one map, as far as they tell."""
    maps: dict[tuple[str, str], str] = {}
    for row in (row for run in runs for row in run):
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
    """In words: how the rules and the starts differ between the sides, or within one."""
    tiers = set.intersection(*({row["tier"] for row in rows} for rows in sides.values()))
    shared = {side: [row for row in rows if row["tier"] in tiers] for side, rows in sides.items()}
    rules = {side: [_rules_of(row) for row in rows] for side, rows in shared.items()}
    notes = []
    for name in sorted({name for each in rules.values() for found in each for name in found}):
        values = {
            side: sorted({found.get(name, "the default") for found in each})
            for side, each in rules.items()
        }
        if len({value for each in values.values() for value in each}) > 1:
            listing = ", ".join(
                f"{' or '.join(each[:4])} in {side}" for side, each in values.items()
            )
            notes.append(f"The rules differ: {name} is {listing}.")
    starts: dict[tuple[str, str], set[str]] = {}
    for row in (row for rows in shared.values() for row in rows if "start" in row):
        starts.setdefault((row["tier"], row["task"]), set()).add(row["start"])
    moved = sum(len(each) > 1 for each in starts.values())
    return notes + [f"The start differs in {moved} episode(s)."] * bool(moved)


def _rules_of(row: Row) -> dict[str, str]:
    """Earlier releases wrote only `changed`."""
    changed = dict(re.findall(r"(\w+)=(\S+)", str(row.get("changed", ""))))
    return changed | {
        name: _compact(value) for name, value in row.get("rules", {}).items() if name not in changed
    }


def _compact(value: Any) -> str:
    text = str(tuple(value) if isinstance(value, list) else value).replace(" ", "")
    return text if len(text) <= 60 else f"{text[:48]}...{zlib.crc32(text.encode()):08x}"
