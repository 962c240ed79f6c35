"""`mars-jax replay` scores recorded moves again."""

import sys
from typing import TYPE_CHECKING, Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.selection import Maps, map_options
from mars_jax.host import checks, files

if TYPE_CHECKING:
    from mars_jax.evaluation.playing.recordings import Recording
    from mars_jax.evaluation.results import Results

_FILMS = (".gif", ".mp4")
_MOST_MESSAGES = 50


@click.command("replay")
@click.argument("file")
@options.count("--row", help="Replay only the file's Nth episode.")
@map_options
@options.overrides
@click.option("--text", is_flag=True, help="Print the map before the first move and after each.")
@options.out(
    *files.ROW_SUFFIXES, *_FILMS, help="The rows, as .jsonl or .csv, or a film, as .gif or .mp4."
)
@options.film
def command(
    file: str,
    row: int | None,
    maps: Maps,
    overrides: dict[str, Any],
    text: bool,
    out: str | None,
    fps: int,
    **drawing: Any,
) -> None:
    """Score the moves recorded in FILE again, and perhaps show or film them.

    FILE is JSON Lines or CSV with `task`, `moves` and perhaps scores, such as `return`. If any
    is wrong, the exit status is 1. For rows on your own maps, give those maps again.
    """
    is_film = out is not None and out.lower().endswith(_FILMS)
    if not is_film:
        options.unused("it is for a film", "fps", *drawing)
    options.unused("each row has its own start", "start")
    runtime.start_jax()
    from mars_jax import registry
    from mars_jax.evaluation.playing import films, recordings, replay
    from mars_jax.render import media

    recorded = recordings.read_recordings(file)
    if row is not None:
        recorded = [recorded[checks.integer("row", row, 1, len(recorded)) - 1]]
    if is_film and len(recorded) > 1:
        raise ValueError(f"a film shows one episode; choose one of {len(recorded)} with --row")
    env_ids = {str(each.row.get("env")) for each in recorded} & registry.ENV_CONFIGS.keys()
    levels = maps.for_replay(env_ids) if maps.paths else None
    results = replay.replay(recorded, levels, **overrides)

    known_maps = recordings.by_id(levels)
    for recording in recorded if text or is_film else ():
        suite = recordings.suite_of(recording, known_maps, overrides)
        key = replay.key_of(recording)
        for screen in films.screens(suite, recording.moves, key) if text else ():
            click.echo(f"{screen}\n")
        if is_film:
            frames = films.frames(suite, recording.moves, key=key, **drawing)
            media.save_film(str(out), frames, fps)
    if out is not None and not is_film:
        results.save(out)
    click.echo(results)
    _report(recorded, results)


def _report(recorded: list["Recording"], results: "Results") -> None:
    from mars_jax.evaluation.playing.replay import false_claims

    mismatches = false_claims(recorded, results)
    overruns = [
        f"{found.place}: {row['ignored_moves']} move(s) after the end were ignored"
        for found, row in zip(recorded, results.episodes, strict=True)
        if "ignored_moves" in row
    ]
    for message in overruns[:_MOST_MESSAGES] + mismatches[:_MOST_MESSAGES]:
        click.echo(checks.printable(message))
    if claims := sum(bool(recording.claims) for recording in recorded):
        click.echo(f"{len(mismatches)} of {claims} claimed results differ.")
    if mismatches:
        sys.exit(1)
