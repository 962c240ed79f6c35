"""`mars-jax eval`."""

from typing import Any

import click

from mars_jax._host import files
from mars_jax.cli import options, runtime


@click.command("eval")
@options.agent
@options.tiers
@options.split
@options.env_id
@options.map_file
@options.episodes
@options.rows_out
@click.option("--moves", is_flag=True, help="Add each episode's moves to the rows, for replay.")
@click.option(
    "--transcripts",
    metavar="FILE",
    callback=options.output(".jsonl"),
    help="Write the episodes as chats, to a .jsonl file.",
)
@options.seed
@options.overrides
@runtime.cluster_options
def command(
    agent: str,
    tiers: tuple[str, ...],
    split: str,
    env_id: str | None,
    map_file: str | None,
    episodes: int | None,
    out: str | None,
    moves: bool,
    transcripts: str | None,
    seed: int,
    overrides: dict[str, Any],
    **cluster: Any,
) -> None:
    """Play every task and print a table per tier."""
    if moves and out is None:
        raise ValueError("--moves needs --out FILE")
    if transcripts and (env_id or map_file or overrides):
        raise ValueError(
            "--transcripts is for the tasks as they are, without --env, --map or --set"
        )
    if transcripts and transcripts == out:
        raise ValueError("--transcripts and --out need different files")
    runtime.start_jax(all_cores=True, cluster=cluster)
    import jax

    from mars_jax import evaluation
    from mars_jax.adapters.text_episode import transcript
    from mars_jax.evaluation.results import Results

    policy = options.load_agent(agent)
    suites = options.load_suites(split, tiers, env_id, map_file, episodes, overrides)
    with runtime.progress(suites, lambda suite: suite.tier) as pending, options.blaming(agent):
        recorded = moves or bool(transcripts)
        rows = evaluation._play_all(policy, pending, jax.random.key(seed), recorded).episodes
    if not runtime.is_first_process():
        return
    click.echo(Results(rows))
    if out is not None:
        files.write_rows(
            out, [{k: v for k, v in row.items() if moves or k != "moves"} for row in rows]
        )
    if transcripts:
        with runtime.progress(rows, lambda row: row["task"]) as played:
            files.write_rows(transcripts, (transcript(row["task"], row["moves"]) for row in played))
