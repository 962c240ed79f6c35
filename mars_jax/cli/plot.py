"""`mars-jax plot`."""

from pathlib import Path
from typing import Any

import click

from mars_jax._host import files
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
@options.network
@options.seed
@options.overrides
def command(
    agents: tuple[str, ...], out: str, network: str | None, seed: int, **selection: Any
) -> None:
    """Plot coverage against moves for several agents."""
    runtime.start_jax(all_cores=True)
    import jax

    from mars_jax.evaluation import films

    policies = {agent: options.load_agent(agent, network) for agent in agents}
    suites = options.load_suites(**selection)
    with options.blaming(*agents):
        figure = runtime.interruptible(
            lambda: films.plot_coverage(policies, suites, jax.random.key(seed))
        )
    with files.replacing(Path(out)) as scratch:
        figure.savefig(scratch, dpi=110)
    click.echo(f"Wrote {out}")
