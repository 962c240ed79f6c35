"""`mars-jax compare`."""

import click


@click.command("compare")
@click.argument("paths", nargs=-1, metavar="[A B]")
@click.option("-a", "--a", "firsts", multiple=True, metavar="FILE", help="A seed of A. Repeatable.")
@click.option("-b", "--b", "seconds", multiple=True, metavar="FILE", help="Likewise for B.")
def command(paths: tuple[str, ...], firsts: tuple[str, ...], seconds: tuple[str, ...]) -> None:
    """Compare files of rows, task by task.

    For several seeds a side, write A... vs B..., or repeat -a and -b. With -a alone, print the
    aggregate of those seeds.
    """
    if "vs" in paths and len(paths) > 2:
        middle = paths.index("vs")
        firsts, seconds = firsts + paths[:middle], seconds + paths[middle + 1 :]
    elif len(paths) == 2 and not firsts and not seconds:
        firsts, seconds = paths[:1], paths[1:]
    elif paths or not firsts:
        raise ValueError("give two files, or several a side as A1 A2 vs B1 B2")
    from mars_jax.evaluation import comparison

    click.echo(comparison.compare(firsts, seconds) if seconds else comparison.aggregate(firsts))
