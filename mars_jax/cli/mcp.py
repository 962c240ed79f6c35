"""`mars-jax mcp`."""

from typing import Any

import click

from mars_jax._host import checks
from mars_jax.cli import options, runtime


@click.command("mcp")
@options.layout
@options.reward
@options.view
@options.drive
@options.patience
@click.option("--text-only", is_flag=True, help="Send replies without structured content.")
def command(**settings: Any) -> None:
    """Serve the move tool over MCP, on stdio."""
    runtime.start_jax(cpu_only=True)
    checks.extra("mars_jax.adapters.mcp_server", "mcp").create_server(**settings).run()
