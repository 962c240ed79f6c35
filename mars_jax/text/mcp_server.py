"""The `move` tool over the Model Context Protocol, with mcp 1.x or 2.x."""

import dataclasses
import importlib
import json
from typing import Annotated, Any

import pydantic
from mcp.types import CallToolResult

from mars_jax import tasks
from mars_jax.host import checks
from mars_jax.text import wording
from mars_jax.text.episode import TextEpisode

_servers = importlib.import_module("mcp.server")
_Server: Any = getattr(_servers, "MCPServer", None) or _servers.FastMCP
_ARGUMENTS = {
    "list_tasks": ("split", "tier", "offset", "limit"),
    "start_task": ("task",),
    "move": ("direction",),
    "drive": ("moves",),
}


class _StrictServer(_Server):
    """Refuse unknown parameters, and let the model read what it got wrong."""

    async def call_tool(
        self, name: str, arguments: dict[str, Any], *rest: Any, **options: Any
    ) -> Any:
        try:
            if checks.choice("tool", name, _ARGUMENTS) in wording.TOOLS:
                wording.argument_of(name, arguments)
            for argument in arguments or {}:
                checks.choice(f"argument of {name}", argument, _ARGUMENTS[name])
            return await super().call_tool(name, arguments, *rest, **options)
        except Exception as error:
            cause = error.__cause__ or error
            if not isinstance(cause, ValueError):
                raise
            return _result(str(cause)[:400], isError=True)


def create_server(
    layout: str = "documented", reward: str = "dense", *, text_only: bool = False, **options: Any
) -> Any:
    """A server with one episode at a time. Its tools never await, so calls cannot interleave.

    Args:
        text_only: send a reply's reward and metadata in `_meta`, not as structured content.
        **options: `view`, `drive`, `patience` and `on_end`, as `TextEpisode` takes them.
    """
    if text_only:
        options["protocol"] = {"text_only": True}
    # Bad options fail now, not at the first task.
    tools = TextEpisode("mars_small_0000", layout, reward, **options).tools
    server = _StrictServer(
        "mars-jax", instructions="Call start_task, then move until it is over.", log_level="WARNING"
    )
    episode: TextEpisode | None = None

    def running() -> TextEpisode:
        if episode is None:
            raise ValueError("no task is running; call start_task first")
        return episode

    def shown(text: str, **facts: Any) -> CallToolResult:
        if text_only:
            return _result(text, _meta=facts)
        # Some clients show the model this alone, where `text` would be one escaped line.
        return _result(text, structuredContent={"lines": text.split("\n"), **facts, "text": text})

    @server.tool()
    async def list_tasks(
        split: str = "train", tier: str | None = None, offset: int = 0, limit: int = 20
    ) -> CallToolResult:
        """List task ids. Splits: train, test. Tiers: small, medium, large."""
        ids = [task.id for task in tasks.list_tasks(split, tier)]
        first = checks.integer("offset", offset, 0, len(ids))
        last = first + checks.integer("limit", limit, 1, 1000)
        listing = {"total": len(ids), "tasks": ids[first:last]}
        return _result(json.dumps(listing), structuredContent=listing)

    @server.tool()
    async def start_task(task: str | dict[str, Any]) -> CallToolResult:
        """Start a task, by its id (such as mars_small_0000) or its spec. It replaces any other."""
        nonlocal episode
        episode = TextEpisode(task, layout, reward, **options)
        return shown(episode.prompt())

    @server.tool(description=wording.TOOL_DESCRIPTION)
    async def move(
        direction: Annotated[str, pydantic.Field(description=wording.DIRECTION_DESCRIPTION)],
    ) -> CallToolResult:
        return shown(**dataclasses.asdict(running().move(direction)))

    async def drive(
        moves: Annotated[str, pydantic.Field(description=wording.MOVES_DESCRIPTION)],
    ) -> CallToolResult:
        return shown(**dataclasses.asdict(running().drive(moves)))

    if "drive" in tools:
        server.tool(description=wording.DRIVE_DESCRIPTION)(drive)
    return server


def _result(text: str, **fields: Any) -> CallToolResult:
    # The wire names are the same in both versions of mcp; the attribute names are not.
    return CallToolResult.model_validate({"content": [{"type": "text", "text": text}], **fields})
