"""What an episode is. Every row carries this, and reports go by it and never by a name."""

import dataclasses
import enum
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.level import Level
from mars_jax.core.params import EnvParams
from mars_jax.kernels import fingerprints
from mars_jax.variants.config import MAP_KEYWORDS, BaseConfig

FORMAT = 2
"""The version of the rows' format. Rows of the first have no such column, and record less."""

Rules = dict[str, Any]
Seed = int | str

_NOT_RULES = ("num_tasks", "step_api")
_LONGEST_DESCRIPTION = 100


class Source(enum.StrEnum):
    """A source is where a map comes from."""

    TASK = "task"
    """The hosted rules make it from a seed, as for a task or a spec."""
    FRESH = "fresh"
    """An env draws it from the key of a seed."""
    OWN = "own"
    """The user gives it."""


class MapId(NamedTuple):
    """Which map an episode is on.

    Attributes:
        fingerprint: its size and a hash of its walls; None in a game whose state has no map.
        terrain_seed: what it was made from, unless it is the user's own.
        cell_metres: a cell's height and width on the ground, and any skew, if they are known.
    """

    source: Source
    fingerprint: str | None
    terrain_seed: int | None = None
    cell_metres: tuple[float, ...] | None = None

    @classmethod
    def of_tasks(cls, levels: Level, seeds: Sequence[int]) -> list[Self]:
        """A set of levels on the host, and the seeds that made them."""
        found = map(fingerprints.as_text, fingerprints.of(levels.bits, levels.size, levels.shape))
        return [cls(Source.TASK, *each) for each in zip(found, seeds, strict=True)]

    @classmethod
    def of_level(cls, level: Level) -> Self:
        """Identify one of the user's own levels, on the host."""
        fingerprint = fingerprints.as_text(fingerprints.of(level.bits, level.size, level.shape))
        metres = tuple(map(_plain_float, level.cell_metres))
        if level.cell_skew:
            metres += (_plain_float(level.cell_skew),)
        return cls(Source.OWN, fingerprint, None, metres if any(metres) else None)

    def start_seed(self, seed: Seed, repeat: int) -> int:
        """The seed of what is drawn as an episode begins, such as a random start."""
        if self.terrain_seed is not None:
            return self.terrain_seed
        return digest(f"{seed}/{self.fingerprint}/{repeat}")


@dataclasses.dataclass(frozen=True)
class Setup:
    """A setup is all that decides an episode, but for who plays it.

    Attributes:
        start: the first rover's cell, as `x3 y4`; None in a game whose state has no position.
        rules: as `rules_of` gives them.
        protocol: how a language model was asked, or that an agent had a fallback.
        seed: the user's; None if a row does not say.
        is_complete: false for a row of the first format, which has only some of the rules.
    """

    map: MapId
    start: str | None
    rules: Rules
    protocol: Mapping[str, Any]
    seed: Seed | None
    is_complete: bool = True

    @classmethod
    def of(
        cls,
        map: MapId,
        position: Any,
        rules: Rules,
        seed: Seed | None,
        protocol: Mapping[str, Any] | None = None,
    ) -> Self:
        """Make the setup of an episode that began with its first rover at this int[2] position."""
        start = None if position is None else start_text(position.tolist())
        return cls(map, start, rules, protocol or {}, seed)

    @classmethod
    def from_columns(cls, row: Mapping[str, Any]) -> Self:
        metres = without_noise(row.get("cell_metres"))
        map = MapId(
            Source(row["source"]), row.get("map"), row.get("terrain_seed"), metres and tuple(metres)
        )
        rules = without_noise(row["rules"])
        protocol = without_noise(row.get("protocol", {}))
        return cls(map, row.get("start"), rules, protocol, row.get("seed"))

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def columns(self) -> dict[str, Any]:
        metres = self.map.cell_metres
        columns = {
            "source": self.map.source.value,
            "map": self.map.fingerprint,
            "terrain_seed": self.map.terrain_seed,
            "cell_metres": metres and list(metres),
            "start": self.start,
            "rules": dict(self.rules),
            "protocol": dict(self.protocol) or None,
            "seed": self.seed,
            "format": FORMAT,
        }
        return {name: value for name, value in columns.items() if value is not None}

    @property
    def terrain(self) -> Rules:
        return terrain_of(self.rules)

    @property
    def conditions(self) -> Rules:
        """The other rules and the protocol, in a form that is the same on every map."""
        conditions = {**self.rules, **self.protocol}
        for name in MAP_KEYWORDS:
            conditions.pop(name, None)
        if conditions.pop("steps_by_area", False):
            conditions["max_steps_in_episode"] = "by area"
        return conditions


