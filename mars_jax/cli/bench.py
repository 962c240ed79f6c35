"""`mars-jax bench` measures steps a second."""

import itertools
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.host import files


@click.command("bench")
@options.tiers
@click.option("--env", "env_ids", multiple=True, metavar="ID", help="A registered id. Repeatable.")
@options.count(
    "--batch",
    "batches",
    most=2**26,
    multiple=True,
    help="Episodes at once. Repeatable.  [default: by the device and the map]",
)
@click.option(
    "--actions",
    "streams",
    multiple=True,
    metavar="STREAM",
    help="uniform, or safe to avoid most crashes.  [default: both]",
)
@options.count("--steps", most=10**6, default=100, help="Steps in one timed run.")
@options.count("--runs", most=1000, default=5, help="Timed runs; their median counts.")
@options.rows_out
@options.overrides
@options.cluster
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
    from mars_jax.evaluation.playing import throughput
    from mars_jax.evaluation.tables import text_table

    if "step_api" in overrides:
        raise ValueError("bench times the five-value step, so step_api cannot be set")
    played = tasks.check_tiers(tiers or None) if tiers or not env_ids else []
    ids = {tier: tasks.TIERS[tier] for tier in played}
    ids |= {env_id: env_id for env_id in env_ids}
    envs = {name: registry.make(env_id, **overrides) for name, env_id in ids.items()}
    subjects = {
        (name, stream): throughput.subject(env, stream)
        for name, env in envs.items()
        for stream in streams or throughput.STREAMS
    }
    batches = batches or (throughput.usual_batch(max(env.game.cells for env in envs.values())),)
    cases = list(itertools.product(subjects, batches))
    rows = []
    hardware = throughput.hardware()
    with runtime.progress(cases, lambda case: f"{' '.join(case[0])} × {case[1]}") as pending:
        for (name, stream), batch in pending:
            found = throughput.measure(subjects[name, stream], batch, steps, runs)
            rows.append({"env": name, "actions": stream, **vars(found), "hardware": hardware})
    if runtime.is_first_process():
        if out is not None:
            files.write_rows(out, rows)
        lines = [list(_printed(row).values()) for row in rows]
        click.echo(f"{text_table([list(_printed(rows[0])), *lines])}\n{hardware}")


def _printed(row: dict[str, Any]) -> dict[str, str]:
    return {name: str(row[name]) for name in ("env", "actions", "batch")} | {
        "M steps/s": f"{row['steps_per_second'] / 1e6:.3f}",
        "resets": f"{row['reset_share']:.1%}",
        "compile s": f"{row['compile_seconds']:.1f}",
        "peak MB": f"{row['peak_bytes'] / 1e6:.1f}",
    }
