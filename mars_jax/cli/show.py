"""`mars-jax show` prints the first view of a task."""

from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.selection import Maps, map_options


@click.command("show")
@click.argument("task", required=False)
@map_options
@options.overrides
@options.layout
@click.option("--reveal", is_flag=True, help="Print the whole terrain instead.")
def command(
    task: str | None, maps: Maps, overrides: dict[str, Any], layout: str, reveal: bool
) -> None:
    """Print the first view of TASK, such as mars_small_0000."""
    runtime.start_jax(cpu_only=True)
    from mars_jax.render import render
    from mars_jax.tasks import sources

    episode = sources.set_up(maps.task_or_level(task), **maps.keywords(overrides))
    config = episode.config
    state = config.game().reset_level(episode.level)
    if reveal:
        options.unused("--reveal prints the bare map", "layout")
        click.echo("\n".join(state.map_lines(reveal=True)))
    else:
        click.echo(render(config.game(), state, config.params(), "ascii", layout=layout))
