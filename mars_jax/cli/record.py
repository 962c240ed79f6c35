"""`mars-jax record`."""

from typing import Any

import click

from mars_jax._host import checks
from mars_jax.cli import options, runtime
from mars_jax.cli._maps import Maps, map_options

_MOST_ON_A_SHEET = 400


@click.command("record")
@click.argument("task_ids", nargs=-1, metavar="[TASK]...")
@map_options
@options.env_id
@options.episodes
@click.option(
    "--out",
    required=True,
    metavar="FILE",
    callback=options.output(".gif", ".mp4", ".png"),
    help="A .gif or .mp4 of one episode, or a .png contact sheet of many.",
)
@options.agent
@click.option("--moves", metavar="MOVES", help="Film these moves, such as RRD, not an agent's.")
@click.option("--mode", default="world", metavar="MODE", help="A picture mode of env.render.")
@click.option("--scale", type=click.IntRange(1, 64), help="Pixels to a cell.")
@click.option("--fps", default=12, type=click.IntRange(1, 50), help="Frames a second.")
@options.network
@options.seed
@options.overrides
def command(
    task_ids: tuple[str, ...],
    maps: Maps,
    env_id: str | None,
    episodes: int | None,
    out: str,
    agent: str,
    network: str | None,
    moves: str | None,
    mode: str,
    scale: int | None,
    fps: int,
    seed: int,
    overrides: dict[str, Any],
) -> None:
    """Film an episode, or draw a contact sheet of many."""
    is_sheet = out.lower().endswith(".png")
    if sum(map(bool, (task_ids, maps.paths, env_id))) != 1:
        raise ValueError("give a TASK, such as mars_small_0000, or --map FILE, or --env ID")
    if task_ids and episodes is not None:
        raise ValueError("--episodes goes with --map or --env; for more tasks, name them")
    if is_sheet and moves is not None:
        raise ValueError("--moves needs a .gif or an .mp4")
    count = checks.integer(
        "the number of episodes",
        len(task_ids) or (1 if episodes is None else episodes),
        1,
        _MOST_ON_A_SHEET,
    )
    runtime.start_jax()
    import jax

    from mars_jax import evaluation, render, tasks
    from mars_jax.evaluation import films, replay
    from mars_jax.render import media

    if task_ids:
        chosen = [tasks.get_task(name) for name in task_ids]
        groups = ([task for task in chosen if task.tier == tier] for tier in tasks.TIERS)
        suites = [
            evaluation.task_suite(group, maps.keywords(overrides)) for group in groups if group
        ]
    else:
        suites = options.load_suites("train", (), env_id, maps, count, overrides)
    checks.integer(
        "the number of episodes", sum(len(suite.names) for suite in suites), 1, _MOST_ON_A_SHEET
    )
    if not is_sheet and (len(suites) > 1 or len(suites[0].names) > 1):
        raise ValueError("a film shows one episode; name a .png for a contact sheet of many")
    if is_sheet:
        options.unused("a contact sheet does not move", "fps")
    by_chance = suites[0].params.ray_dropout or not suites[0].stage.game.ends
    if moves is not None:
        options.unused("--moves are filmed as they are", "agent", *["seed"] * (not by_chance))
    checks.choice("mode", mode, render.picture_modes(suites[0].config.game()))
    key = jax.random.key(seed)
    if moves is None:
        policy = options.load_player(agent, network, suites)
        with options.blaming(agent):
            played = [(suite, evaluation.play_suite(policy, suite, key, True)) for suite in suites]
        moves = played[0][1][0]["moves"]
    if is_sheet:
        media.save_picture(out, films.sheet(played, mode, scale, key))
    else:
        media.save_film(
            out,
            films.frames(
                suites[0],
                replay.parse_moves(moves, bool(suites[0].stage.game.action_shape)),
                mode,
                key=key,
                scale=scale,
            ),
            fps,
        )
    click.echo(f"Wrote {out}")
