"""`mars-jax eval`."""

import functools
import itertools
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import Lineup, lineup_options
from mars_jax.cli.selection import Selection, selection_options
from mars_jax.host import files


@click.command("eval")
@lineup_options
@options.tiers
@options.split
@options.per_tier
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
    help="Also report the moves to this coverage, such as 0.9. Repeatable.",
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
    if transcripts and (selection.env_id or selection.maps.paths or len(lineup.names) > 1):
        raise ValueError("--transcripts is for one agent on the tasks, without --env or --map")
    if not transcripts:
        options.unused("it is for --transcripts", *wording)
    if out is None:
        options.unused("it is for --out", "no_curves")
    runtime.start_jax(all_cores=True, cluster=more)
    from mars_jax.evaluation.measures import measures_of
    from mars_jax.evaluation.results import Results
    from mars_jax.evaluation.study import table

    players = lineup.load()
    suites = [selection.suites(player.checkpoint) for player in players]
    if transcripts:
        from mars_jax.adapters.transcripts import transcripts as chats_of

        first = suites[0][0].episodes[0]
        chats: Any = functools.partial(chats_of, **wording, **first.columns.get("rules", {}))
        chats(first.name, "")  # Bad options fail before the long work.
    count = sum(
        len(suite.episodes) * len(player.policies)
        for player, each in zip(players, suites, strict=True)
        for suite in each
    )
    recorded = {
        "record_moves": moves or bool(transcripts),
        "curves": out is not None and not no_curves,
        "milestones": milestones,
    }
    rows: list[Any] = []
    with runtime.episode_progress(count) as progress:
        for player, each in zip(players, suites, strict=True):
            play = functools.partial(player.play, each, lineup.key, progress=progress, **recorded)
            rows += runtime.interruptible(play).episodes
    if not runtime.is_first_process():
        return
    if out is not None:
        kept = [{k: v for k, v in row.items() if moves or k != "moves"} for row in rows]
        files.write_rows(out, kept)
    if transcripts:
        with runtime.progress(rows, lambda row: row["task"]) as played:
            each_chats = (chats(row["task"], row["moves"]) for row in played)
            files.write_rows(transcripts, itertools.chain.from_iterable(each_chats))
    # Last, so that a closed pipe loses nothing.
    results = Results(rows)
    click.echo(results if len(players) == 1 else table(results, measures=measures_of(rows)))
