"""`mars-jax replay`."""

import sys
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.host import checks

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
    from mars_jax.evaluation.playing import replay

    recordings = replay.read_recordings(file)
    results = replay.replay(recordings, **overrides)
    mismatches = replay.false_claims(recordings, results)
    overruns = [
        f"{found.place}: {row['ignored_moves']} move(s) after the end were ignored"
        for found, row in zip(recordings, results.episodes, strict=True)
        if "ignored_moves" in row
    ]
    if out is not None:
        results.save(out)
    click.echo(results)
    for message in overruns[:_MOST_MESSAGES] + mismatches[:_MOST_MESSAGES]:
        click.echo(checks.printable(message))
    if claims := sum(recording.claimed is not None for recording in recordings):
        click.echo(f"{len(mismatches)} of {claims} claimed returns differ.")
    if mismatches:
        sys.exit(1)
