"""`mars-jax record`."""

import dataclasses

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import Lineup, blaming, lineup_options
from mars_jax.cli.selection import Selection, selection_options
from mars_jax.host import checks

_MOST_ON_A_SHEET = 400


@click.command("record")
@click.argument("task_ids", nargs=-1, metavar="[TASK]...")
@selection_options
@options.out(".gif", ".mp4", ".png", required=True, help="A .gif, an .mp4, or a .png of many.")
@lineup_options
@click.option("--moves", metavar="MOVES", help="Film these moves, such as RRD, not an agent's.")
@click.option("--mode", default="world", metavar="MODE", help="A picture mode of env.render.")
@click.option("--scale", type=click.IntRange(1, 64), help="Pixels to a cell.")
@click.option("--fps", default=12, type=click.IntRange(1, 50), help="Frames a second.")
def command(
    selection: Selection,
    out: str,
    lineup: Lineup,
    moves: str | None,
    mode: str,
    scale: int | None,
    fps: int,
) -> None:
    """Film an episode, or draw a contact sheet of many."""
    if len(lineup.names) > 1:
        raise ValueError(f"--agent is given {len(lineup.names)} times; give it once")
    is_sheet = out.lower().endswith(".png")
    if is_sheet and moves is not None:
        raise ValueError("--moves needs a .gif or an .mp4")
    if is_sheet:
        options.unused("a contact sheet does not move", "fps")
    if not selection.task_ids:
        count = 1 if selection.episodes is None else selection.episodes
        checks.integer("the number of episodes", count, 1, _MOST_ON_A_SHEET)
        selection = dataclasses.replace(selection, episodes=count)
    runtime.start_jax()
    from mars_jax import evaluation, render
    from mars_jax.evaluation.playing import films, letters
    from mars_jax.render import media

    (player,) = lineup.load()
    if not player.checkpoint or selection.task_ids or selection.maps.paths or selection.env_id:
        selection.check_one_source()
    suites, key = selection.suites(player.checkpoint), lineup.key
    count, game = sum(len(suite.episodes) for suite in suites), suites[0].game
    checks.integer("the number of episodes", count, 1, _MOST_ON_A_SHEET)
    if count > 1 and not is_sheet:
        raise ValueError("a film shows one episode; name a .png for a contact sheet of many")
    checks.choice("mode", mode, render.picture_modes(game))
    if moves is None:
        with blaming(player.name):
            policy = player.policy_for(suites[0])
            played = [(suite, evaluation.play_suite(policy, suite, key, True)) for suite in suites]
        moves = played[0][1][0]["moves"]
    else:
        by_chance = suites[0].params.ray_dropout or not game.ends
        options.unused("--moves are filmed as they are", "agents", *["seed"] * (not by_chance))
    if is_sheet:
        media.save_picture(out, films.sheet(played, mode, scale, key))
    else:
        moves = letters.parse_moves(moves, team=bool(game.action_shape))
        media.save_film(out, films.frames(suites[0], moves, mode, key=key, scale=scale), fps)
    click.echo(f"Wrote {out}")
