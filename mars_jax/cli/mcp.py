"""`mars-jax mcp` serves the move tool over MCP."""

from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.host import checks


@click.command("mcp")
@options.served
@click.option("--text-only", is_flag=True, help="Send replies without structured content.")
def command(out: str | None, **settings: Any) -> None:
    """Serve the move tool over MCP, on stdio."""
    runtime.start_jax(cpu_only=True)
    server = checks.extra("mars_jax.text.mcp_server", "mcp")
    from mars_jax.evaluation.row_log import RowLog

    server.create_server(**settings, on_end=RowLog(out).add if out else None).run()
