"""`mars-jax plot`."""

from typing import Any

import click

from mars_jax._host import checks
from mars_jax.cli import options, runtime
from mars_jax.cli._maps import map_options


@click.command("plot")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    default=["frontier"],
    metavar="NAME",
    help="As for eval. Repeat it for several.",
)
@options.tiers
@options.split
@options.env_id
@map_options
@options.episodes
@click.option(
    "--out",
    required=True,
    metavar="FILE",
    callback=options.output(".png", ".svg", ".pdf"),
    help="A .png, .svg or .pdf.",
)
@click.option(
    "--size",
    type=(float, float),
    metavar="WIDTH HEIGHT",
    help="In inches.  [default: to fit a page]",
)
@click.option("--dpi", default=300, type=click.IntRange(30, 1200), help="Of a .png.")
@options.network
@options.seed
@options.overrides
def command(
    agents: tuple[str, ...],
    out: str,
    size: tuple[float, float] | None,
    dpi: int,
    network: str | None,
    seed: int,
    **selection: Any,
) -> None:
    """Plot coverage against moves, or a forager's reward over time, for several agents."""
    for side in size or ():
        checks.number("a side of --size", side, 1, 50)
    if not out.lower().endswith(".png"):
        options.unused("a .pdf or .svg has no pixels", "dpi")
    runtime.start_jax(all_cores=True)
    import jax

    from mars_jax.evaluation import films

    suites, key = options.load_suites(**selection), jax.random.key(seed)
    policies = {agent: options.load_player(agent, network, suites) for agent in agents}
    with options.blaming(*agents):
        runtime.interruptible(
            lambda: films.plot_coverage(policies, suites, key, path=out, size=size, dpi=dpi)
        )
    click.echo(f"Wrote {out}")
