"""The MCP server, driven by the real client. CI runs this file on mcp 1.x and on 2.x."""

import asyncio
import dataclasses
import os
import sys

import pytest
from helpers import ROOT, python, recordings, words

from mars_jax import TextEpisode

mcp = pytest.importorskip("mcp")


async def drive(session):
    async def call(name, **arguments):
        result = (await session.call_tool(name, arguments)).model_dump(by_alias=True)
        return result["isError"], result["content"][0]["text"], result["structuredContent"]

    assert [tool.name for tool in (await session.list_tools()).tools] == [
        "list_tasks",
        "start_task",
        "move",
    ]
    _, _, listing = await call("list_tasks", tier="large", split="test", offset=332)
    assert listing == {"total": 333, "tasks": ["mars_large_test_0332"]}
    for name, arguments, cause in [
        ("move", {"direction": "down"}, "call start_task first"),
        ("move", {"direction": "down", "speed": "x" * 9999}, "one string, `direction`"),
        ("start_task", {"task": "mars_small"}, "unknown task"),
        ("list_tasks", {"offset": -1}, "offset must be from 0"),
    ]:
        failed, text, _ = await call(name, **arguments)
        assert failed and cause in text and len(text) < 500

    for record in [*recordings("task_episodes")[::16], recordings("custom_episodes")[0]]:
        task = record.get("task") or record["spec"]
        local = TextEpisode(task, layout="hosted")
        assert (await call("start_task", task=task))[1] == local.prompt()
        for word in [*words(record["moves"]), "up"]:
            expected = local.move(word)
            assert await call("move", direction=word) == (
                False,
                expected.text,
                dataclasses.asdict(expected) | {"lines": expected.text.splitlines()},
            )
        assert local.finished

    await call("start_task", task="mars_large_0000")
    replies = await asyncio.gather(*(call("move", direction="right") for _ in range(20)))
    assert sorted(reply[2]["metadata"]["step"] for reply in replies) == list(range(1, 21))


def with_session(work, *options):
    async def run():
        arguments = ["-m", "mars_jax", "mcp", *options]
        server = mcp.StdioServerParameters(
            command=sys.executable, args=arguments, env=dict(os.environ)
        )
        async with (
            mcp.stdio_client(server, sys.__stderr__) as streams,
            mcp.ClientSession(*streams) as session,
        ):
            await session.initialize()
            await work(session)

    asyncio.run(run())


@pytest.mark.slow
def test_whole_episodes_over_stdio():
    with_session(drive, "--layout", "hosted")


def test_text_alone_and_several_moves_over_stdio():
    async def play(session):
        await session.call_tool("start_task", {"task": "mars_large_0000"})
        result = (await session.call_tool("drive", {"moves": "RRD"})).model_dump(by_alias=True)
        expected = TextEpisode("mars_large_0000", view="window").drive("RRD")
        assert (result["content"][0]["text"], result["structuredContent"]) == (expected.text, None)
        assert result["_meta"]["reward"] == expected.reward

    with_session(play, "--view", "window", "--drive", "--text-only")


@pytest.mark.slow
def test_the_example():
    assert "exploration_complete" in python(ROOT / "examples" / "mcp_client.py")


@pytest.mark.slow
def test_finished_episodes_are_saved_as_rows_that_replay(cli, tmp_path):
    async def play(session):
        for _ in range(2):
            await session.call_tool("start_task", {"task": "mars_small_0000"})
            for direction in "right", "up":
                await session.call_tool("move", {"direction": direction})

    with_session(play, "--out", str(tmp_path / "rows.csv"))
    assert "0 of 2 claimed results differ" in cli("replay", tmp_path / "rows.csv")[1]
