"""Files of recorded moves, and the suite that each recording was played on."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from mars_jax import registry, tasks
from mars_jax.core.level import Level
from mars_jax.core.state import Action
from mars_jax.evaluation import entries, row_files
from mars_jax.evaluation.measures import LENGTHS, MILESTONE, RANKING, Row, own_measures
from mars_jax.evaluation.playing import letters, suites
from mars_jax.evaluation.playing.suites import MAX_EPISODES, Episode, Suite
from mars_jax.host import checks, reading
from mars_jax.host.files import StrPath
from mars_jax.tasks import setups, sources
from mars_jax.tasks.setups import MapId, Seed, Setup, Source
from mars_jax.variants.config import MAP_KEYWORDS, STEP_LIMITS

Maps = Mapping[MapId, Level]

_NAMES = ("task", "tier", "split", "level", "repeat", "env", "spec")
_OF_THE_PLAYER = ("agent", "run", "epoch", "protocol", "trained_on", "stopped", "fallback_moves")
_SCORES = (
    *("termination", "steps", "coverage", "collisions", "counted_share"),
    *(*LENGTHS, "area_m2", "mapped_m2", "step_limit", "curve", "distances", "areas"),
)
_NOT_KEYWORDS = ("game", "env", "wrappers", "padded_to", "steps_by_area")


class Recording(NamedTuple):
    """A recording is one row of a file of moves.

    Attributes:
        place: the file and line that it came from.
        claimed: the return that the row claims, if any.
    """

    place: str
    row: Row
    moves: str
    claimed: float | None

    @property
    def claims(self) -> Row:
        """The scores that the row states, by their columns."""
        row = self.row
        of_game = own_measures(row.get("measures", "").split())
        names = *_SCORES, *RANKING, *of_game, *filter(MILESTONE.fullmatch, row)
        claims = {name: row[name] for name in names if name in row}
        return claims if self.claimed is None else {"return": self.claimed} | claims

    @property
    def milestones(self) -> tuple[float, ...]:
        """The shares of coverage at which the row has scores."""
        found = filter(None, map(MILESTONE.fullmatch, self.row))
        return tuple(sorted({round(float(each["percent"]) / 100, 6) for each in found}))

    @property
    def seed(self) -> Seed | None:
        return self.row.get("seed") if "format" in self.row else None

    @property
    def setup(self) -> Setup | None:
        """The row's setup, or None if it only names a task or has a spec."""
        if "format" not in self.row and "map" not in self.row:
            return None
        return entries.entry_of(self.row).setup


def read_recordings(path: StrPath) -> list[Recording]:
    """Read JSON Lines or CSV with `task`, `moves` and perhaps a claimed `return`, or `rewards`."""
    recordings = []
    for place, row in row_files.read_rows(path, ("task", "moves")):
        if "messages" in row and row.get("part"):  # Part 0 of a transcript has all the moves.
            continue
        with reading.blaming(place):
            if "moves" not in row:
                raise ValueError("a spreadsheet has cut its moves short")
            recordings.append(Recording(place, row, _moves_of(row), _claim(row)))
            checks.integer("the number of episodes", len(recordings), 1, MAX_EPISODES)
    return recordings


def _moves_of(row: Row) -> str:
    config = registry.ENV_CONFIGS.get(str(row.get("env")))
    actions = config.game().num_actions if config else len(Action)
    is_team = "num_rovers" in row.get("rules", {}) or "/" in str(row["moves"])
    return letters.read(row["moves"], actions, is_team)


def agree(claimed: float, earned: float) -> bool:
    """The tolerance is wide enough for a sum in float32, and too narrow for one move's cost."""
    return math.isclose(claimed, earned, rel_tol=5e-5, abs_tol=1e-3)


def by_id(levels: Any) -> Maps:
    """The user's levels, by what a row says of its map."""
    named = {} if levels is None else suites.named_levels(levels)
    return {MapId.of_level(level): level for level in named.values()}


def suite_of(recording: Recording, maps: Maps, overrides: Mapping[str, Any]) -> Suite:
    """Make a recording's suite, by its own rules but for these keywords of `make`."""
    with reading.blaming(recording.place):
        suite = _rebuilt(recording, maps, overrides)
        _check_reproducible(suite, recording)
    (episode,) = suite.episodes
    row = recording.row
    labels = {**episode.labels, **{name: row[name] for name in _OF_THE_PLAYER if name in row}}
    limit = episode.limit
    if row.get("stopped"):
        limit = min(limit, letters.count(recording.moves, suite.game))
    return suite.with_episodes([episode._replace(labels=labels, limit=limit)])


