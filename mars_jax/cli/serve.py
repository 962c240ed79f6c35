"""`mars-jax serve` serves the move tool over the Open Reward Standard."""

import dataclasses
import os
import socket
from typing import Any

import click

from mars_jax.cli import options, runtime
from mars_jax.host import checks


@click.command("serve")
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=8080, type=click.IntRange(0, 65535), help="0 takes a free one.")
@options.served
@options.count("--max-body-bytes", "body_bytes", default=65_536, help="In one request.")
@options.count("--max-episodes", "episodes", default=1024, help="Open at once.")
@click.option(
    "--max-shapes",
    "shapes",
    default=16,
    type=click.IntRange(0),
    help="Distinct grid sizes and sensors to compile, beyond the tiers.",
)
@click.option("--max-side", "side", default=256, type=click.IntRange(2, 1024), help="In a spec.")
@options.count("--max-obstacles", "obstacles", default=10_000, help="In a spec.")
@options.count("--max-steps", "steps", default=100_000, help="In a spec.")
def command(host: str, port: int, out: str | None, **settings: Any) -> None:
    """Serve the move tool over the Open Reward Standard."""
    os.environ["OPENREWARD_DISABLE_UPDATE_CHECK"] = "1"
    # Below this level openreward logs every call, and quotes bad input in full.
    os.environ.setdefault("OPENREWARD_LOG_LEVEL", "ERROR")
    runtime.start_jax(cpu_only=True)
    ors = checks.extra("mars_jax.text.ors", "serve")
    from mars_jax.evaluation.row_log import RowLog
    from mars_jax.text.guard import is_loopback

    limits = {field.name: settings.pop(field.name) for field in dataclasses.fields(ors.Limits)}
    on_end = RowLog(out).add if out else None
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise ValueError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        address, port = listener.getsockname()[:2]
        if not is_loopback(address):
            runtime.tell(f"warning: {host} is open to other machines, with no authentication")
        shared = ors.Host(ors.Limits(**limits), **settings, on_end=on_end)
        app = ors.create_app(shared, address if is_loopback(address) else None)
        listener.listen()  # Only now, so that /health answers once the tiers are compiled.
        click.echo(f"Serving on http://{f'[{address}]' if ':' in address else address}:{port}")
        ors.serve(app, listener)
