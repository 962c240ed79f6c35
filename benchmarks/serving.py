"""The `move` tool, behind a server on loopback: `python -m benchmarks.serving`.

The server is timed beside a twin whose tool does nothing, with the same client and traffic.
"""

import asyncio
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import psutil

# Before openreward loads: its defaults reach the public service.
os.environ.update(OPENREWARD_DISABLE_UPDATE_CHECK="1", OPENREWARD_LOG_LEVEL="ERROR")
os.environ.update(
    dict.fromkeys(["OPENREWARD_API_URL", "OPENREWARD_SESSION_URL"], "http://127.0.0.1:9")
)

import openreward
from openreward.environments import TextBlock, ToolOutput, tool

from mars_jax import TextEpisode, tasks
from mars_jax.cli import runtime
from mars_jax.text import ors

CONCURRENT = 256
ROUTE = ["right"] * 10
TASKS = tasks.list_tasks()


class Idle(ors.MarsExplorerEnvironment):
    async def setup(self) -> None:
        pass

    @tool
    async def move(self, params: ors.Move) -> ToolOutput:
        return ToolOutput(blocks=[TextBlock(text="")], reward=0.0)


@contextlib.contextmanager
def server(kind: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "benchmarks.serving", kind]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}", psutil.Process(process.pid)
        finally:
            process.terminate()


async def play(url: str, indices: list[int], route: list[str]) -> tuple[float, list[list[float]]]:
    """Play episodes, all open at once -> calls a second, and their rewards."""
    async with openreward.AsyncOpenReward().environments as environments:
        environment = environments.get("marsexplorerenvironment", base_url=url)

        async def episode(index: int) -> list[float]:
            async with environment.session(split="train", index=index) as session:
                return [(await session.call_tool("move", {"direction": d})).reward for d in route]

        began = time.perf_counter()
        rewards: Any = await asyncio.gather(*map(episode, indices))
        return len(indices) * len(route) / (time.perf_counter() - began), rewards


def main() -> None:
    indices = list(range(1000 - CONCURRENT, 1000))
    route = [*ROUTE, "up"]
    episodes = [TextEpisode(TASKS[i]) for i in indices]
    expected = [[episode.move(direction).reward for direction in route] for episode in episodes]
    with server("real") as (url, process), server("idle") as (idle_url, _):
        real, idle = [], []
        for _ in range(5):
            rate, rewards = asyncio.run(play(url, indices, route))
            if rewards != expected:
                raise SystemExit("the server's rewards differ from those in process")
            real.append(rate)
            idle.append(asyncio.run(play(idle_url, indices, route))[0])
        rates = statistics.median(real), statistics.median(idle)
        print(f"{CONCURRENT} Large episodes at once, rewards exact: {rates[0]:.0f} calls/s")
        print(f"a tool that does nothing: {rates[1]:.0f} calls/s; ratio {rates[0] / rates[1]:.2f}")
        for done in range(250, 10_001, 250):
            asyncio.run(play(url, [i % 1000 for i in range(done - 250, done)], ["up"]))
            if done % 2000 == 0:
                print(f"after {done} more episodes: {process.memory_info().rss / 1e6:.0f} MB")


def serve(kind: str) -> None:
    runtime.start_jax(cpu_only=True)
    environment = Idle if kind == "idle" else ors.MarsExplorerEnvironment
    app = ors.create_app(ors.Host(ors.Limits()), environment=environment)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(listener.getsockname()[1], flush=True)
        ors.serve(app, listener)


if __name__ == "__main__":
    serve(sys.argv[1]) if len(sys.argv) > 1 else main()
