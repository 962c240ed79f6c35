"""Telling lines and columns apart by what differs between them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from mars_jax.tasks.setups import MapId, Setup, shortened

Facts = Mapping[str, Any]

_OF_A_MAP = ("map", "cell_metres", "terrain_seed")
_LONGEST_VALUE = 60


def qualified(name: Any, qualifier: str) -> Any:
    return f"{name} ({qualifier})" if qualifier else name


def facts_of(map_id: MapId) -> dict[str, Any]:
    values = map_id.fingerprint, map_id.cell_metres, map_id.terrain_seed
    return dict(zip(_OF_A_MAP, values, strict=True))


def labels(lines: Sequence[tuple[Any, Facts]]) -> list[Any]:
    """Name each line, and add its facts that differ from those of its namesakes."""
    namesakes: dict[Any, list[Facts]] = {}
    for name, facts in lines:
        namesakes.setdefault(name, []).append(facts)
    return [qualified(name, _differences(facts, namesakes[name], "off")) for name, facts in lines]


def variants(setups: Sequence[Setup]) -> list[str]:
    """Say what sets each of an agent's distinct conditions apart."""
    complete = [setup.conditions for setup in setups if setup.is_complete]
    older = [setup.conditions for setup in setups if not setup.is_complete]
    names = []
    for setup in setups:
        if setup.is_complete:
            parts = [_differences(setup.conditions, complete, "off")]
        else:
            parts = [_differences(setup.conditions, older, "default")]
            parts += ["older rows"] if complete else []
        names.append(", ".join(filter(None, parts)))
    return names


def differing(each: Sequence[Facts]) -> list[str]:
    """The names whose values are not the same in all."""
    names = dict.fromkeys(name for facts in each for name in facts)
    return [name for name in names if any(x.get(name) != each[0].get(name) for x in each)]


def compact(value: Any) -> str:
    """A rule's value in few characters, which still tell it from any other."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return shortened(text, _LONGEST_VALUE)


def _differences(facts: Facts, among: Sequence[Facts], absent: str) -> str:
    parts = []
    for name in sorted(differing(among)):
        value = facts.get(name)
        parts.append(f"{name}={absent if value is None else compact(value)}")
    return ", ".join(parts)