def start_text(cell: Sequence[int]) -> str:
    return "x{} y{}".format(*cell)


def without_noise(value: Any) -> Any:
    """A JSON value with nine digits to a float, since pandas and spreadsheets alter the rest."""
    if isinstance(value, Mapping):
        return {name: without_noise(part) for name, part in value.items()}
    if isinstance(value, list):
        return [without_noise(part) for part in value]
    return float(f"{value:.9g}") if isinstance(value, float) else value


def terrain_of(rules: Rules) -> Rules:
    """Pick the rules that made the map."""
    return {name: rules[name] for name in MAP_KEYWORDS if name in rules}


def rules_of(config: BaseConfig, source: Source, params: EnvParams | None = None) -> Rules:
    """List every keyword that takes effect, as JSON, with the `game` that they are keywords of.

    Args:
        params: those that are played with, if they may differ from the configuration's.
    """
    keywords = {
        field.name: getattr(config, field.name)
        for field in dataclasses.fields(config)
        if field.init and field.compare
    }
    if params is not None:
        keywords |= _changed_numbers(params, config)

    idle = {*_NOT_RULES, *config.idle_keywords()}
    draws_levels = (config if params is None else params).levels is not None
    if source == Source.OWN or draws_levels:
        idle.update(MAP_KEYWORDS)
    if source == Source.OWN and keywords.get("start") != "random":
        idle.add("start")  # A fixed one is the setup's own `start`, however it was given.

    rules = {"game": type(config).__name__}
    rules |= {name: x for name, x in keywords.items() if x is not None and name not in idle}
    return json.loads(json.dumps(rules, default=_described))


def _changed_numbers(params: EnvParams, config: BaseConfig) -> Rules:
    changed = {}
    for field in dataclasses.fields(params):
        if field.name in ("levels", "level_weights"):
            continue
        value = getattr(params, field.name)
        if value != getattr(config, field.name, field.default):
            changed[field.name] = None if value is None else _plain_float(value)
    return changed


def _plain_float(value: Any) -> float:
    """Convert a number to a float without the rounding error of float32."""
    return float(f"{float(value):.7g}")


def _described(part: Any) -> str:
    """A terrain or a biome, as text that is the same in every process."""
    return shortened(re.sub(r" at 0x\w+", "", repr(part)), _LONGEST_DESCRIPTION)


def shortened(text: str, longest: int) -> str:
    """Shorten a text.

    A digest stands in for what is cut, so that different texts stay different.
    """
    if len(text) <= longest:
        return text
    return f"{text[: longest - 12]}...{digest(text):08x}"


def digest(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def seed_of(key: jax.Array) -> Seed:
    """The N of `jax.random.key(N)`. Any other key is written out, as its kind and its words."""
    words = np.asarray(jax.random.key_data(key)).tolist()
    kind = str(jax.random.key_impl(key))
    if kind == "threefry2x32" and words[0] == 0:
        return words[1]
    return " ".join([kind, *map(str, words)])


def key_of(seed: Seed) -> jax.Array:
    """The inverse of `seed_of`."""
    if isinstance(seed, int):
        words = divmod(seed, 2**32)
        return jax.random.wrap_key_data(jnp.array(words, jnp.uint32), impl="threefry2x32")
    kind, *numbers = seed.split()
    return jax.random.wrap_key_data(jnp.array(list(map(int, numbers)), jnp.uint32), impl=kind)
