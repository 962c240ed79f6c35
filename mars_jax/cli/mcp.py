"""`mars-jax mcp`."""

import click

from mars_jax._host import checks
from mars_jax.cli import options, runtime


@click.command("mcp")
@options.layout
@options.reward
def command(layout: str, reward: str) -> None:
    """Serve the move tool over MCP, on stdio."""
    runtime.start_jax(cpu_only=True)
    checks.extra("mars_jax.adapters.mcp_server", "mcp").create_server(layout, reward).run()
