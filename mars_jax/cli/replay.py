"""`mars-jax replay`."""

import sys
from typing import Any

import click

from mars_jax.cli import options, runtime

_MOST_MESSAGES = 50


@click.command("replay")
@click.argument("file")
@options.rows_out
@options.overrides
def command(file: str, out: str | None, overrides: dict[str, Any]) -> None:
    """Score the moves recorded in FILE again.

    FILE is JSON Lines or CSV with `task`, `moves` and perhaps `return`. If a claimed return is
    wrong, the exit status is 1.
    """
    runtime.start_jax()
    from mars_jax.evaluation import replay

    recordings = replay.read_recordings(file)
    results, mismatches, overruns = replay.replay(recordings, **overrides)
    if out is not None:
        results.save(out)
    click.echo(results)
    for message in overruns[:_MOST_MESSAGES] + mismatches[:_MOST_MESSAGES]:
        click.echo(runtime.printable(message))
    if claims := sum(recording.claimed is not None for recording in recordings):
        click.echo(f"{len(mismatches)} of {claims} claimed returns differ.")
    if mismatches:
        sys.exit(1)
