"""The options that choose what is played: tasks, an id or map files, and the rules."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from mars_jax.cli import options
from mars_jax.host import checks

if TYPE_CHECKING:
    from mars_jax.core.level import Level
    from mars_jax.evaluation.playing.choice import Choice

_READING = "cell_size threshold max_slope metres_per_cell window no_data height_unit labels".split()  # noqa: SIM905


@dataclasses.dataclass(frozen=True)
class Maps:
    """The options for reading maps.

    `start` is (x, y), "random" or None, and `reading` holds keywords of `load_map`.
    """

    paths: tuple[str, ...]
    start: Any
    reading: dict[str, Any]
    _loaded: dict[Any, dict[str, "Level"]] = dataclasses.field(default_factory=dict)

    def keywords(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """The values of `--set`, with `--start` unless reading the maps has dealt with it."""
        if self.start is not None and "start" in overrides:
            raise ValueError("give --start or --set start, not both")
        left = self.start == "random" or (self.start is not None and not self.paths)
        return overrides | {"start": self.start} if left else overrides

    @property
    def levels(self) -> dict[str, "Level"]:
        return self.for_env(None)

    def for_env(self, env_id: str | None) -> dict[str, "Level"]:
        """The maps, read with the user's options, and otherwise as this id reads them."""
        return self._read(_map_options(env_id))

    def for_replay(self, env_ids: Iterable[str]) -> list["Level"]:
        """The maps in each form in which rows of these ids may have played them."""
        usual = list(map(_map_options, [None, *env_ids]))
        any_game = {"start": None, "max_side": max(each["max_side"] for each in usual)}
        return [x for each in usual for x in self._read({**each, **any_game}).values()]

    def _read(self, usual: Mapping[str, Any]) -> dict[str, "Level"]:
        from mars_jax.maps.loading import load_maps

        reading = {"start": None, **usual, **self.reading}
        if self.start is not None:
            reading["start"] = None if self.start == "random" else self.start
        key = frozenset(reading.items())
        if key not in self._loaded:
            self._loaded[key] = load_maps(self.paths, **reading)
        return self._loaded[key]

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
    split: str | None = None
    per_tier: int | None = None
    task_ids: tuple[str, ...] = ()
    private_seeds: tuple[int, ...] = ()

    def choice(self, env_of_run: str | None = None) -> "Choice":
        """Maps are read for the id that the user gives, or else for that of a stored run."""
        from mars_jax.evaluation.playing.choice import Choice

        overrides = self.maps.keywords(self.overrides)
        if self.maps.start is not None:  # Even on a map that has it, it must override a run's.
            overrides = overrides | {"start": self.maps.start}
        return Choice(
            tiers=self.tiers or None,
            split=self.split,
            per_tier=self.per_tier,
            task_ids=self.task_ids,
            private_seeds=self.private_seeds,
            env_id=self.env_id,
            levels=self.maps.for_env(self.env_id or env_of_run) if self.maps.paths else None,
            levels_tier="maps",
            episodes=self.episodes,
            overrides=overrides,
        )


def _map_options(env_id: str | None) -> Mapping[str, Any]:
    from mars_jax import registry
    from mars_jax.variants.config import BaseConfig

    config = BaseConfig if env_id is None else registry.configure(env_id)
    return {"max_side": config.max_side, **config.map_options}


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
    """Add the options for reading maps, and pass them on as `maps`."""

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
        help="The side of a map's pixel, if not the file's.",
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
