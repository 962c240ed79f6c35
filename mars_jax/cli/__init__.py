"""The `mars-jax` command. Commands import JAX only once they run."""

import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from mars_jax.cli import (
    bench,
    compare,
    evaluate,
    llm,
    mcp,
    play,
    plot,
    record,
    replay,
    serve,
    show,
    train,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="mars-jax")
def cli() -> None:
    """MarsExplorer in JAX: a rover with a LIDAR uncovers an unknown grid."""


for module in (bench, compare, evaluate, llm, mcp, play, plot, record, replay, serve, show, train):
    cli.add_command(module.command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake gets one line on standard error and exit status 2."""
    try:
        cli.main(arguments, prog_name="mars-jax", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message())
    except (ValueError, OSError, ModuleNotFoundError) as error:
        _fail(str(error))
    except click.Abort:
        sys.exit(130)


def _fail(message: str) -> NoReturn:
    line = "".join(c if c.isprintable() else "?" for c in " ".join(message.split()))
    click.echo(f"mars-jax: {line[:600]}", err=True)
    sys.exit(2)