def _rebuilt(recording: Recording, maps: Maps, overrides: Mapping[str, Any]) -> Suite:
    row = recording.row
    setup = recording.setup
    if setup is None:
        if "level" in row and row["task"] not in tasks.by_id() and "spec" not in row:
            raise ValueError("this row of an older format does not say which map it was played on")
        task = row.get("spec") or str(row["task"]).strip().lower()
        labels, seed, tier = sources.identify(task, **{**row.get("rules", {}), **overrides})
        return suites.seeded_suite(tier, [labels], [seed])

    env_id = _env_of(row, setup)
    labels = {"env": env_id} | {name: row[name] for name in _NAMES if name in row}
    keywords = _keywords(setup, env_id)
    if overrides.keys() & STEP_LIMITS:
        keywords.pop("max_steps_in_episode", None)
    keywords |= overrides
    is_given = any(given.fingerprint == setup.map.fingerprint for given in maps)
    if setup.map.source == Source.OWN or (setup.map.source == Source.FRESH and is_given):
        by_area = _limits_by_area(setup) and sources.limits_by_area(overrides)
        return _on_own_map(setup, _level_of(row, setup, maps, env_id), labels, keywords, by_area)

    config: Any = registry.configure(env_id, **keywords)
    if setup.map.source == Source.TASK:
        return suites.seeded_suite(config, [labels], [setup.map.start_seed(0, 0)])
    suite = Suite.of(config)
    return suite.with_episodes([Episode(labels, setup.map, None, suite.step_limit)])


def _env_of(row: Row, setup: Setup) -> str:
    if "env" in row:
        return row["env"]
    if setup.map.source == Source.FRESH:
        return row["tier"]
    return setup.rules.get("env", sources.MAPS_ENV)


def _limits_by_area(setup: Setup) -> bool:
    if setup.is_complete:
        return "steps_by_area" in setup.rules
    return setup.rules.keys().isdisjoint({"env", "max_steps_in_episode"})


def _keywords(setup: Setup, env_id: str) -> dict[str, Any]:
    """Find the keywords of `make` that turn an id's rules into the setup's."""
    config = registry.configure(env_id)
    usual = setups.rules_of(config, setup.map.source)
    keywords = {
        name: value
        for name, value in setup.rules.items()
        if name not in _NOT_KEYWORDS and value != usual.get(name)
    }
    for field in dataclasses.fields(config) if setup.is_complete else ():
        if field.default is None and field.name in usual and field.name not in setup.rules:
            keywords[field.name] = None
    return keywords


def _level_of(row: Row, setup: Setup, maps: Maps, env_id: str) -> Level:
    wanted = setup.map
    alike = {x: level for x, level in maps.items() if x.fingerprint == wanted.fingerprint}
    name = checks.brief(row.get("level", row["task"]))
    if not maps:
        raise ValueError(f"{name} is a map of your own; give it with {checks.argument('levels')}")
    if not alike:
        raise ValueError(
            f"{name} was played on the map {wanted.fingerprint}, which is none of those given; "
            "give the same file, read with the same options"
        )
    for given, level in alike.items():
        if given == wanted or wanted.source != Source.OWN or not setup.is_complete:
            return level
        if given.cell_metres is None:  # The game may have a scale of its own.
            scaled = registry.configure(env_id).scaled(level)
            if MapId.of_level(scaled) == wanted:
                return scaled
    raise ValueError(f"{name} was played at another scale, of {wanted.cell_metres} m a cell")


def _on_own_map(
    setup: Setup, level: Level, labels: Row, keywords: dict[str, Any], by_area: bool
) -> Suite:
    level = level.trimmed()
    keywords = {name: value for name, value in keywords.items() if name not in MAP_KEYWORDS}
    if keywords.get("start") == "random" and setup.seed is None:
        del keywords["start"]
    if "start" not in keywords and setup.start:
        level = level.replace(start=tuple(map(int, re.findall(r"\d+", setup.start))))
    if by_area:
        keywords["max_steps_in_episode"] = sources.map_steps(level.size)

    suite = suites.suite_for_levels([level], labels["env"], keywords)
    suite = dataclasses.replace(suite, limits_by_area=by_area)
    if "padded_to" in setup.rules:
        suite = suites.on_grid(suite, tuple(setup.rules["padded_to"]), fits_levels=False)
    (episode,) = suites.level_suite(suite, {labels["task"]: level}, 1, {}).episodes
    return suite.with_episodes([episode._replace(labels=labels)])


def _check_reproducible(suite: Suite, recording: Recording) -> None:
    letters.as_actions(recording.moves, suite.game)
    if recording.seed is not None:
        return
    (episode,) = suite.episodes
    spreads_by_seed = episode.map.source == Source.OWN and suite.rules_of(episode).get("spread")
    if suite.params.ray_dropout or spreads_by_seed or not suite.game.ends:
        raise ValueError(
            "with ray_dropout, a spread team or a forager, the moves alone cannot reproduce an "
            "episode, and this row has no seed; evaluate again with the same key"
        )


def _claim(row: Row) -> float | None:
    total = row.get("return")
    rewards = row.get("rewards")
    if isinstance(rewards, str):
        rewards = _numbers_in(rewards) or None
    if rewards is None:
        return total
    rewards = rewards if isinstance(rewards, list) else [rewards]
    summed = sum(checks.number("a reward", reward) for reward in rewards)
    if total is not None and not agree(total, summed):
        raise ValueError(f"the return is {total:.10g}, but the rewards sum to {summed:.10g}")
    return summed if total is None else total


def _numbers_in(text: str) -> list[float | None]:
    """Read a list of numbers. In brackets, commas part them; elsewhere they may be decimal."""
    is_listed = text.strip().startswith(("[", "(")) or "." in text
    number = r"[^\s;|,()\[\]]+" if is_listed else r"[^\s;|]+"
    return [reading.to_number("a reward", x) for x in re.findall(number, text.replace(", ", " "))]
