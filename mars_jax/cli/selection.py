"""The options that choose what is played: tasks, an id or map files, and the rules."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from mars_jax.cli import options
from mars_jax.host import checks

if TYPE_CHECKING:
    from mars_jax.agents.networks.checkpoints import Checkpoint
    from mars_jax.core.level import Level
    from mars_jax.evaluation.playing.suites import Suite

_READING = "cell_size threshold max_slope metres_per_cell window no_data height_unit labels".split()  # noqa: SIM905
_OF_THE_MAP = {"grid_size", "num_obstacles", "obstacle_size", "obstacle_share", "terrain", "start"}


@dataclasses.dataclass(frozen=True)
class Maps:
    """`start` is (x, y), "random" or None, and `reading` holds keywords of `load_map`."""

    paths: tuple[str, ...]
    start: Any
    reading: dict[str, Any]

    def keywords(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """`--set`, with `--start` unless reading the maps has dealt with it."""
        if self.start is not None and "start" in overrides:
            raise ValueError("give --start or --set start, not both")
        left = self.start == "random" or (self.start is not None and not self.paths)
        return overrides | {"start": self.start} if left else overrides

    @functools.cached_property
    def levels(self) -> dict[str, "Level"]:
        from mars_jax.maps.loading import load_maps

        start = self.start if isinstance(self.start, tuple) else None
        return load_maps(self.paths, start=start, **self.reading)

    def task_or_level(self, task: str | None) -> Any:
        if (task is None) == (not self.paths):
            raise ValueError("give either a TASK, such as mars_small_0000, or --map FILE")
        if task is None and len(self.levels) > 1:
            raise ValueError(f"this command takes one map, not {len(self.levels)}")
        return task or next(iter(self.levels.values()))


@dataclasses.dataclass(frozen=True)
class Selection:
    """The values of those options."""

    maps: Maps
    overrides: dict[str, Any]
    env_id: str | None = None
    episodes: int | None = None
    tiers: tuple[str, ...] = ()
    split: str = "train"
    per_tier: int | None = None
    task_ids: tuple[str, ...] = ()

    def check_one_source(self) -> None:
        if sum(map(bool, (self.task_ids, self.maps.paths, self.env_id))) != 1:
            raise ValueError("give a TASK, such as mars_small_0000, or --map FILE, or --env ID")

    def suites(self, trained: "Checkpoint | None" = None) -> list["Suite"]:
        """What to play. A trained policy's own rules fill in for what was not given."""
        from mars_jax import tasks
        from mars_jax.evaluation.playing import suites

        env_id, tiers, levels = self.env_id, self.tiers, self.maps.paths and self.maps.levels
        if self.maps.paths and tiers:
            raise ValueError("give --map or --tier, not both")
        overrides = self.maps.keywords(self.overrides)
        if trained and trained.header["env_id"]:
            env_id, tiers, levels, overrides = self._as_trained(trained)
        if self.per_tier is not None:
            if levels or env_id or "num_tasks" in overrides:
                raise ValueError("--per-tier is for the tasks, without --env, --map or num_tasks")
            count = checks.integer("--per-tier", self.per_tier, 1, 1000)
            names = tasks.check_tiers(tiers or None)
            chosen = [x for tier in names for x in tasks.list_tasks(self.split, tier)[:count]]
        elif self.task_ids:
            chosen = [tasks.get_task(name) for name in self.task_ids]
        elif levels:
            options.unused("a map is in no split", "split")
            tier = next(iter(levels)) if len(levels) == 1 else "maps"
            return [suites.level_suite(levels, self.episodes, overrides, env_id, tier=tier)]
        else:
            return suites.choose_suites(self.split, tiers or None, env_id, self.episodes, overrides)
        if self.episodes is not None:
            raise ValueError("--episodes goes with --map or --env; a tier has its tasks")
        groups = ([task for task in chosen if task.tier == tier] for tier in tasks.TIERS)
        return [suites.task_suite(group, overrides) for group in groups if group]

    def _as_trained(self, trained: "Checkpoint") -> tuple[Any, ...]:
        """-> the id, the tiers, the levels and the keywords."""
        from mars_jax import tasks
        from mars_jax.variants.config import STEP_LIMITS

        own_id, rules = trained.header["env_id"], dict(trained.header["overrides"])
        env_id, tiers, levels = self.env_id, self.tiers, self.maps.paths and self.maps.levels
        own_tiers = tuple(tier for tier, each in tasks.TIERS.items() if each == own_id)
        on_maps, given = trained.header["levels"] == "maps", self.maps.keywords(self.overrides)
        on_tasks = tiers or self.task_ids or self.per_tier is not None
        if levels or (on_maps and not (env_id or on_tasks)):
            levels = levels or _maps_of(trained)
            by_map_rules = own_tiers == ("large",) or (not on_maps and own_tiers)
            env_id = env_id or (None if by_map_rules else own_id)
            rules = {k: v for k, v in rules.items() if k not in _OF_THE_MAP - {"start"}}
            if on_maps and trained.header["network"]:  # It reads maps of one size, with padding.
                env_id, rules["grid_size"] = env_id or own_id, trained.header["map_shape"]
        elif not (env_id or on_tasks):
            own_ground = rules.keys() & {"terrain", "start"}
            as_tier = own_tiers and self.episodes is None and not own_ground
            env_id, tiers = (None, own_tiers) if as_tier else (own_id, ())
        elif env_id != own_id and tiers != own_tiers:  # Other ground, seen and driven as before.
            rules = {k: v for k, v in rules.items() if k not in {*_OF_THE_MAP, *STEP_LIMITS}}
        if given.keys() & STEP_LIMITS:
            rules = {k: v for k, v in rules.items() if k not in STEP_LIMITS}
        return env_id, tiers, levels, rules | given


