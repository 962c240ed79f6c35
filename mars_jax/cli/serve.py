"""`mars-jax serve`."""

import os
import socket

import click

from mars_jax.cli import options, runtime
from mars_jax.host import checks

_COUNT = click.IntRange(1)


@click.command("serve")
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=8080, type=click.IntRange(0, 65535), help="0 takes a free one.")
@options.layout
@options.reward
@options.view
@options.drive
@options.patience
@options.log_out
@click.option("--max-body-bytes", "body_bytes", default=65_536, type=_COUNT, help="In one request.")
@click.option("--max-episodes", "episodes", default=1024, type=_COUNT, help="Open at once.")
@click.option(
    "--max-shapes",
    "shapes",
    default=16,
    type=click.IntRange(0),
    help="Distinct grid sizes and sensors to compile, beyond the tiers.",
)
@click.option("--max-side", "side", default=256, type=click.IntRange(2, 1024), help="In a spec.")
@click.option("--max-obstacles", "obstacles", default=10_000, type=_COUNT, help="In a spec.")
@click.option("--max-steps", "steps", default=100_000, type=_COUNT, help="In a spec.")
def command(
    host: str,
    port: int,
    layout: str,
    reward: str,
    view: str,
    drive: bool,
    patience: int | None,
    out: str | None,
    **limits: int,
) -> None:
    """Serve the move tool over the Open Reward Standard."""
    os.environ["OPENREWARD_DISABLE_UPDATE_CHECK"] = "1"
    # Below this level openreward logs every call, and quotes bad input in full.
    os.environ.setdefault("OPENREWARD_LOG_LEVEL", "ERROR")
    runtime.start_jax(cpu_only=True)
    ors = checks.extra("mars_jax.text.ors", "serve")
    from mars_jax.evaluation.row_files import RowLog
    from mars_jax.text.guard import is_loopback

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
            click.echo(
                f"warning: {host} is open to other machines, with no authentication",
                err=True,
            )
        shared = ors.Host(
            ors.Limits(**limits),
            layout,
            reward,
            view=view,
            drive=drive,
            patience=patience,
            on_end=on_end,
        )
        app = ors.create_app(shared, address if is_loopback(address) else None)
        listener.listen()  # Only now, so that /health answers once the tiers are compiled.
        click.echo(f"Serving on http://{f'[{address}]' if ':' in address else address}:{port}")
        ors.serve(app, listener)
