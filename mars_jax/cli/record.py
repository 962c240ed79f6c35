"""`mars-jax record` films episodes."""

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import Lineup, blaming, lineup_options, one_episode_each
from mars_jax.cli.selection import Selection, selection_options
from mars_jax.host import checks

_MOST_ON_A_SHEET = 400


@click.command("record")
@click.argument("task_ids", nargs=-1, metavar="[TASK]...")
@selection_options
@options.out(".gif", ".mp4", ".png", required=True, help="A .gif, an .mp4, or a .png of many.")
@lineup_options
@click.option("--moves", metavar="MOVES", help="Film these moves, such as RRD, not an agent's.")
@options.film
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
    if len(lineup.agents) > 1:
        raise ValueError(f"--agent is given {len(lineup.agents)} times; give it once")
    is_sheet = out.lower().endswith(".png")
    if is_sheet and moves is not None:
        raise ValueError("--moves needs a .gif or an .mp4")
    if is_sheet:
        options.unused("a contact sheet does not move", "fps")
    checks.optional(checks.integer)("episodes", selection.episodes, 1, _MOST_ON_A_SHEET)
    runtime.start_jax()
    from mars_jax import evaluation, render
    from mars_jax.evaluation.playing import films, letters
    from mars_jax.render import media

    (player,) = lineup.load()
    (choice,) = one_episode_each([player], selection)
    suites = choice.suites()
    key = lineup.key
    game = suites[0].game
    count = sum(len(suite.episodes) for suite in suites)
    checks.integer("the number of episodes", count, 1, _MOST_ON_A_SHEET)
    if count > 1 and not is_sheet:
        raise ValueError("a film shows one episode; name a .png for a contact sheet of many")
    checks.choice("mode", mode, render.picture_modes(game))
    if moves is None:
        with blaming(player.source):
            policy = player.policy_for(suites[0])
            played = [(suite, evaluation.play_suite(policy, suite, key, True)) for suite in suites]
        moves = played[0][1][0]["moves"]
    else:
        by_chance = suites[0].params.ray_dropout or not game.ends
        idle = [] if by_chance else ["seed"]
        options.unused("--moves are filmed as they are", "agents", "fallback", *idle)
        moves = letters.read(moves, game.num_actions, team=bool(game.action_shape))
    if is_sheet:
        media.save_picture(out, films.sheet(played, mode, scale, key))
    else:
        media.save_film(out, films.frames(suites[0], moves, mode, key=key, scale=scale), fps)
    click.echo(f"Wrote {out}")
