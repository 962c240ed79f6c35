"""`mars-jax show`."""

from typing import Any

import click

from mars_jax.cli import options, runtime


@click.command("show")
@options.scenario
@options.layout
@click.option("--reveal", is_flag=True, help="Print the whole terrain instead.")
def command(
    task: str | None, map_file: str | None, overrides: dict[str, Any], layout: str, reveal: bool
) -> None:
    """Print the first view of TASK, such as mars_small_0000."""
    runtime.start_jax(cpu_only=True)
    from mars_jax.render import text
    from mars_jax.tasks import specs

    _, config, level = specs._setting(options.load_setting(task, map_file, overrides), **overrides)
    state = config.game().reset_level(level)
    if reveal:
        click.echo("\n".join(text.map_rows(state, reveal=True)))
    else:
        click.echo(text.describe(state, config.max_steps_in_episode, layout))
