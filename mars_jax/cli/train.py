"""`mars-jax train` trains PPO."""

import dataclasses
import json
import shlex
from typing import TYPE_CHECKING, Any

import click

from mars_jax.cli import options, runtime
from mars_jax.cli.players import blaming, load_network, load_object
from mars_jax.cli.selection import Maps, map_options
from mars_jax.host import checks

if TYPE_CHECKING:
    from mars_jax.agents.learner.recipe import Recipe
    from mars_jax.agents.learner.runs import Run


@dataclasses.dataclass(frozen=True)
class _Asked:
    """The options that decide a run's result."""

    tier: str | None
    env_id: str | None
    maps: Maps
    on_tasks: bool
    levels: int | None
    network: str | None
    seeds: int
    steps: int | None
    tuning: dict[str, Any]
    optimizer: str | None
    teacher: str | None
    init: str | None
    seed: int
    overrides: dict[str, Any]

    def check(self) -> None:
        if self.tier and self.env_id:
            raise ValueError("give --tier or --env, not both")
        if bool(self.maps.paths) + self.on_tasks + (self.levels is not None) > 1:
            raise ValueError("give one of --map, --tasks and --levels")
        if self.steps is not None and "total_steps" in self.tuning:
            raise ValueError("give --steps or --ppo total_steps, not both")

    @property
    def usual_folder(self) -> str:
        name = self.env_id or self.tier or ("maps" if self.maps.paths else "small")
        return f"runs/{name}"

    @property
    def own_code(self) -> list[str]:
        names = self.network, self.optimizer, self.teacher
        return [name for name in names if name and ":" in name]

    def recipe(self) -> "Recipe":
        from mars_jax import tasks
        from mars_jax.agents.learner.recipe import Recipe
        from mars_jax.agents.settings import Settings

        env_id = self.env_id
        if self.tier or not (env_id or self.maps.paths):
            env_id = tasks.TIERS[checks.choice("tier", self.tier or "small", tasks.TIERS)]
        overrides = self.maps.keywords(self.overrides)
        if self.tier and self.maps.paths:
            overrides = {"coverage_of": "reachable"} | overrides
        levels: str | int | None = self.levels
        if self.maps.paths or self.on_tasks:
            levels = "tasks" if self.on_tasks else "maps"
        return Recipe(
            env_id=env_id,
            overrides=overrides,
            settings=Settings(total_steps=self.steps).replace(**self.tuning),
            seed=self.seed,
            init=self.init,
            network=self.network,
            seeds=self.seeds,
            levels=levels,
            optimizer=self.optimizer,
            teacher=self.teacher,
        )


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
@click.option(
    "--teacher", metavar="AGENT", help="Imitate this agent at first: ours, or your FILE.py:NAME."
)
@click.option("--init", metavar="PATH", help="Start from the weights of this run or checkpoint.")
@click.option(
    "--resume", is_flag=True, help="Go on with the run in --out, perhaps to more --steps."
)
@click.option("--tensorboard", is_flag=True, help="Also write the metrics for TensorBoard.")
@options.seed
@options.overrides
def command(out: str | None, resume: bool, tensorboard: bool, **given: Any) -> None:
    """Train PPO on fresh terrain, or on fixed levels."""
    asked = _Asked(**given)
    asked.check()
    if tensorboard:
        checks.extra("tensorboardX", "tensorboard")
    runtime.start_jax(all_cores=True)

    folder = out or asked.usual_folder
    run = _open_run(folder, asked, resume)
    _finish(run, tensorboard)
    words = ["mars-jax", "eval", "--agent", folder]
    if asked.network in asked.own_code:
        words += ["--network", str(asked.network)]
    click.echo(f"{_status(run.metrics)}\nEvaluate it with: {shlex.join(words)}")


def _open_run(folder: str, asked: _Asked, resume: bool) -> "Run":
    from mars_jax.agents.learner.runs import Run

    recipe = asked.recipe()
    maps = asked.maps.for_env(recipe.env_id) if asked.maps.paths else None
    network = load_network(asked.network)
    optimizer = _own_object(asked.optimizer)
    teacher = _own_object(asked.teacher)
    with blaming(*asked.own_code):
        if resume:
            run = Run.resume(folder, network, optimizer, recipe.settings.total_steps, teacher)
            _check_unchanged(run, recipe, maps)
            run.save()  # A kill may have come between the checkpoint and the other files.
            return run
        if asked.network and (idle := asked.tuning.keys() & {"hidden", "view"}):
            checks.refuse_unused(f"--ppo {min(idle)}", "--network replaces the default network")
        return Run.start(folder, recipe, network, maps, optimizer, teacher)


def _own_object(name: str | None) -> Any:
    return load_object(name) if name and ":" in name else None


def _finish(run: "Run", tensorboard: bool) -> None:
    from mars_jax.agents.learner.reports import TensorBoard

    board = None
    if tensorboard:
        board = TensorBoard(run.folder / "tensorboard", run.recipe.seed, run.metrics)
    with runtime.progress(range(run.reports_left), lambda _: _status(run.metrics)) as pending:
        for _ in pending:
            report = run.advance()
            if board:
                board.add(report)
    if board:
        board.close()
    run.plot()
    run.close()


def _check_unchanged(run: Any, asked: Any, maps: Any) -> None:
    """The first command may be repeated with --resume, but it may ask for nothing else."""
    recipe = run.recipe
    given = options.was_given
    same = {
        "environment": not (given("tier") or given("env_id")) or asked.env_id == recipe.env_id,
        "--set": json.loads(json.dumps(asked.overrides)).items() <= recipe.overrides.items(),
        "--ppo": recipe.settings.replace(**asked.settings.given) == recipe.settings,
        "--seed": not given("seed") or asked.seed == recipe.seed,
        "--seeds": not given("seeds") or asked.seeds == recipe.seeds,
        "--optimizer": asked.optimizer in (None, recipe.optimizer),
        "--teacher": asked.teacher in (None, recipe.teacher),
        "--init": asked.init in (None, recipe.init),
        "set of levels": asked.levels in (None, recipe.levels) and _same_maps(maps, run.maps),
    }
    if changed := [name for name, holds in same.items() if not holds]:
        raise ValueError(
            f"the run in {run.folder} began with another {changed[0]}, "
            "and a resumed run cannot change"
        )


def _same_maps(given: Any, stored: Any) -> bool:
    return given is None or list(map(repr, given.values())) == list(map(repr, stored))


def _status(metrics: list[dict[str, Any]]) -> str:
    if not metrics:
        return "compiling"
    last = metrics[-1]
    status = f"{last['steps']:,} steps, {last['reward']:.2f} reward per step"
    if last["success"] is not None:
        status += f", {last['success']:.0%} success in {last['moves']:.1f} moves"
        status += f" over the last {last['episodes']:,} episode(s)" if "episodes" in last else ""
    return status
