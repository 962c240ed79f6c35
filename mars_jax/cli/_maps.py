"""The options that choose and read map files, for every command that takes them."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

import click

from mars_jax._host import checks
from mars_jax.cli import runtime

PATIENCE = 1000
_READING = ("cell_size", "threshold", "max_slope", "metres_per_cell", "window", "no_data")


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

    @property
    def load_options(self) -> dict[str, Any]:
        return self.reading | ({"start": self.start} if isinstance(self.start, tuple) else {})

    def load(self, overrides: dict[str, Any], env_id: str | None = None) -> dict[str, Any]:
        """Read them all, and say on standard error where the goal is out of reach."""
        return self.load_and_check(overrides, env_id)[0]

    def load_and_check(
        self, overrides: dict[str, Any], env_id: str | None = None, stalls: bool = False
    ) -> tuple[dict[str, Any], set[str]]:
        """-> also the names of those on which it is. With `stalls`, say what is done about it."""
        from mars_jax.tasks import _setups
        from mars_jax.tasks.maps import load_maps

        maps = load_maps(self.paths, **self.load_options)
        if env_id:
            return maps, set()
        rules = _setups.map_rules((1024, 1024), **self.keywords(overrides))
        if rules.coverage_of == "reachable":
            return maps, set()
        if isinstance(rules.start, tuple):
            maps = {name: found.replace(start=rules.start) for name, found in maps.items()}
        shares = {
            name: found.attainable_coverage(rules.lidar_range, rules.lidar_channels)
            for name, found in maps.items()
        }
        worst = min(shares, key=shares.__getitem__)
        note = f"Attainable coverage: {shares[worst]:.2%}" + f" at the least, on {worst}" * (
            len(maps) > 1
        )
        hopeless = {name for name, share in shares.items() if share < rules.coverage_goal}
        if short := len(hopeless):
            note += (
                f". The goal of {rules.coverage_goal:.2%} cannot be reached on "
                f"{f'{short} of these maps' if len(maps) > 1 else 'this map'}; try --set "
                f"coverage_of=reachable, or --set coverage_goal={int(shares[worst] * 95) / 100}"
            )
            note += f". Until then, {PATIENCE:,} moves without a new cell end an episode." * stalls
        runtime.tell(note + "." * (not short))
        return maps, hopeless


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
    @functools.wraps(command)
    def with_maps(paths: tuple[str, ...], start: Any, **arguments: Any) -> Any:
        reading = {name: value for name in _READING if (value := arguments.pop(name)) is not None}
        if reading and not paths:
            raise ValueError(f"--{next(iter(reading)).replace('_', '-')} needs --map")
        return command(maps=Maps(paths, start, reading), **arguments)

    return with_maps
