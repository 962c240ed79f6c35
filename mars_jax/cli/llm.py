"""`mars-jax llm`."""

import sys
from pathlib import Path
from typing import Any

import click

from mars_jax._host import checks, files
from mars_jax.cli import options, runtime

_COUNT = click.IntRange(1)
_LIMITS = ("message_limit", "token_limit", "time_limit", "max_tokens")


@click.command("llm")
@click.option("--model", help="As Inspect AI names it: PROVIDER/MODEL.")
@click.option("--from-log", metavar="FILE", help="Play nothing, and read the rows of this log.")
@options.tiers
@options.split
@click.option("--per-tier", type=int, metavar="N", help="Play only each tier's first N tasks.")
@click.option("--task", "task_ids", multiple=True, metavar="ID", help="Play this task. Repeatable.")
@click.option("--rollouts", "--epochs", default=1, help="How often each task is played.")
@click.option("--temperature", type=float, help="[default: the provider's]")
@click.option("--history", default=4, help="Exchanges that the model sees after the prompt.")
@click.option("--patience", default=5, help="Turns in a row allowed without a valid call.")
@click.option("--retries", default=5, help="Repeats of a failed request to the model.")
@click.option("--message-limit", type=_COUNT, help="Cut an episode off at this many messages.")
@click.option("--token-limit", type=_COUNT, help="Likewise, at this many tokens.")
@click.option("--time-limit", type=_COUNT, help="Likewise, after this many seconds.")
@click.option("--max-tokens", type=_COUNT, help="In one answer of the model.")
@options.layout
@options.reward
@options.view
@options.drive
@click.option("--plain", is_flag=True, help="Offer no tools, and read the moves from the text.")
@options.rows_out
@click.option("--log-dir", default="logs", help="Where Inspect AI keeps its log.")
def command(model: str | None, from_log: str | None, out: str | None, **settings: Any) -> None:
    """Evaluate a language model, with Inspect AI."""
    if (model is None) == (from_log is None):
        raise ValueError("give either --model, or --from-log FILE")
    runtime.start_jax(cpu_only=True)
    inspect_task = checks.extra("mars_jax.adapters.inspect_task", "llm")
    from mars_jax.evaluation.results import Results

    if from_log:
        options.unused("--from-log plays nothing", *settings)
    log = _read(Path(from_log).expanduser()) if from_log else _play(inspect_task, model, **settings)
    if rows := inspect_task.rows(log):
        if out is not None:
            files.write_rows(out, rows)
        click.echo(Results(rows))
    errors = [*filter(None, [*(sample.error for sample in log.samples or []), log.error])]
    overflows = sum(inspect_task.OVERFLOW in error.message for error in errors)
    if rows and overflows:
        click.echo(f"Left out, as errors of the run: {overflows} in {inspect_task.OVERFLOW!r}.")
    if failed := len(log.eval.dataset.sample_ids or []) * (log.eval.config.epochs or 1) - len(rows):
        cause = errors[0].message[:200] if errors else "it was stopped"
        raise ValueError(
            f"{failed} task(s) have no row: {cause}. Resume with `inspect eval-retry "
            f"{log.location}`, and give its new log to --from-log"
        )


def _play(
    inspect_task: Any,
    model: Any,
    tiers: tuple[str, ...],
    task_ids: tuple[str, ...],
    log_dir: str,
    **settings: Any,
) -> Any:
    import inspect_ai

    limits = {name: settings.pop(name) for name in _LIMITS}
    task = inspect_task.mars_explorer(list(tiers) or None, task_ids=list(task_ids), **settings)
    display: Any = None if sys.stdout.isatty() else "none"
    try:
        return inspect_ai.eval(
            task, model, log_dir=log_dir, fail_on_error=False, display=display, **limits
        )[0]
    except Exception as error:  # Inspect has many types for a bad name, key or missing package.
        raise ValueError(f"cannot run {model}: {error}") from error


def _read(path: Path) -> Any:
    from inspect_ai.log import read_eval_log

    try:
        log = read_eval_log(path)
    except Exception as error:
        raise ValueError(f"cannot read {path} as a log of Inspect AI: {error}") from error
    if "mars_explorer" not in log.eval.task:
        raise ValueError(f"{path} is a log of {checks.brief(log.eval.task)}, not of mars_explorer")
    return log
