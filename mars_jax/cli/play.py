"""`mars-jax play` lets a person drive the rover."""

import contextlib
import re
import shutil
import sys
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.selection import Maps, map_options

_DIRECTIONS = ("up", "down", "left", "right")
# Each direction's letter, and its arrow as terminals and the Windows console send it.
_KEYS = {
    key: direction
    for direction, letter, ansi, dos in zip(_DIRECTIONS, "wsad", "ABDC", "HPKM", strict=True)
    for key in (letter, letter.upper(), f"\x1b[{ansi}", f"\x1bO{ansi}", f"\xe0{dos}", f"\0{dos}")
}
_KEY = re.compile(r"\x1b(?:\[[\d;]*|O).|[\x00\xe0].|.", re.DOTALL)


@click.command("play")
@click.argument("task", required=False)
@map_options
@options.overrides
@options.layout
def command(task: str | None, maps: Maps, overrides: dict[str, Any], layout: str) -> None:
    """Play TASK with the arrow keys or WASD."""
    if not sys.stdin.isatty():
        raise ValueError("play needs a terminal; to score a list of moves, use replay")
    runtime.start_jax(cpu_only=True)
    from mars_jax.text.episode import TextEpisode

    episode = TextEpisode(maps.task_or_level(task), layout, **maps.keywords(overrides))
    news = ""
    keys: list[str] = []
    with contextlib.suppress(EOFError):
        while True:
            click.clear()
            columns, lines = shutil.get_terminal_size()
            click.echo("\n".join([news, episode.fitted_observation(lines - 3, columns)]))
            if episode.finished:
                break
            click.echo("Arrows or WASD move; Q quits.")
            keys = keys or _KEY.findall(click.getchar())  # This blocks, so waiting is idle.
            if not keys or (key := keys.pop(0)) in ("q", "Q", "\x1b"):
                break
            if key in _KEYS:
                news = episode.move(_KEYS[key]).text.partition("\n")[0]
                news = "" if news.startswith("Step:") else news
    click.echo(f"Return: {episode.total_reward:.1f}. Moves: {episode.moves}")
