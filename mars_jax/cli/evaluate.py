"""`mars-jax eval`."""

from typing import Any

import click

from mars_jax import files
from mars_jax.cli import options, runtime


@click.command("eval")
@options.agent
@options.tiers
@options.split
@click.option("--out", metavar="FILE", help="Write a row per task to a .jsonl or .csv file.")
@click.option("--moves", is_flag=True, help="Add each episode's moves to those rows.")
@options.seed
@options.overrides
@runtime.cluster_options
def command(
    agent: str,
    tiers: tuple[str, ...],
    split: str,
    out: str | None,
    moves: bool,
    seed: int,
    overrides: dict[str, Any],
    **cluster: Any,
) -> None:
    """Play every task and print a table per tier."""
    if out is not None:
        files.check_output(out, files.ROW_SUFFIXES)
    elif moves:
        raise ValueError("--moves needs --out FILE")
    runtime.start_jax(all_cores=True, cluster=cluster)
    import jax

    from mars_jax import evaluation, tasks
    from mars_jax.results import Results

    policy = options.load_agent(agent)
    suites = [
        evaluation.tier_suite(tier, split, overrides) for tier in tasks.check_tiers(tiers or None)
    ]
    rows = []
    with runtime.progress(suites, lambda suite: suite.tier) as pending, options.blaming(agent):
        for suite in pending:
            rows += evaluation.play_suite(policy, suite, jax.random.key(seed), moves)
    if runtime.is_first_process():
        results = Results(rows)
        click.echo(results)
        if out is not None:
            results.save(out)
