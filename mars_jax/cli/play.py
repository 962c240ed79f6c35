"""`mars-jax play`."""

import contextlib
import re
import sys
from typing import Any

import click

from mars_jax.cli import options, runtime

# Each direction's letter, and its arrow as terminals and the Windows console send it.
_KEYS = {
    key: direction
    for direction, letter, ansi, windows in zip(
        ("up", "down", "left", "right"), "wsad", "ABDC", "HPKM", strict=True
    )
    for key in (
        letter,
        letter.upper(),
        f"\x1b[{ansi}",
        f"\x1bO{ansi}",
        f"\xe0{windows}",
        f"\x00{windows}",
    )
}
_KEY = re.compile(r"\x1b(?:\[[\d;]*|O).|[\x00\xe0].|.", re.DOTALL)


@click.command("play")
@options.scenario
@options.layout
def command(task: str | None, map_file: str | None, overrides: dict[str, Any], layout: str) -> None:
    """Play TASK with the arrow keys or WASD."""
    if not sys.stdin.isatty():
        raise ValueError("play needs a terminal; to score a list of moves, use replay")
    runtime.start_jax(cpu_only=True)
    from mars_jax.adapters.text_episode import TextEpisode

    episode = TextEpisode(options.load_setting(task, map_file, overrides), layout, **overrides)
    screen = episode.observation()
    keys: list[str] = []
    with contextlib.suppress(EOFError):
        while True:
            click.clear()
            click.echo(screen)
            if episode.finished:
                break
            click.echo("Arrows or WASD move; Q quits.")
            keys = keys or _KEY.findall(click.getchar())  # This blocks, so waiting is idle.
            if not keys or (key := keys.pop(0)) in ("q", "Q", "\x1b"):
                break
            if key in _KEYS:
                screen = episode.move(_KEYS[key]).text
    click.echo(f"Return: {episode.total_reward:.1f}. Moves: {episode.moves}")
