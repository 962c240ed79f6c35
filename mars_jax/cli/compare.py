"""`mars-jax compare` compares files of rows, task by task."""

import click

from mars_jax.cli import options
from mars_jax.host import checks


@click.command("compare")
@click.argument("paths", nargs=-1, metavar="[A B]")
@click.option("-a", "--a", "firsts", multiple=True, metavar="FILE", help="A seed of A. Repeatable.")
@click.option("-b", "--b", "seconds", multiple=True, metavar="FILE", help="Likewise for B.")
@options.by
def command(
    paths: tuple[str, ...], firsts: tuple[str, ...], seconds: tuple[str, ...], by: str
) -> None:
    """Compare files of rows, task by task.

    For several seeds a side, write A... vs B..., or repeat -a and -b. With -a alone, print the
    aggregate of those seeds.
    """
    if "vs" in paths and len(paths) > 2:
        middle = paths.index("vs")
        firsts += paths[:middle]
        seconds += paths[middle + 1 :]
    elif len(paths) == 2 and not firsts and not seconds:
        firsts = paths[:1]
        seconds = paths[1:]
    elif paths or not firsts:
        raise ValueError("give two files, or several a side as A1 A2 vs B1 B2")
    from mars_jax.evaluation import comparison, tables

    if seconds:
        click.echo(comparison.compare(firsts, seconds, by))
        return
    checks.choice("value of by", by, ("tier", "level"))
    joined = comparison.aggregate(firsts)
    click.echo(tables.estimates_text(joined.estimates(by), joined.notes(), by))
