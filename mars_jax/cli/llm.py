"""`mars-jax llm`."""

import sys
from typing import Any

import click

from mars_jax._host import checks, files
from mars_jax.cli import options, runtime


@click.command("llm")
@click.option("--model", required=True, help="As Inspect AI names it: PROVIDER/MODEL.")
@options.tiers
@options.split
@click.option("--per-tier", type=int, metavar="N", help="Play only each tier's first N tasks.")
@click.option("--task", "task_ids", multiple=True, metavar="ID", help="Play this task. Repeatable.")
@click.option("--history", default=4, help="Exchanges that the model sees after the prompt.")
@click.option("--patience", default=5, help="Turns in a row allowed without a valid call.")
@click.option("--retries", default=5, help="Repeats of a failed request to the model.")
@options.layout
@options.reward
@options.rows_out
@click.option("--log-dir", default="logs", help="Where Inspect AI keeps its log.")
def command(
    model: str,
    tiers: tuple[str, ...],
    task_ids: tuple[str, ...],
    out: str | None,
    log_dir: str,
    **settings: Any,
) -> None:
    """Evaluate a language model, with Inspect AI."""
    runtime.start_jax(cpu_only=True)
    inspect_task = checks.extra("mars_jax.adapters.inspect_task", "llm")
    import inspect_ai

    from mars_jax.evaluation.results import Results

    task = inspect_task.mars_explorer(list(tiers) or None, task_ids=list(task_ids), **settings)
    display: Any = None if sys.stdout.isatty() else "none"
    try:
        (log,) = inspect_ai.eval(task, model, log_dir=log_dir, fail_on_error=False, display=display)
    except Exception as error:  # Inspect has many types for a bad name, key or missing package.
        raise ValueError(f"cannot run {model}: {error}") from error
    if rows := inspect_task.rows(log):
        if out is not None:
            files.write_rows(out, rows)
        click.echo(Results(rows))
    if failed := len(task.dataset) - len(rows):
        errors = [*filter(None, [*(sample.error for sample in log.samples or []), log.error])]
        cause = errors[0].message[:200] if errors else "it was stopped"
        raise ValueError(
            f"{failed} task(s) have no row: {cause}. "
            f"Resume with `inspect eval-retry {log.location}`"
        )
