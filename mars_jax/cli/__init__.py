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
from mars_jax.host import files

_MODULES = "bench compare evaluate llm mcp play plot record replay routes serve show table train"


class _Commands(click.Group):
    def resolve_command(self, context: click.Context, arguments: list[str]) -> Any:
        """Click would keep an option's last value, and drop the others without a word."""
        name, command, rest = super().resolve_command(context, arguments)
        if command:
            given = command.make_parser(click.Context(command, context)).parse_args(list(rest))[2]
            for option, times in collections.Counter(given).items():
                if times > 1 and not option.multiple:
                    raise click.UsageError(f"{option.opts[0]} is given {times} times; give it once")
        return name, command, rest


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
    except click.Abort:
        if any(thread.name.startswith("work") for thread in threading.enumerate()):
            os._exit(130)  # An orderly exit would wait for it.
        sys.exit(130)
    finally:
        files.release_outputs()


def _fail(message: str) -> NoReturn:
    runtime.tell(f"mars-jax: {message}")
    sys.exit(2)


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    runtime.tell(f"warning: {message}")
