"""`mars-jax train`."""

import dataclasses
import json
import shlex
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import blaming, load_network, load_object
from mars_jax.cli.selection import Maps, map_options
from mars_jax.host import checks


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
@click.option(
    "--resume", is_flag=True, help="Go on with the run in --out, perhaps to more --steps."
)
@click.option("--tensorboard", is_flag=True, help="Also write the metrics for TensorBoard.")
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
    tensorboard: bool,
    seed: int,
    overrides: dict[str, Any],
) -> None:
    """Train PPO on fresh terrain, or on fixed levels."""
    if tier and env_id:
        raise ValueError("give --tier or --env, not both")
    sources = ["maps"] * bool(maps.paths) + ["tasks"] * on_tasks + [levels] * (levels is not None)
    if len(sources) > 1:
        raise ValueError("give one of --map, --tasks and --levels")
    if tensorboard:
        checks.extra("tensorboardX", "tensorboard")
    runtime.start_jax(all_cores=True)
    from mars_jax import tasks
    from mars_jax.agents.learner import reports
    from mars_jax.agents.learner.plan import Plan
    from mars_jax.agents.learner.runs import Run
    from mars_jax.agents.settings import Settings
    from mars_jax.core.level import stack_levels

    usual = "large" if maps.paths else "small"
    chosen = env_id or tasks.TIERS[checks.choice("tier", tier or usual, tasks.TIERS)]
    folder = out or f"runs/{env_id or tier or ('maps' if maps.paths else usual)}"
    tuning |= {} if steps is None else {"total_steps": steps}
    stacked = stack_levels(maps.levels) if maps.paths else None
    overrides, module = maps.keywords(overrides), load_network(network)
    own_optimizer = load_object(optimizer) if optimizer and ":" in optimizer else None
    source = next(iter(sources), None)
    plan = Plan(
        chosen, overrides, Settings(**tuning), seed, init, network, seeds, source, optimizer
    )
    with blaming(*filter(None, [network, optimizer])):
        if resume:
            run = Run.resume(folder, module, own_optimizer, tuning.get("total_steps"))
            _check_unchanged(run, plan, stacked)
            run.save()  # A kill may have come between the checkpoint and the other files.
        else:
            if network and (idle := tuning.keys() & {"hidden", "view"}):
                checks.refuse_unused(f"--ppo {min(idle)}", "--network replaces the default network")
            if stacked and not env_id:
                rules = _with_map_rules(overrides, stacked, tier)
                plan = dataclasses.replace(plan, overrides=rules)
            run = Run.start(folder, plan, module, stacked, own_optimizer)
    board_folder = run.folder / "tensorboard"
    board = reports.TensorBoard(board_folder, run.plan.seed, run.metrics) if tensorboard else None
    with runtime.progress(range(run.reports_left), lambda _: _status(run.metrics)) as pending:
        for _ in pending:
            report = run.advance()
            if board:
                board.add(report)
    if board:
        board.close()
    run.plot()
    run.close()
    words = ["mars-jax", "eval", "--agent", folder]
    words += ["--network", network] if network and ":" in network else []
    click.echo(f"{_status(run.metrics)}\nEvaluate it with: {shlex.join(words)}")


def _with_map_rules(overrides: dict[str, Any], maps: Any, tier: str | None) -> dict[str, Any]:
    from mars_jax.tasks import setups
    from mars_jax.variants.config import STEP_LIMITS

    has_limit = tier or overrides.keys() & STEP_LIMITS
    limit = {} if has_limit else {"max_steps": setups.map_steps(maps.shape)}
    return {"coverage_of": "reachable"} | limit | overrides


def _check_unchanged(run: Any, asked: Any, maps: Any) -> None:
    """The first command may be repeated with --resume, but it may ask for nothing else."""
    plan, given = run.plan, options.was_given
    same = {
        "environment": not (given("tier") or given("env_id")) or asked.env_id == plan.env_id,
        "--set": json.loads(json.dumps(asked.overrides)).items() <= plan.overrides.items(),
        "--ppo": plan.settings.replace(**asked.settings.given) == plan.settings,
        "--seed": not given("seed") or asked.seed == plan.seed,
        "--seeds": not given("seeds") or asked.seeds == plan.seeds,
        "--optimizer": asked.optimizer in (None, plan.optimizer),
        "--init": asked.init in (None, plan.init),
        "set of levels": asked.levels in (None, plan.levels) and _same_maps(maps, run.maps),
    }
    if changed := [name for name, holds in same.items() if not holds]:
        raise ValueError(
            f"the run in {run.folder} began with another {changed[0]}, "
            "and a resumed run cannot change"
        )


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
