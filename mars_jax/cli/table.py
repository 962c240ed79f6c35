"""`mars-jax table` puts agents side by side."""

import click

from mars_jax.cli import options


@click.command("table")
@click.argument("paths", nargs=-1, required=True, metavar="FILE...")
@options.by
@click.option(
    "--measure",
    "measures",
    multiple=True,
    metavar="NAME",
    help="Such as coverage or path_m. Repeatable.  [default: success, and the path's length]",
)
@options.out(".tex", ".md", ".csv", help="A .tex, .md or .csv.")
def command(paths: tuple[str, ...], by: str, measures: tuple[str, ...], out: str | None) -> None:
    """Put the agents in files of rows side by side.

    Where an agent has played the same episodes by the same rules, those are its seeds.
    """
    from mars_jax.evaluation import comparison, study

    table = study.table(comparison.join_files(paths), by, measures)
    if out is not None:
        table.save(out)
    click.echo(table)
