"""Options that several commands share, and what their values name."""

import ast
import contextlib
import importlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from mars_jax import checks

AGENTS = ("random", "frontier")


def _keywords(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    keywords = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write KEYWORD=VALUE, not {checks.brief(pair)}")
        try:
            keywords[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            keywords[name] = text
    return keywords


agent = click.option(
    "--agent",
    default="frontier",
    metavar="NAME",
    help=f"{', '.join(AGENTS)}, or module:function for your own.",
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
    callback=_keywords,
    help="A keyword of mars_jax.make, such as lidar_range=3. Repeatable.",
)


def load_agent(name: str) -> Any:
    """A built-in agent, or `module:function`, where the module may be a `.py` file's path."""
    if ":" not in name:
        try:
            checks.choice("agent", name, AGENTS)
        except ValueError as error:
            raise ValueError(f"{error} For your own, write module:function.") from None
        return getattr(importlib.import_module("mars_jax.agents"), name)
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
def blaming(agent: str) -> Iterator[None]:
    """Turn an error from a user's agent into one line that says where it arose."""
    try:
        yield
    except Exception as error:
        if agent in AGENTS:
            raise
        module = Path(agent.rpartition(":")[0].removesuffix(".py").replace(".", "/")).name
        frames = traceback.extract_tb(error.__traceback__)
        places = [
            f" (line {frame.lineno})" for frame in frames if Path(frame.filename).stem == module
        ]
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"agent {agent}{''.join(places[-1:])}: {type(error).__name__}: {cause}"
        ) from error
