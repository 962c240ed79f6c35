"""Options that several commands share."""

import ast
from collections.abc import Callable
from typing import Any

import click

from mars_jax.host import checks, files

AGENTS: tuple[str, ...] = ("random", "frontier", "utility", "ppo", "scout", "minpos", "coordinated")
AGENTS += ("greedy", "search_nearest", "search_oracle", "search_any")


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
    """Refuse those of these options that were given."""
    for parameter in click.get_current_context().command.params:
        if parameter.name in names and was_given(parameter.name):
            checks.refuse_unused(parameter.opts[0], why)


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
_AGENT_HELP = f"{', '.join(AGENTS)}; a checkpoint; or FILE.py:NAME for your policy or planner."
agent = click.option("--agent", default="frontier", metavar="NAME", help=_AGENT_HELP)
agents = click.option(
    "--agent",
    "agents",
    multiple=True,
    default=["frontier"],
    metavar="NAME",
    help=f"{_AGENT_HELP} Repeatable.",
)
team = click.option(
    "--team",
    is_flag=True,
    help="Your policy takes all the rovers' observations. Otherwise each rover runs it.",
)
per_tier = click.option(
    "--per-tier", type=int, metavar="N", help="Play only each tier's first N tasks."
)
by = click.option("--by", default="tier", metavar="GROUP", help="tier, or level for each map.")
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
log_out = click.option(
    "--out", metavar="FILE", help="Add each finished episode's row to a .jsonl or .csv file."
)
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEYWORD=VALUE",
    callback=keywords,
    help="A keyword of mars_jax.make, such as lidar_range=3. Repeatable.",
)
