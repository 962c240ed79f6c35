"""Start `mars-jax mcp` and play a scripted episode on it."""

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client
from text_tool import scripted_direction


async def main() -> None:
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "mars_jax", "mcp"], env=dict(os.environ)
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(tool: str, **arguments: str) -> dict:
            result = await session.call_tool(tool, arguments)
            return result.model_dump(by_alias=True)["structuredContent"]

        reply = await call("start_task", task="mars_small_0000")
        while not reply.get("finished"):
            reply = await call("move", direction=scripted_direction(reply["text"]))
        print(reply["metadata"])


asyncio.run(main())