def _maps_of(trained: "Checkpoint") -> dict[str, "Level"]:
    from mars_jax.agents.networks import checkpoints

    if not (path := trained.path.with_name(checkpoints.STATE_FILE)).exists():
        raise ValueError(f"{trained.path} was trained on your maps; give them with --map")
    return {f"level/{i}": level for i, level in enumerate(checkpoints.read(path).maps() or ())}


def _start(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text == "random":
        return text
    if not (match := re.fullmatch(r"[(\s]*(\d{1,9})\s*,\s*(\d{1,9})[)\s]*", text)):
        raise click.BadParameter(f"write X,Y or random, not {checks.brief(text)}")
    return int(match[1]), int(match[2])


def _window(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is not None and not re.fullmatch(r"[(\s]*\d{1,9}(\s*,\s*\d{1,9}){3}[)\s]*", text):
        raise click.BadParameter(f"write X,Y,WIDTH,HEIGHT, not {checks.brief(text)}")
    return text and tuple(map(int, re.findall(r"\d+", text)))


def map_options(command: Callable) -> Callable:
    """Adds the options, and passes them on as `maps`."""

    @click.option(
        "--map",
        "paths",
        multiple=True,
        metavar="PATH",
        help="A map file, or a folder of them. Repeatable.",
    )
    @click.option("--start", metavar="X,Y", callback=_start, help="The rover's cell, or random.")
    @click.option("--cell-size", type=int, metavar="N", help="A map's pixels to a cell's side.")
    @click.option(
        "--threshold", type=float, metavar="GREY", help="Darker pixels are walls; 0 to 255."
    )
    @click.option("--max-slope", type=float, metavar="DEGREES", help="Read the map as heights.")
    @click.option(
        "--metres-per-cell",
        type=float,
        metavar="M",
        help="The distance between heights, if not the file's.",
    )
    @click.option(
        "--window", metavar="X,Y,W,H", callback=_window, help="Read only these pixels of the map."
    )
    @click.option("--no-data", type=float, metavar="VALUE", help="The height of missing ground.")
    @click.option(
        "--height-unit", metavar="UNIT", help="Of the heights, such as ft, if not the file's."
    )
    @click.option("--labels", metavar="WHICH", help="In a table: header, index, both or none.")
    @functools.wraps(command)
    def with_maps(paths: tuple[str, ...], start: Any, **arguments: Any) -> Any:
        reading = {name: value for name in _READING if (value := arguments.pop(name)) is not None}
        if reading and not paths:
            raise ValueError(f"--{next(iter(reading)).replace('_', '-')} needs --map")
        return command(maps=Maps(paths, start, reading), **arguments)

    return with_maps


def selection_options(command: Callable) -> Callable:
    """Adds the options for maps, `--env`, `--episodes` and `--set`, and passes on a `selection`.

    It takes in any other fields of `Selection` that the command has.
    """

    @map_options
    @options.env_id
    @options.episodes
    @options.overrides
    @functools.wraps(command)
    def with_selection(**arguments: Any) -> Any:
        names = {field.name for field in dataclasses.fields(Selection)} & arguments.keys()
        selection = Selection(**{name: arguments.pop(name) for name in names})
        return command(selection=selection, **arguments)

    return with_selection
