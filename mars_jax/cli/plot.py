"""`mars-jax plot` draws the curves in files of rows."""

import functools
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import Lineup, choices_of, lineup_options
from mars_jax.cli.selection import Selection, selection_options
from mars_jax.host import checks

_DRAWING = ("paths_of_rows", "out", "by", "metres", "against", "size", "dpi")


@click.command("plot")
@click.argument("paths_of_rows", nargs=-1, metavar="[FILE]...")
@lineup_options
@options.tiers
@options.split
@options.per_tier
@options.private_seeds("--private")
@selection_options
@options.by
@click.option("--metres", is_flag=True, help="Plot the area explored, in place of the coverage.")
@click.option(
    "--against",
    type=click.Choice(["moves", "path"]),
    help="The moves, or the length driven.  [default: path, with --metres and for waypoints]",
)
@options.out(".png", ".svg", ".pdf", required=True, help="A .png, .svg or .pdf.")
@click.option(
    "--size",
    type=(float, float),
    metavar="WIDTH HEIGHT",
    help="In inches.  [default: to fit a page]",
)
@click.option("--dpi", default=300, type=click.IntRange(30, 1200), help="Of a .png.")
def command(
    paths_of_rows: tuple[str, ...],
    lineup: Lineup,
    selection: Selection,
    out: str,
    **drawing: Any,
) -> None:
    """Plot coverage against the moves or the path, or a forager's reward over time.

    It draws the curves in the FILEs that eval saved or, without any, plays the agents first.
    """
    for side in drawing["size"] or ():
        checks.number("a side of --size", side, 1, 50)
    checks.choice("value of by", drawing["by"], ("tier", "level"))
    if not out.lower().endswith(".png"):
        options.unused("a .pdf or .svg has no pixels", "dpi")
    if paths_of_rows:
        names = [parameter.name or "" for parameter in click.get_current_context().command.params]
        options.unused("saved rows are not played again", *set(names) - set(_DRAWING))
    runtime.start_jax(all_cores=True)
    from mars_jax.evaluation import comparison, plotting

    if paths_of_rows:
        results: Any = comparison.join_files(paths_of_rows)
    else:
        players = lineup.load()
        suites = [choice.suites() for choice in choices_of(players, selection)]
        results = {}
        for player, each in zip(players, suites, strict=True):
            play = functools.partial(player.play, each, lineup.key, curves=True)
            results[player.name] = runtime.interruptible(play)
    plotting.plot(results, out, **drawing)
    click.echo(f"Wrote {out}")
