"""Options that several commands share, and what their values name."""

import ast
import contextlib
import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mars_jax._host import checks, files

if TYPE_CHECKING:
    from mars_jax.evaluation.suites import Suite

AGENTS = ("random", "frontier", "utility", "ppo", "greedy")


def keywords(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write KEYWORD=VALUE, not {checks.brief(pair)}")
        try:
            found[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            found[name] = text
    return found


def output(*suffixes: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    """A callback that refuses, before any work, a file that could not be written."""
    return lambda context, option, path: (
        None if path is None else str(files.check_output(path, suffixes))
    )


rows_out = click.option(
    "--out",
    metavar="FILE",
    callback=output(*files.ROW_SUFFIXES),
    help="Write the rows to a .jsonl or .csv file.",
)
reward = click.option("--reward", default="dense", metavar="REWARD", help="dense or coverage.")
env_id = click.option(
    "--env",
    "env_id",
    metavar="ID",
    help="A registered id, on key-drawn terrain, instead of the tasks.",
)
map_file = click.option(
    "--map", "map_file", metavar="FILE", help="Your own map: text, Moving AI, CSV or PNG."
)
episodes = click.option(
    "--episodes", type=int, metavar="N", help="With --env (default 100) or --map (default 1)."
)
agent = click.option(
    "--agent",
    default="frontier",
    metavar="NAME",
    help=f"{', '.join(AGENTS)}; a checkpoint; or module:function.",
)
tiers = click.option(
    "--tier",
    "tiers",
    multiple=True,
    metavar="TIER",
    help="small, medium or large. Repeat it for several.  [default: all]",
)
split = click.option("--split", default="train", metavar="SPLIT", help="train or test.")
seed = click.option(
    "--seed",
    default=0,
    type=click.IntRange(0, 2**31 - 1),
    metavar="N",
    help="The seed of all randomness but the tasks' own.",
)
layout = click.option(
    "--layout",
    default="documented",
    metavar="LAYOUT",
    help="The text map's layout: documented or hosted.",
)
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEYWORD=VALUE",
    callback=keywords,
    help="A keyword of mars_jax.make, such as lidar_range=3. Repeatable.",
)


def scenario(command: Callable) -> Callable:
    """The arguments of `load_setting`."""
    return click.argument("task", required=False)(map_file(overrides(command)))


def load_setting(task: str | None, map_file: str | None, overrides: dict[str, Any]) -> Any:
    """A task's id or a map."""
    if (task is None) == (map_file is None):
        raise ValueError("give either a TASK, such as mars_small_0000, or --map FILE")
    return task if map_file is None else _load_map(map_file, overrides)


def _load_map(path: str, overrides: dict[str, Any]) -> Any:
    """Say on standard error how much of the map can be seen."""
    from mars_jax import tasks
    from mars_jax.tasks.maps import load_map

    found = load_map(path)
    config = tasks._map_rules(found.obstacles.shape, **overrides)
    share = found.attainable_coverage(config.lidar_range, config.lidar_channels)
    note = f"Attainable coverage: {share:.2%}."
    if share < config.coverage_goal:
        note += (
            f" The goal of {config.coverage_goal:.2%} cannot be reached on this map;"
            f" try --set coverage_goal={int(share * 95) / 100}"
        )
    click.echo(note, err=True)
    return found


def load_suites(
    split: str,
    tiers: tuple[str, ...],
    env_id: str | None,
    map_file: str | None,
    episodes: int | None,
    overrides: dict[str, Any],
) -> list["Suite"]:
    from mars_jax import evaluation

    if map_file is None:
        return evaluation.choose_suites(split, tiers or None, env_id, episodes, overrides)
    if tiers or env_id:
        raise ValueError("give --map, or --tier or --env, not both")
    name = Path(map_file).name
    return evaluation.suites._level_suites(
        {name: _load_map(map_file, overrides)}, episodes, overrides, tier=name
    )


def load_agent(name: str) -> Any:
    """A built-in agent, a checkpoint, or `module:function`, where the module may be a file."""
    from mars_jax import agents

    if name in AGENTS:
        return getattr(agents, name)
    if name.endswith(".npz") or Path(name).expanduser().exists():
        return agents.load(name)
    if ":" not in name:
        try:
            checks.choice("agent", name, AGENTS)
        except ValueError as error:
            raise ValueError(f"{error} Or give a checkpoint, or module:function.") from None
    module, _, function = name.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        if not (file := Path(module).expanduser()).is_file():
            raise ValueError(f"agent {name}: there is no file {file}")
        folder, module = file.resolve().parent, file.stem
    sys.path.insert(0, str(folder))
    with blaming(name):
        return getattr(importlib.import_module(module), function)


@contextlib.contextmanager
def blaming(*agents: str) -> Iterator[None]:
    """Turn an error from a user's agent into one line that says where it arose."""
    try:
        yield
    except Exception as error:
        if not (own := [agent for agent in agents if ":" in agent]):
            raise
        modules = [
            Path(agent.rpartition(":")[0].removesuffix(".py").replace(".", "/")).name
            for agent in own
        ]
        frames = traceback.extract_tb(error.__traceback__)
        places = [
            f" (line {frame.lineno})" for frame in frames if Path(frame.filename).stem in modules
        ]
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"agent {' or '.join(own)}{''.join(places[-1:])}: {type(error).__name__}: {cause}"
        ) from error
