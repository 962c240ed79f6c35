"""`mars-jax eval` plays agents and prints their scores."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import Lineup, choices_of, lineup_options
from mars_jax.cli.selection import Selection, selection_options
from mars_jax.host import files

if TYPE_CHECKING:
    from mars_jax.evaluation.measures import Row
    from mars_jax.evaluation.playing.choice import Choice

_ONLY_THE_TASKS = "--transcripts is for one agent on the tasks, without --env or --map"


@click.command("eval")
@lineup_options
@options.tiers
@options.split
@options.per_tier
@options.private_seeds("--private")
@selection_options
@options.rows_out
@click.option("--no-curves", is_flag=True, help="Leave each episode's curve out of the rows.")
@click.option("--moves", is_flag=True, help="Add each episode's moves to the rows, for replay.")
@click.option(
    "--milestone",
    "milestones",
    multiple=True,
    type=float,
    metavar="SHARE",
    help="Also report the moves and the path to this coverage, such as 0.9. Repeatable.",
)
@click.option(
    "--transcripts",
    metavar="FILE",
    callback=options.output(".jsonl"),
    help="Write the episodes as chats, to a .jsonl file.",
)
@click.option("--style", default="openai", help="Of the chats: openai, transformers or text.")
@options.count("--history", help="The most moves in one chat.")
@options.view
@options.layout
@options.cluster
def command(
    lineup: Lineup,
    selection: Selection,
    out: str | None,
    no_curves: bool,
    moves: bool,
    milestones: tuple[float, ...],
    transcripts: str | None,
    **more: Any,
) -> None:
    """Play the tasks, an --env or a --map, and print a table."""
    wording = {name: more.pop(name) for name in ("style", "history", "view", "layout")}
    if moves and out is None:
        raise ValueError("--moves needs --out FILE")
    if transcripts and len(lineup.agents) > 1:
        raise ValueError(_ONLY_THE_TASKS)
    if not transcripts:
        options.unused("it is for --transcripts", *wording)
    if out is None:
        options.unused("it is for --out", "no_curves")
    runtime.start_jax(all_cores=True, cluster=more)
    from mars_jax.evaluation.measures import measures_of
    from mars_jax.evaluation.results import Results
    from mars_jax.evaluation.study import table

    players = lineup.load()
    choices = choices_of(players, selection)
    suites = [choice.suites() for choice in choices]
    chats_of = _chats(choices[0], wording) if transcripts else None
    recorded = {
        "record_moves": moves or bool(transcripts),
        "curves": out is not None and not no_curves,
        "milestones": milestones,
    }
    count = sum(
        len(suite.episodes) * len(player.policies)
        for player, each in zip(players, suites, strict=True)
        for suite in each
    )

    rows: list[Row] = []
    with runtime.episode_progress(count) as progress:
        for player, each in zip(players, suites, strict=True):
            play = functools.partial(player.play, each, lineup.key, progress=progress, **recorded)
            rows += runtime.interruptible(play)
            if out is not None and runtime.is_first_process():  # The next agent may fail.
                _save(out, rows, moves)
    if not runtime.is_first_process():
        return
    if transcripts and chats_of:
        with runtime.progress(rows, lambda row: row["task"]) as played:
            files.write_rows(transcripts, itertools.chain.from_iterable(map(chats_of, played)))
    # Last, so that a closed pipe loses nothing.
    results = Results(rows)
    if len(players) == 1:
        return click.echo(results)
    of_agents = [measures_of(each.episodes) for each in results.by_agent().values()]
    click.echo(table(results, measures=dict.fromkeys(itertools.chain(*of_agents))))


def _save(out: str, rows: list["Row"], with_moves: bool) -> None:
    from mars_jax.evaluation import row_files

    unwanted = () if with_moves else ("moves",)
    row_files.write(out, ({k: v for k, v in row.items() if k not in unwanted} for row in rows))


def _chats(choice: "Choice", wording: dict[str, Any]) -> Callable[["Row"], list["Row"]]:
    """A function from a row to its transcripts. Bad options fail now, before the long work."""
    from mars_jax.adapters.transcripts import transcripts

    if choice.env_id is not None or choice.levels is not None:
        raise ValueError(_ONLY_THE_TASKS)
    options: dict[str, Any] = {**wording, **choice.overrides}
    write: Callable[..., list[Row]] = functools.partial(transcripts, **options)
    write(choice.tasks()[0], "")

    def chats_of(row: "Row") -> list["Row"]:
        played = {name: row[name] for name in ("agent", "run", "rules", "seed") if name in row}
        return [chat | played for chat in write(row["task"], row["moves"])]

    return chats_of
