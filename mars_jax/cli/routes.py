"""`mars-jax routes` draws the route of each agent on one map."""

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import Lineup, blaming, lineup_options, one_episode_each
from mars_jax.cli.selection import Selection, selection_options


@click.command("routes")
@click.argument("task_ids", nargs=-1, metavar="[TASK]")
@lineup_options
@selection_options
@options.out(".pdf", ".svg", ".png", required=True, help="A .pdf, .svg or .png.")
@click.option("--width", type=click.FloatRange(1, 50), help="In inches.  [default: a column's]")
def command(lineup: Lineup, selection: Selection, out: str, width: float | None) -> None:
    """Draw the route that each agent takes on one map."""
    if len(selection.task_ids) > 1 or selection.episodes not in (None, 1):
        raise ValueError("a figure of routes shows one episode, on one map")
    runtime.start_jax()
    from mars_jax.evaluation.playing.route_figure import draw_routes

    players = lineup.load()
    panels = {}
    for player, choice in zip(players, one_episode_each(players, selection), strict=True):
        (suite,) = choice.suites()
        panels[player.name] = player.policy_for(suite), suite
    with blaming(*(player.source for player in players)):
        draw_routes(panels, out, lineup.key, width)
    click.echo(f"Wrote {out}")
