"""A row with the setup that it was played under, as far as its format tells that."""

import ast
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from mars_jax import tasks
from mars_jax.core.terrain import FIRST_SEEDS
from mars_jax.evaluation.measures import Row, task_of
from mars_jax.tasks import setups, sources
from mars_jax.tasks.setups import MapId, Rules, Setup, Source
from mars_jax.variants.config import MAP_KEYWORDS
from mars_jax.variants.ids import BUILT_IN

_NOT_A_SPECS_RULES = ("id", "seed", "difficulty", *MAP_KEYWORDS)


class Entry(NamedTuple):
    row: Row
    setup: Setup
    split: str | None

    @property
    def place(self) -> tuple[MapId, str | None]:
        """Rows pair when this is equal."""
        return self.setup.map, self.setup.start

    @property
    def draw(self) -> tuple:
        """Which repeat it is. Where the seed chose the start, another seed is another repeat."""
        setup = self.setup
        seed_chose = setup.map.source == Source.OWN and setup.rules.get("start") == "random"
        return setup.seed if seed_chose else None, self.row.get("repeat", 0), self.row.get("epoch")

    @property
    def level(self) -> str:
        """The name of the entry's map.

        A task, or an episode on fresh terrain, is a level of its own.
        """
        return self.row.get("level") or task_of(self.row)


def entry_of(row: Row) -> Entry:
    if "format" not in row:
        return _of_first_format(row)
    setup = Setup.from_columns(row)
    if "fallback_moves" in row:  # Its rows are no seeds of those that it played alone.
        setup = setup.replace(protocol={**setup.protocol, "fallback": "on"})
    return Entry(row, setup, row.get("split"))


def known_scales(entries: Iterable[Entry]) -> dict[str | None, Any]:
    """Find each fingerprint's `cell_metres`, where all the rows that state them agree."""
    scales: dict[str | None, set] = {}
    for entry in entries:
        if entry.setup.map.cell_metres:
            scales.setdefault(entry.setup.map.fingerprint, set()).add(entry.setup.map.cell_metres)
    return {fingerprint: found.pop() for fingerprint, found in scales.items() if len(found) == 1}


def with_scale(entry: Entry, scales: dict[str | None, Any]) -> Entry:
    """A row of the first format has metres but no scale, so it pairs on its fingerprint alone."""
    setup = entry.setup
    if setup.is_complete or "path_m" not in entry.row:
        return entry
    map_id = setup.map._replace(cell_metres=scales.get(setup.map.fingerprint))
    return entry._replace(setup=setup.replace(map=map_id))


def stated_rules(row: Row) -> Rules:
    """The keywords that a row of the first format states, which differed from some default."""
    changed = re.findall(r"(\w+)=(\S+)", str(row.get("changed", "")))
    stated = {name: _literal(text) for name, text in changed} | row.get("rules", {})
    return setups.without_noise(stated)


def _of_first_format(row: Row) -> Entry:
    """Make the setup of a row of the first format, which has no seed, no scale and only some rules.

    The map of a task follows from its name.
    """
    rules = stated_rules(row)
    start = row.get("start")
    split = None
    fresh = re.fullmatch(rf"{re.escape(row['tier'])}/(\d+)", row["task"])
    if "spec" in row or row["task"] in tasks.by_id():
        terrain = setups.terrain_of(rules)
        labels, seed, config = sources.identify(row.get("spec") or row["task"], **terrain)
        (map_id,) = MapId.of_tasks(config.task_levels([seed]), [seed])
        own = {k: v for k, v in row.get("spec", {}).items() if k not in _NOT_A_SPECS_RULES}
        rules = own | rules | _terrain_of(config, Source.TASK)
        if (cell := rules.get("start", (0, 0))) != "random":
            start = setups.start_text(cell)
        is_private = row["task"] == f"{row['tier']}_seed_{seed}"
        split = "private" if is_private else labels.get("split")
    elif fresh and "level" not in row:
        seed = int(fresh[1])
        map_id = MapId(Source.FRESH, row.get("map"), seed)
        if row["tier"] in BUILT_IN:
            rules = _terrain_of(BUILT_IN[row["tier"]], Source.FRESH) | rules
        split = "test" if seed >= FIRST_SEEDS["test"] else "train"
    else:
        map_id = MapId(Source.OWN, row.get("map") or f"named {task_of(row)}")
    protocol = setups.without_noise(row.get("protocol", {}))
    setup = Setup(map_id, start, rules, protocol, seed=None, is_complete=False)
    return Entry(row, setup, split)


def _terrain_of(config: Any, source: Source) -> Rules:
    return setups.terrain_of(setups.rules_of(config, source))


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    return list(value) if isinstance(value, tuple) else value
