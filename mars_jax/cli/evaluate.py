"""`mars-jax eval`."""

import functools
from typing import Any

import click

from mars_jax._host import files
from mars_jax.cli import options, runtime
from mars_jax.cli._maps import Maps, map_options


@click.command("eval")
@options.agent
@options.tiers
@options.split
@options.env_id
@map_options
@options.episodes
@options.rows_out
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
@click.option("--history", type=click.IntRange(1), metavar="N", help="The most moves in one chat.")
@options.view
@options.layout
@options.network
@options.seed
@options.overrides
@runtime.cluster_options
def command(
    agent: str,
    network: str | None,
    tiers: tuple[str, ...],
    split: str,
    env_id: str | None,
    maps: Maps,
    episodes: int | None,
    out: str | None,
    moves: bool,
    milestones: tuple[float, ...],
    transcripts: str | None,
    style: str,
    history: int | None,
    view: str,
    layout: str,
    seed: int,
    overrides: dict[str, Any],
    **cluster: Any,
) -> None:
    """Play every task and print a table per tier."""
    if moves and out is None:
        raise ValueError("--moves needs --out FILE")
    if transcripts and (env_id or maps.paths):
        raise ValueError("--transcripts is for the tasks, without --env or --map")
    if not transcripts:
        options.unused("it is for --transcripts", "style", "history", "view", "layout")
    runtime.start_jax(all_cores=True, cluster=cluster)
    import jax

    from mars_jax.adapters.transcripts import transcripts as chats_of
    from mars_jax.evaluation._playing import play_all
    from mars_jax.evaluation.results import Results

    suites = options.load_suites(split, tiers, env_id, maps, episodes, overrides)
    policy = options.load_player(agent, network, suites)
    chats: Any = functools.partial(
        chats_of, style=style, history=history, view=view, layout=layout, **maps.keywords(overrides)
    )
    if transcripts:
        chats(suites[0].names[0], "")  # Bad options fail before the long work.
    count = sum(len(suite.names) for suite in suites)
    with runtime.episode_progress(count) as progress, options.blaming(agent):
        recorded = moves or bool(transcripts)
        play = functools.partial(
            play_all,
            policy,
            suites,
            jax.random.key(seed),
            recorded,
            progress=progress,
            milestones=milestones,
        )
        rows = runtime.interruptible(play).episodes
    if not runtime.is_first_process():
        return
    if out is not None:
        files.write_rows(
            out, [{k: v for k, v in row.items() if moves or k != "moves"} for row in rows]
        )
    if transcripts:
        with runtime.progress(rows, lambda row: row["task"]) as played:
            files.write_rows(
                transcripts, (chat for row in played for chat in chats(row["task"], row["moves"]))
            )
    click.echo(Results(rows))  # Last, so that a closed pipe loses nothing.
