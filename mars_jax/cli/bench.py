"""`mars-jax bench`."""

import dataclasses
import itertools
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.host import files

_HEADER = ("env", "actions", "batch", "M steps/s", "resets", "compile s", "peak MB")


@click.command("bench")
@options.tiers
@click.option("--env", "env_ids", multiple=True, metavar="ID", help="A registered id. Repeatable.")
@click.option(
    "--batch",
    "batches",
    multiple=True,
    type=click.IntRange(1, 2**26),
    metavar="N",
    help="Episodes at once. Repeatable.  [default: 1024 on a CPU, else 131072]",
)
@click.option(
    "--actions",
    "streams",
    multiple=True,
    metavar="STREAM",
    help="uniform, or safe to avoid most crashes.  [default: both]",
)
@click.option(
    "--steps",
    default=100,
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Steps in one timed run.",
)
@click.option(
    "--runs",
    default=5,
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Timed runs; their median counts.",
)
@options.rows_out
@options.overrides
@runtime.cluster_options
def command(
    tiers: tuple[str, ...],
    env_ids: tuple[str, ...],
    batches: tuple[int, ...],
    streams: tuple[str, ...],
    steps: int,
    runs: int,
    out: str | None,
    overrides: dict[str, Any],
    **cluster: Any,
) -> None:
    """Measure steps a second, resets and observations included."""
    runtime.start_jax(all_cores=True, cluster=cluster, cache=False)
    from mars_jax import registry, tasks
    from mars_jax.evaluation import throughput
    from mars_jax.evaluation.tables import text_table

    if "step_api" in overrides:
        raise ValueError("bench times the five-value step, so step_api cannot be set")
    ids = {
        tier: tasks.TIERS[tier] for tier in tasks.check_tiers(tiers or None) if tiers or not env_ids
    }
    ids |= {env_id: env_id for env_id in env_ids}
    subjects = {
        (name, stream): throughput.subject(registry.make(env_id, **overrides), stream)
        for name, env_id in ids.items()
        for stream in streams or throughput.STREAMS
    }
    batches = batches or (throughput.usual_batch(),)
    cases = list(itertools.product(subjects, batches))
    rows, lines = [], []
    with runtime.progress(cases, lambda case: f"{' '.join(case[0])} × {case[1]}") as pending:
        for (name, stream), batch in pending:
            found = throughput.measure(subjects[name, stream], batch, steps, runs)
            rows.append(
                {
                    "env": name,
                    "actions": stream,
                    **dataclasses.asdict(found),
                    "hardware": throughput.hardware(),
                }
            )
            lines.append(
                (
                    name,
                    stream,
                    str(found.batch),
                    f"{found.steps_per_second / 1e6:.3f}",
                    f"{found.reset_share:.1%}",
                    f"{found.compile_seconds:.1f}",
                    f"{found.peak_bytes / 1e6:.1f}",
                )
            )
    if runtime.is_first_process():
        if out is not None:
            files.write_rows(out, rows)
        click.echo(f"{text_table([_HEADER, *lines])}\n{throughput.hardware()}")
