"""The `mars-jax` command. Commands import JAX only once they run."""

import collections
import importlib
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from mars_jax.cli import runtime
from mars_jax.host import checks, files

_MODULES = "bench compare evaluate llm mcp play plot record replay routes serve show table train"
_OTHER_NAMES = {"levels": "--map", "total_steps": "--steps"}


class _Commands(click.Group):
    def resolve_command(self, context: click.Context, arguments: list[str]) -> Any:
        name, command, rest = super().resolve_command(context, arguments)
        if command:
            _refuse_repeats(click.Context(command, context), rest)
            checks.use_flags(_flags_of(command))
        return name, command, rest


def _refuse_repeats(context: click.Context, arguments: list[str]) -> None:
    """Refuse a repeated option, of which Click would keep the last value without a word."""
    _, _, given = context.command.make_parser(context).parse_args(list(arguments))
    for option, times in collections.Counter(given).items():
        if times > 1 and not option.multiple:
            raise click.UsageError(f"{option.opts[0]} is given {times} times; give it once")


def _flags_of(command: click.Command) -> dict[str, str]:
    """The flag for each argument of Python's that the command passes on."""
    flags = {}
    for option in command.params:
        flag = option.opts[0]
        if flag == "task_ids":
            flags[flag] = "a TASK"
        if flag.startswith("--"):
            flags[str(option.name)] = flag
            flags[flag.removeprefix("--").replace("-", "_")] = flag
    for name, flag in _OTHER_NAMES.items():
        if flag in flags.values():
            flags.setdefault(name, flag)
    return flags


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="mars-jax")
def cli() -> None:
    """MarsExplorer in JAX: a rover with a LIDAR uncovers an unknown grid."""


for name in _MODULES.split():
    cli.add_command(importlib.import_module(f"{__name__}.{name}").command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake gets one line on standard error and exit status 2."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            cli.main(arguments, prog_name="mars-jax", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message())
    except (ValueError, OSError, ModuleNotFoundError) as error:
        _fail(str(error))
    except click.Abort as stop:
        runtime.tell(" ".join(["mars-jax: interrupted", *stop.args]))
        if any(thread.name.startswith("work") for thread in threading.enumerate()):
            os._exit(130)  # An orderly exit would wait for it.
        sys.exit(130)
    finally:
        files.release_outputs()
        checks.use_flags({})


def _fail(message: str) -> NoReturn:
    runtime.tell(f"mars-jax: {message}")
    sys.exit(2)


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    from mars_jax.cli import cache

    if not cache.heal(str(message)):
        runtime.tell(f"warning: {message}")
