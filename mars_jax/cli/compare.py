"""`mars-jax compare`."""

import click


@click.command("compare")
@click.argument("a")
@click.argument("b")
def command(a: str, b: str) -> None:
    """Compare two files of rows, task by task."""
    from mars_jax.evaluation import comparison
    from mars_jax.evaluation.results import estimates_text

    rows = comparison.read_results(a), comparison.read_results(b)
    differences = comparison.compare(*rows)
    click.echo(estimates_text(differences))
    click.echo("Means of B minus A, with 95% paired bootstrap intervals in brackets.")
    if unpaired := sum(map(len, rows)) - 2 * sum(count for count, _ in differences.values()):
        click.echo(f"{unpaired} task(s) are in only one file and were left out.")
