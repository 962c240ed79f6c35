"""Options that several commands share."""

import ast
import functools
from collections.abc import Callable
from typing import Any

import click

from mars_jax.host import checks, files


def keywords(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write KEYWORD=VALUE, not {checks.brief(pair)}")
        if name in found:
            raise click.BadParameter(f"{checks.brief(name)} is given twice; give it once")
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


def out(*suffixes: str, help: str, required: bool = False) -> Callable:
    """Make the option `--out`, for a file of one of these types."""
    return click.option(
        "--out", metavar="FILE", callback=output(*suffixes), help=help, required=required
    )


def count(*names: str, most: int | None = None, **settings: Any) -> Callable:
    """An option that takes an integer from 1."""
    return click.option(*names, type=click.IntRange(1, most), metavar="N", **settings)


def together(*options: Callable) -> Callable:
    """Several options as one decorator."""
    return lambda command: functools.reduce(lambda done, x: x(done), reversed(options), command)


def private_seeds(*names: str) -> Callable:
    return click.option(
        *names,
        "private_seeds",
        multiple=True,
        type=click.IntRange(0, 2**32 - 1),
        metavar="N",
        help="Play the private task of this seed in each tier. Repeatable.",
    )


def was_given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.COMMANDLINE


def unused(why: str, *names: str) -> None:
    """Refuse those of these options that were given."""
    for parameter in click.get_current_context().command.params:
        if parameter.name in names and was_given(parameter.name):
            checks.refuse_unused(parameter.opts[0], why)


rows_out = out(*files.ROW_SUFFIXES, help="Write the rows to a .jsonl or .csv file.")
reward = click.option("--reward", default="dense", metavar="REWARD", help="dense or coverage.")
env_id = click.option(
    "--env", "env_id", metavar="ID", help="A registered id, on fresh terrain, instead of the tasks."
)
episodes = click.option(
    "--episodes", type=int, metavar="N", help="With --env (default 100) or --map (default 1)."
)
per_tier = click.option(
    "--per-tier", type=int, metavar="N", help="Play only each tier's first N tasks."
)
by = click.option("--by", default="tier", metavar="GROUP", help="tier, or level for each map.")
tiers = click.option(
    "--tier",
    "tiers",
    multiple=True,
    metavar="TIER",
    help="small, medium or large. Repeat it for several.  [default: all]",
)
split = click.option(
    "--split",
    metavar="SPLIT",
    help="train or test.  [default: train, unless a run has trained on it]",
)
film = together(
    click.option("--mode", default="world", metavar="MODE", help="A picture mode of env.render."),
    click.option("--scale", type=click.IntRange(1, 64), help="Pixels to a cell."),
    click.option("--fps", default=12, type=click.IntRange(1, 50), help="Frames a second."),
)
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
text_tool = together(layout, reward, view, drive)
served = together(
    text_tool,
    count("--patience", help="End an episode after N invalid replies in a row."),
    click.option("--out", metavar="FILE", help="A .jsonl or .csv, which gets each row as it ends."),
)
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEYWORD=VALUE",
    callback=keywords,
    help="A keyword of mars_jax.make, such as lidar_range=3. Repeatable.",
)
cluster = together(  # The arguments of `jax.distributed.initialize`.
    click.option(
        "--distributed",
        is_flag=True,
        help="Let JAX find the other processes, as on Slurm or a TPU pod.",
    ),
    click.option(
        "--coordinator",
        "coordinator_address",
        metavar="HOST:PORT",
        help="Share the work with other processes; this is the address of process 0.",
    ),
    count("--num-processes", help="How many processes share it."),
    click.option("--process-id", type=click.IntRange(0), help="This one's number, from 0."),
)
