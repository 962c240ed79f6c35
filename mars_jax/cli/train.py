"""`mars-jax train`."""

import json
import shlex
from typing import Any

import click

from mars_jax._host import checks
from mars_jax.cli import options, runtime
from mars_jax.cli._maps import Maps, map_options


@click.command("train")
@click.option("--tier", metavar="TIER", help="small (the default), medium or large.")
@options.env_id
@map_options
@click.option("--tasks", "on_tasks", is_flag=True, help="Train on the tier's train split.")
@click.option("--levels", type=int, metavar="N", help="Train on the terrain of seeds 0 to N - 1.")
@click.option("--network", metavar="NAME", help="conv, gru, or your flax module as FILE.py:NAME.")
@click.option("--seeds", default=1, metavar="N", help="Train so many seeds in one program.")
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
    help="Such as learning_rate=3e-4 or anneal=False. Repeatable.",
)
@click.option(
    "--optimizer",
    metavar="NAME",
    help="One of optax's, such as adamw, or yours as FILE.py:NAME.  [default: Adam]",
)
@click.option("--init", metavar="PATH", help="Start from the weights of this run or checkpoint.")
@click.option("--resume", is_flag=True, help="Go on with the run in --out, as it was set up.")
@options.seed
@options.overrides
def command(
    tier: str | None,
    env_id: str | None,
    maps: Maps,
    on_tasks: bool,
    levels: int | None,
    network: str | None,
    seeds: int,
    out: str | None,
    steps: int | None,
    tuning: dict[str, Any],
    optimizer: str | None,
    init: str | None,
    resume: bool,
    seed: int,
    overrides: dict[str, Any],
) -> None:
    """Train PPO on fresh terrain, or on fixed levels."""
    if tier and env_id:
        raise ValueError("give --tier or --env, not both")
    sources = ["maps"] * bool(maps.paths) + ["tasks"] * on_tasks + [levels] * (levels is not None)
    if len(sources) > 1:
        raise ValueError("give one of --map, --tasks and --levels")
    runtime.start_jax(all_cores=True)
    from mars_jax import tasks
    from mars_jax.agents import training
    from mars_jax.core.level import stack_levels
    from mars_jax.tasks import _setups

    usual = "large" if maps.paths else "small"
    chosen = env_id or tasks.TIERS[checks.choice("tier", tier or usual, tasks.TIERS)]
    folder = out or f"runs/{env_id or tier or ('maps' if maps.paths else usual)}"
    tuning |= {} if steps is None else {"total_steps": steps}
    stacked = stack_levels(maps.load(overrides, chosen if tier else env_id)) if maps.paths else None
    overrides, module = maps.keywords(overrides), options.load_network(network)
    if stacked and not (tier or env_id or overrides.keys() & {"max_steps", "max_steps_in_episode"}):
        overrides |= {"max_steps": _setups.map_steps(stacked.shape)}
    own_optimizer = options.load_object(optimizer) if optimizer and ":" in optimizer else None
    with options.blaming(*filter(None, [network, optimizer])):
        if resume:
            run = training.Run.resume(folder, module, own_optimizer)
            plan = run.plan
            # The first command may be repeated with --resume, but it may ask for nothing else.
            same = {
                "environment": not (tier or env_id) or chosen == plan.env_id,
                "--set": not overrides or json.loads(json.dumps(overrides)) == plan.overrides,
                "--steps or --ppo": plan.settings.replace(**tuning) == plan.settings,
                "--seed": not options.was_given("seed") or seed == plan.seed,
                "--seeds": not options.was_given("seeds") or seeds == plan.seeds,
                "--optimizer": optimizer in (None, plan.optimizer),
                "--init": init in (None, plan.init),
                "set of levels": sources in ([], [plan.levels]) and _same_maps(stacked, run.maps),
            }
            if changed := [name for name, holds in same.items() if not holds]:
                raise ValueError(
                    f"the run in {folder} began with another {changed[0]}, "
                    "and a resumed run cannot change"
                )
            run.save()  # A kill may have come between the checkpoint and the other files.
        else:
            if network and (idle := tuning.keys() & {"hidden", "view"}):
                checks.warn_unused(f"--ppo {min(idle)}", "--network replaces the default network")
            sized = overrides | ({"levels": stacked} if stacked else {})
            settings = training.default_settings(chosen, **sized).replace(**tuning)
            plan = training.Plan(
                chosen,
                overrides,
                settings,
                seed,
                init,
                network,
                seeds,
                next(iter(sources), None),
                optimizer,
            )
            run = training.Run.start(folder, plan, module, stacked, own_optimizer)
    with runtime.progress(range(run.reports_left), lambda _: _status(run.metrics)) as reports:
        for _ in reports:
            run.advance()
    run.plot()
    run.close()
    evaluation = shlex.join(_eval_command(folder, plan, maps, network))
    click.echo(f"{_status(run.metrics)}\nEvaluate it with: {evaluation}")


def _same_maps(given: Any, stored: Any) -> bool:
    return given is None or list(map(repr, given)) == list(map(repr, stored))


def _status(metrics: list[dict[str, Any]]) -> str:
    if not metrics:
        return "compiling"
    last = metrics[-1]
    status = f"{last['steps']:,} steps, {last['reward']:.2f} reward per step"
    if last["success"] is not None:
        status += f", {last['success']:.0%} success in {last['moves']:.1f} moves"
        status += f" over the last {last['episodes']:,} episode(s)" if "episodes" in last else ""
    return status


def _eval_command(folder: str, plan: Any, maps: Maps, network: str | None) -> list[str]:
    """On what the run trained for, since a network may fit nothing else."""
    from mars_jax import tasks

    words = ["mars-jax", "eval", "--agent", folder]
    words += ["--network", network] if network and ":" in network else []
    tiers = {env_id: tier for tier, env_id in tasks.TIERS.items()}
    overrides = dict(plan.overrides)
    if plan.levels == "maps":
        words += [word for path in maps.paths or ["YOUR_MAPS"] for word in ("--map", path)]
        for name, value in maps.load_options.items():
            words += [f"--{name.replace('_', '-')}", str(value).strip("()").replace(" ", "")]
        words += ["--env", plan.env_id] * bool(plan.network or plan.env_id != tasks.TIERS["large"])
    elif plan.env_id in tiers and not overrides.keys() & {"terrain", "start"}:
        words += ["--tier", tiers[plan.env_id]]
    else:
        words += ["--env", plan.env_id]
    return words + [
        word for name, value in overrides.items() for word in ("--set", f"{name}={value}")
    ]
