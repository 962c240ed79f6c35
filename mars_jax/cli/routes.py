"""`mars-jax routes`."""

import dataclasses

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import blaming, load_players
from mars_jax.cli.selection import Selection, selection_options


@click.command("routes")
@click.argument("task_ids", nargs=-1, metavar="[TASK]")
@options.agents
@selection_options
@options.out(".pdf", ".svg", ".png", required=True, help="A .pdf, .svg or .png.")
@click.option("--width", type=click.FloatRange(1, 50), help="In inches.  [default: a column's]")
@options.network
@options.team
@options.seed
def command(
    agents: tuple[str, ...],
    network: str | None,
    team: bool,
    selection: Selection,
    out: str,
    width: float | None,
    seed: int,
) -> None:
    """Draw the route that each agent takes on one map."""
    selection.check_one_source()
    if len(selection.task_ids) > 1 or selection.episodes not in (None, 1):
        raise ValueError("a figure of routes shows one episode, on one map")
    runtime.start_jax()
    import jax

    from mars_jax.evaluation.route_figure import draw_routes

    selection = dataclasses.replace(selection, episodes=None if selection.task_ids else 1)
    panels = {}
    for player in load_players(agents, network, team):
        (suite,) = selection.suites(player.checkpoint)
        panels[player.name] = player.policy_for(suite), suite
    with blaming(*agents):
        draw_routes(panels, out, jax.random.key(seed), width)
    click.echo(f"Wrote {out}")
