"""`mars-jax llm` evaluates a language model."""

import dataclasses
import itertools
import json
import sys
from pathlib import Path
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.selection import Maps, map_options
from mars_jax.host import checks, files
from mars_jax.migrations.rows import upgrade_command

_LIMITS = ("message_limit", "token_limit", "time_limit", "max_tokens")


@click.command("llm")
@click.option("--model", help="As Inspect AI names it: PROVIDER/MODEL.")
@click.option("--from-log", metavar="FILE", help="Play nothing, and read the rows of this log.")
@options.tiers
@options.split
@options.per_tier
@click.option("--task", "task_ids", multiple=True, metavar="ID", help="Play this task. Repeatable.")
@options.private_seeds("--seed", "--private")
@map_options
@click.option("--rollouts", "--epochs", default=1, help="How often each task is played.")
@click.option("--temperature", type=float, help="[default: the provider's]")
@click.option("--history", default=4, help="Exchanges that the model sees after the prompt.")
@click.option("--patience", default=5, help="Turns in a row allowed without a valid call.")
@click.option("--retries", default=5, help="Repeats of a failed request to the model.")
@options.count("--message-limit", help="Cut an episode off at this many messages.")
@options.count("--token-limit", help="Likewise, at this many tokens.")
@options.count("--time-limit", help="Likewise, after this many seconds.")
@options.count("--max-tokens", help="In one answer of the model.")
@options.text_tool
@click.option("--plain", is_flag=True, help="Offer no tools, and read the moves from the text.")
@click.option("--out", metavar="FILE", help="A .jsonl or .csv, which gets each row as it ends.")
@click.option("--resume", is_flag=True, help="Play only the episodes that --out lacks.")
@options.count("--concurrency", help="Episodes at once.  [default: Inspect's]")
@click.option("--log-dir", default="logs", help="Where Inspect AI keeps its log.")
def command(
    model: str | None, from_log: str | None, out: str | None, resume: bool, **settings: Any
) -> None:
    """Evaluate a language model, with Inspect AI."""
    if resume and not out:
        raise ValueError("--resume needs the --out FILE of the run that was interrupted")
    if out and files.check_output(out, files.ROW_SUFFIXES).exists() and not (resume or from_log):
        raise ValueError(f"{out} exists; go on with it by --resume, or choose another name")
    if resume and (first := _FirstCommand(str(out))).path.exists() and not (model or from_log):
        return first.repeat()
    if (model is None) == (from_log is None):
        raise ValueError("give either --model, or --from-log FILE")
    runtime.start_jax(cpu_only=True)
    inspect_task = checks.extra("mars_jax.adapters.inspect_task", "llm")
    from mars_jax.evaluation.results import Results
    from mars_jax.evaluation.row_log import RowLog

    row_log = RowLog(out) if out else None
    if from_log:
        options.unused("--from-log plays nothing", "resume", "paths", "start", *settings)
        log = _read(Path(from_log).expanduser())
    else:
        models = {row.get("model") for row in row_log.rows()} if row_log else set()
        if models and model not in models:
            raise ValueError(f"{out} holds the rows of {models.pop()}, not of {model}")
        try:
            log = _play(inspect_task, model, out, **settings)
        except inspect_task.AllPlayedError:
            return click.echo(Results(RowLog(str(out)).rows()))

    rows = inspect_task.rows(log)
    failures = _failures(log, rows)
    if row_log:
        row_log.add_missing(rows, _identity)
        rows = row_log.rows()
    if rows:
        click.echo(Results(rows))
    if failures:
        errors = [*filter(None, [*(sample.error for sample in log.samples or []), log.error])]
        cause = errors[0].message[:200] if errors else "it was stopped"
        advice = f"`inspect eval-retry {log.location}`, and give its new log to --from-log"
        if out and not from_log:
            advice = "--resume"
        raise ValueError(f"{failures} task(s) have no row: {cause}. Resume with {advice}")


def _failures(log: Any, rows: list[dict[str, Any]]) -> int:
    """The episodes of a log that have no row, but for those that an earlier run had played."""
    epochs = range(1, (log.eval.config.epochs or 1) + 1)
    wanted = set(itertools.product(log.eval.dataset.sample_ids or [], epochs))
    wanted -= {(x.id, epoch) for x in log.samples or [] for epoch in x.metadata.get("done", ())}
    return len(wanted - {(row["task"], row["epoch"]) for row in rows})


def _identity(row: dict[str, Any]) -> str:
    names = "model", "task", "map", "start", "rules", "protocol", "epoch", "moves", "termination"
    return json.dumps([row.get(name) for name in names], sort_keys=True)


@dataclasses.dataclass(frozen=True)
class _FirstCommand:
    """The options of a run, kept beside its rows so that `--resume --out FILE` needs no others."""

    out: str

    @property
    def path(self) -> Path:
        return Path(f"{self.out}.command.json").expanduser()

    def save(self) -> None:
        with files.replacing(self.path) as scratch:
            scratch.write_text(json.dumps(click.get_current_context().params))

    def repeat(self) -> None:
        context = click.get_current_context()
        stored = upgrade_command(json.loads(self.path.read_text()))
        given = {name: x for name, x in context.params.items() if options.was_given(name)}
        tupled = {name: tuple(x) if isinstance(x, list) else x for name, x in stored.items()}
        context.invoke(command, **tupled | given)


def _play(
    inspect_task: Any,
    model: Any,
    out: str | None,
    maps: Maps,
    concurrency: int | None,
    log_dir: str,
    **settings: Any,
) -> Any:
    import inspect_ai

    if maps.start == "random" or (maps.start and not maps.paths):
        raise ValueError("here --start is X,Y on a --map")
    task = inspect_task.mars_explorer(
        seeds=list(settings.pop("private_seeds")),
        limits={name: settings.pop(name) for name in _LIMITS},
        maps=list(maps.paths),
        map_options=maps.reading | {"start": maps.start},
        out=out,
        agent=model,
        **settings,
    )
    if out:
        _FirstCommand(out).save()
    display: Any = None if sys.stdout.isatty() else "none"
    at_once: Any = {"max_samples": concurrency, "max_connections": concurrency}
    try:
        logs = inspect_ai.eval(
            task, model, log_dir=log_dir, fail_on_error=False, display=display, **at_once
        )
    except Exception as error:  # Inspect has many types for a bad name, key or missing package.
        raise ValueError(f"cannot run {model}: {error}") from error
    if not logs or logs[0].status == "cancelled":
        raise click.Abort("(go on with --resume)" if out else "")
    return logs[0]


def _read(path: Path) -> Any:
    from inspect_ai.log import read_eval_log

    try:
        log = read_eval_log(path)
    except Exception as error:
        raise ValueError(f"cannot read {path} as a log of Inspect AI: {error}") from error
    if "mars_explorer" not in log.eval.task:
        raise ValueError(f"{path} is a log of {checks.brief(log.eval.task)}, not of mars_explorer")
    return log
