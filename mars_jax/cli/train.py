"""`mars-jax train`."""

import json
from typing import Any

import click

from mars_jax._host import checks
from mars_jax.cli import options, runtime


@click.command("train")
@click.option("--tier", metavar="TIER", help="small (the default), medium or large.")
@options.env_id
@click.option(
    "--out", metavar="FOLDER", help="For checkpoints, metrics and the plot.  [default: runs/NAME]"
)
@click.option("--steps", type=int, metavar="N", help="Environment steps.  [default: by map size]")
@click.option(
    "--ppo",
    "tuning",
    multiple=True,
    metavar="SETTING=VALUE",
    callback=options.keywords,
    help="Such as learning_rate=3e-4 or mask=False. Repeatable.",
)
@click.option("--init", metavar="PATH", help="Start from the weights of this run or checkpoint.")
@click.option("--resume", is_flag=True, help="Go on with the run in --out, as it was set up.")
@options.seed
@options.overrides
def command(
    tier: str | None,
    env_id: str | None,
    out: str | None,
    steps: int | None,
    tuning: dict[str, Any],
    init: str | None,
    resume: bool,
    seed: int,
    overrides: dict[str, Any],
) -> None:
    """Train PPO on key-drawn terrain."""
    if tier and env_id:
        raise ValueError("give --tier or --env, not both")
    runtime.start_jax(all_cores=True)
    from mars_jax import tasks
    from mars_jax.agents import training

    chosen = env_id or tasks.TIERS[checks.choice("tier", tier or "small", tasks.TIERS)]
    folder = out or f"runs/{env_id or tier or 'small'}"
    tuning |= {} if steps is None else {"total_steps": steps}
    if resume:
        run = training.Run.resume(folder)
        plan = run.plan
        # The first command may be repeated with --resume, but it may not ask for anything else.
        same = {
            "environment": not (tier or env_id) or chosen == plan.env_id,
            "--set": not overrides or json.loads(json.dumps(overrides)) == plan.overrides,
            "--steps or --ppo": plan.settings.replace(**tuning) == plan.settings,
            "--seed": seed in (0, plan.seed),
            "--init": init in (None, plan.init),
        }
        if changed := [name for name, holds in same.items() if not holds]:
            raise ValueError(
                f"the run in {folder} began with another {changed[0]}, "
                "and a resumed run cannot change"
            )
        run.save()  # A kill may have come between the checkpoint and the other files.
    else:
        settings = training.default_settings(chosen, **overrides).replace(**tuning)
        run = training.Run.start(folder, training.Plan(chosen, overrides, settings, seed, init))
    with runtime.progress(range(run.reports_left), lambda _: _status(run.metrics)) as reports:
        for _ in reports:
            run.advance()
    run.plot()
    click.echo(f"{_status(run.metrics)}\nEvaluate it with: mars-jax eval --agent {folder}")


def _status(metrics: list[dict[str, Any]]) -> str:
    if not metrics:
        return "compiling"
    last = metrics[-1]
    status = f"{last['steps']:,} steps, {last['reward']:.2f} reward per step"
    if last["success"] is not None:
        status += f", {last['success']:.0%} success in {last['moves']:.1f} moves"
    return status
