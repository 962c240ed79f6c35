"""`mars-jax show`."""

from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli._maps import Maps, map_options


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
    from mars_jax.render import render, text
    from mars_jax.tasks import _setups

    _, config, level = _setups.set_up(
        options.load_setting(task, maps, overrides), **maps.keywords(overrides)
    )
    state = config.game().reset_level(level)
    if reveal:
        options.unused("--reveal prints the bare map", "layout")
        click.echo("\n".join(text.map_rows(state, reveal=True)))
    else:
        click.echo(render(config.game(), state, config.params(), "ascii", layout=layout))
