"""`mars-jax show`."""

import click

from mars_jax.cli import options, runtime


@click.command("show")
@click.argument("task")
@options.layout
@click.option("--reveal", is_flag=True, help="Print the whole terrain instead.")
def command(task: str, layout: str, reveal: bool) -> None:
    """Print the first view of TASK, such as mars_small_0000."""
    runtime.start_jax()
    from mars_jax import starts, tasks
    from mars_jax.render import text

    found = tasks.get_task(task)
    state = starts.on_map(found.config.game(), found.obstacles)
    if reveal:
        click.echo("\n".join(text.map_rows(state, reveal=True)))
    else:
        click.echo(text.describe(state, found.config.max_steps_in_episode, layout))
