"""Options that several commands share, and what their values name."""

import ast
import contextlib
import dataclasses
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mars_jax._host import checks, files
from mars_jax.cli._maps import PATIENCE, Maps

if TYPE_CHECKING:
    from mars_jax.evaluation.suites import Suite

AGENTS: tuple[str, ...] = ("random", "frontier", "utility", "ppo", "scout", "minpos", "coordinated")
AGENTS += ("greedy", "search_nearest", "search_oracle")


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
    """A callback that refuses, before any work, a file that could not or must not be written."""

    def claim(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
        if path is None:
            return None
        files.claim_output(checked := files.check_output(path, suffixes))
        return str(checked)

    return claim


def was_given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.COMMANDLINE


def unused(why: str, *names: str) -> None:
    """Warn of those options that were given."""
    for parameter in click.get_current_context().command.params:
        if parameter.name in names and was_given(parameter.name):
            checks.warn_unused(parameter.opts[0], why)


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
episodes = click.option(
    "--episodes", type=int, metavar="N", help="With --env (default 100) or --map (default 1)."
)
agent = click.option(
    "--agent",
    default="frontier",
    metavar="NAME",
    help=f"{', '.join(AGENTS)}; a checkpoint; or FILE.py:NAME for your policy or planner.",
)
network = click.option(
    "--network",
    metavar="FILE.py:NAME",
    help="The flax module of a checkpoint that was trained with your own.",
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
    help="documented, or hosted for the hosted server's shape of replies.",
)
view = click.option(
    "--view", default="map", metavar="VIEW", help="What a reply shows: map, window or changes."
)
drive = click.option("--drive", is_flag=True, help="Also offer a tool for several moves at once.")
patience = click.option(
    "--patience", type=int, metavar="N", help="End an episode after N invalid replies in a row."
)
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEYWORD=VALUE",
    callback=keywords,
    help="A keyword of mars_jax.make, such as lidar_range=3. Repeatable.",
)


def load_suites(
    split: str,
    tiers: tuple[str, ...],
    env_id: str | None,
    maps: Maps,
    episodes: int | None,
    overrides: dict[str, Any],
) -> list["Suite"]:
    import numpy as np

    from mars_jax.evaluation import _selection, suites

    if not maps.paths:
        return suites.choose_suites(
            split, tiers or None, env_id, episodes, maps.keywords(overrides)
        )
    if tiers:
        raise ValueError("give --map or --tier, not both")
    unused("a map is in no split", "split")
    stalls = not overrides.keys() & {"max_steps", "max_steps_in_episode"}
    levels, hopeless = maps.load_and_check(overrides, env_id, stalls)
    tier = next(iter(levels)) if len(levels) == 1 else "maps"
    found = _selection.level_suites(levels, episodes, maps.keywords(overrides), env_id, tier=tier)
    if not (stalls and hopeless):
        return found
    waits = np.array([PATIENCE if name in hopeless else 10**9 for name in levels], np.int32)
    return [
        dataclasses.replace(suite, patience=waits.repeat(suite.repeats)[suite.places])
        for suite in found
    ]


def load_setting(task: str | None, maps: Maps, overrides: dict[str, Any]) -> Any:
    """A task's id or one map."""
    if (task is None) == (not maps.paths):
        raise ValueError("give either a TASK, such as mars_small_0000, or --map FILE")
    if task is not None:
        return task
    first, *others = maps.load(overrides).values()
    if others:
        raise ValueError(f"this command takes one map, not {1 + len(others)}")
    return first


def load_agent(name: str, network: str | None = None) -> Any:
    """A built-in agent, a checkpoint, or `module:function`, where the module may be a file."""
    from mars_jax import agents
    from mars_jax.core.policy import PythonPolicy

    is_checkpoint = name not in AGENTS and (
        name.endswith(".npz") or Path(name).expanduser().exists()
    )
    if is_checkpoint:
        return agents.load(name, load_network(network))
    if name in AGENTS:
        return getattr(agents, name)
    if ":" not in name:
        try:
            checks.choice("agent", name, AGENTS)
        except ValueError as error:
            raise ValueError(f"{error} Or give a checkpoint, or module:function.") from None
    found = load_object(name)
    return PythonPolicy(found) if _is_planner(found) else found


def _is_planner(found: Any) -> bool:
    """A class, or a function of the observation alone, is plain Python."""
    if not inspect.isfunction(found):
        return inspect.isclass(found)
    try:
        inspect.signature(found).bind("key", "observation")
    except TypeError:
        return True
    needed = [p for p in inspect.signature(found).parameters.values() if p.default is p.empty]
    return len(needed) == 1 and needed[0].kind != inspect.Parameter.VAR_POSITIONAL


def load_player(name: str, network: str | None, suites: list["Suite"]) -> Any:
    """`load_agent`. If the rules have a team and it plays one rover, every rover runs it."""
    from mars_jax.agents._each import for_team

    return for_team(load_agent(name, network), suites[0])


def load_network(name: str | None) -> Any:
    """One of ours by name, or a module, its class or a function that makes one."""
    if name is None:
        return None
    from mars_jax.agents.modules import NETWORKS

    found = load_object(name) if ":" in name else NETWORKS[checks.choice("network", name, NETWORKS)]
    with blaming(name):
        return found() if inspect.isclass(found) or inspect.isfunction(found) else found


def load_object(name: str) -> Any:
    """`module:name`, where the module may be a file."""
    module, _, function = name.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        if not (file := Path(module).expanduser()).is_file():
            raise ValueError(f"{name}: there is no file {file}")
        files.check_not_output(file)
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
        if notes := [n for n in getattr(error, "__notes__", ()) if n.startswith("The planner")]:
            ours = Path(__file__).parents[1]
            own_frames = [
                frame for frame in frames if not Path(frame.filename).is_relative_to(ours)
            ]
            click.echo("Traceback (most recent call last):", err=True)
            click.echo("".join(traceback.format_list(own_frames[-20:])), err=True, nl=False)
            cause += f" ({notes[0]})"
        raise ValueError(
            f"agent {' or '.join(own)}{''.join(places[-1:])}: {type(error).__name__}: {cause}"
        ) from error
