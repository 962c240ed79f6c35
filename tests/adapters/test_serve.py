"""A real server on loopback, driven by the real openreward client."""

import asyncio
import contextlib
import http.client
import json
import socket
import subprocess
import sys
import threading
import uuid

import pytest
from helpers import ROOT, map_in, python, recordings, words

from mars_jax import TextEpisode, tasks

openreward = pytest.importorskip("openreward")

SPEC = tasks.get_task("mars_small_0000").spec
NAME = "marsexplorerenvironment"
# Any attempt to connect or to look up a name ends the server, and so fails the tests.
SEALED = """
import os, sys
from mars_jax.cli import main
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
main()
"""


@contextlib.contextmanager
def serving(*options):
    command = [sys.executable, "-c", SEALED, "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            yield address
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def url():
    with serving("--max-episodes", "8", "--max-shapes", "2") as address:
        yield address


@pytest.fixture
def request_to(url):
    def send(path, body=None, **headers):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
        headers = {"Content-Type": "application/json", "X-Session-ID": str(uuid.uuid4())} | headers
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        answer = response.status, response.read().decode()
        connection.close()
        return answer

    return send


def with_client(url, work):
    async def run():
        async with openreward.AsyncOpenReward().environments as environments:
            return await work(environments.get(NAME, base_url=url))

    return asyncio.run(run())


async def assert_same_as_in_process(session, task, moves):
    local = TextEpisode(task)
    assert (await session.get_prompt())[0].text == local.prompt()
    for word in ["sideways", *words(moves), "down"]:
        remote, expected = await session.call_tool("move", {"direction": word}), local.move(word)
        assert (remote.blocks[0].text, remote.reward, remote.finished, remote.metadata) == (
            expected.text,
            expected.reward,
            expected.finished,
            expected.metadata,
        )
    return local


@pytest.mark.slow
def test_whole_episodes_by_index_and_by_task(url):
    async def work(environment):
        assert await environment.list_splits() == ["train", "test"]
        assert (await environment.get_task("test", 999)).task_spec["id"] == "mars_large_test_0332"
        listed = await environment.list_tasks("train")
        assert [task.task_spec for task in listed] == [task.spec for task in tasks.list_tasks()]
        assert [tool.name for tool in await environment.list_tools()] == ["move"]
        for i, record in enumerate(recordings("task_episodes")[::8]):
            index = tasks.list_tasks().index(tasks.get_task(record["task"]))
            choice = {"task": listed[index]} if i % 2 else {"split": "train", "index": index}
            async with environment.session(**choice) as session:
                local = await assert_same_as_in_process(session, record["task"], record["moves"])
            assert local.finished and map_in(local.observation()) == record["final_map"]

    with_client(url, work)


@pytest.mark.slow
def test_a_reply_of_many_chunks_arrives_byte_for_byte_and_shapes_are_limited(url, request_to):
    async def work(environment):
        task = await environment.get_task("train", 0)
        task.task_spec.update(grid_size=[256, 10], max_steps=99)
        async with environment.session(task=task) as session:
            await assert_same_as_in_process(session, task.task_spec, "D" * 99)

    with_client(url, work)
    for rays, status in (5, 200), (6, 400), (5, 200), (32, 200):
        session = {"X-Session-ID": f"shape-{uuid.uuid4()}"}
        answer = request_to("/create", {"task_spec": {**SPEC, "lidar_channels": rays}}, **session)
        assert answer[0] == status and (status == 200 or "limit of 2 compiled shapes" in answer[1])
        request_to("/delete", b"", **session)


@pytest.mark.slow
def test_open_episodes_are_limited(request_to):
    def create(i):
        return request_to("/create", {"task_spec": SPEC}, **{"X-Session-ID": f"open-{i}"})

    assert [create(i)[0] for i in range(8)] == [200] * 8
    assert create(8) == (429, '{"detail":"the limit of 8 open episodes is reached"}')
    for i in range(8):
        request_to("/delete", b"", **{"X-Session-ID": f"open-{i}"})
    assert create(8)[0] == 200
    for call in (
        {"name": "x" * 9999, "input": {}},
        {"name": "move", "input": {"direction": "up", "x": "y" * 9999}},
    ):
        _, text = request_to(f"/{NAME}/call", call, **{"X-Session-ID": "open-8"})
        assert '"ok":false' in text and len(text) < 700
    request_to("/delete", b"", **{"X-Session-ID": "open-8"})


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"),
    [
        ("/health", None, {"Host": "localhost:1", "Origin": "http://127.0.0.1:3000"}, 200, "ok"),
        ("/health", None, {"Host": "mars.example"}, 400, "host header"),
        ("/health", None, {"Host": "127.0.0.1.example"}, 400, "host header"),
        ("/health", None, {"Origin": "https://mars.example"}, 403, "Origin"),
        ("/health", None, {"Origin": "null"}, 403, "Origin"),
        ("/create", b" " * 70_000, {}, 413, "Too Large"),
        ("/create", [b" " * 7000] * 10, {}, 413, "Too Large"),  # Sent in chunks.
        ("/" + "x" * 5000, None, {}, 414, "path"),
        ("/create", b"{", {}, 422, "JSON"),
        ("/create", {"x" * 9999: float("nan")}, {}, 422, "Extra inputs"),
        ("/create", {"split": "train", "index": -1}, {}, 400, "task index must be from 0 to 999"),
        (f"/{NAME}/task", {"split": "test", "index": -1}, {}, 400, "task index"),
        ("/create", {"task_spec": SPEC, "env_name": "x" * 9999}, {}, 404, "unknown environment"),
        ("/create", {"task_spec": {**SPEC, "grid_size": [9, 300]}}, {}, 400, "from 2 to 256"),
        ("/create", {"task_spec": {**SPEC, "num_obstacles": 20_000}}, {}, 400, "num_obstacles"),
        ("/create", {"task_spec": {**SPEC, "bonus_reward": float("nan")}}, {}, 400, "finite"),
        ("/create", {"task_spec": {**SPEC, "seed": "x" * 9999}}, {"X-Secrets": "?"}, 400, "seed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_get_a_short_answer_with_the_cause(
    request_to, path, body, headers, status, cause
):
    answer = request_to(path, body, **headers)
    assert answer[0] == status and cause in answer[1] and len(answer[1]) < 500


def test_slow_compiles_stall_no_other_episode(monkeypatch):
    from mars_jax.text import ors

    host, release = ors.Host(ors.Limits()), threading.Event()
    monkeypatch.setattr(ors, "TextEpisode", lambda spec, *_: spec is SPEC or release.wait(60))

    async def run():
        specs = [{**SPEC, "grid_size": 50}] * 40
        slow = [
            asyncio.create_task(host.start(spec, host.admit(threading.Event(), spec)))
            for spec in specs
        ]
        await asyncio.sleep(0)
        assert await host.start(SPEC, host.admit(release, SPEC))
        assert not any(task.done() for task in slow)
        release.set()
        await asyncio.gather(*slow)

    asyncio.run(run())


def test_a_port_in_use_is_named(mistake):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on 127.0.0.1" in mistake("serve", "--port", taken.getsockname()[1])


def test_an_address_beyond_loopback_gets_a_warning(cli, monkeypatch):
    from mars_jax.text import guard, ors

    assert not guard.is_loopback("0.0.0.0")
    monkeypatch.setattr(
        guard, "is_loopback", lambda host: False
    )  # So the test binds loopback only.
    monkeypatch.setattr(ors, "serve", lambda app, listener: None)
    assert "no authentication" in cli("serve", "--port", 0)[2]


@pytest.mark.slow
def test_the_example(url):
    assert "exploration_complete" in python(ROOT / "examples" / "openreward_client.py", url)


def test_range_bounds_may_be_negative(request_to):
    status, body = request_to(f"/{NAME}/task_range", {"split": "test", "start": -3, "stop": -1})
    assert status == 200
    assert [task["id"][-4:] for task in json.loads(body)["tasks"]] == ["0330", "0331"]


@pytest.mark.slow
def test_the_hosted_layout_with_a_view_and_the_drive_tool():
    options = ["--layout", "hosted", "--view", "changes", "--drive"]
    local = TextEpisode(SPEC, "hosted", view="changes", drive=True)

    async def play(environment):
        assert {tool.name for tool in await environment.list_tools()} == {"move", "drive"}
        task = (await environment.list_tasks("train"))[0]
        task.task_spec["colour"] = "red"
        async with environment.session(task=task) as session:
            assert (await session.get_prompt())[0].text == local.prompt()
            for moves in "RRD", "UU":
                output, expected = (
                    await session.call_tool("drive", {"moves": moves}),
                    local.drive(moves),
                )
                assert (output.blocks[0].text, output.reward) == (expected.text, expected.reward)
            with pytest.raises(Exception, match="finished"):
                await session.call_tool("move", {"direction": "down"})

    with serving(*options) as address:
        with_client(address, play)


@pytest.mark.slow
def test_finished_episodes_are_saved_as_rows_that_replay(cli, tmp_path):
    async def work(environment):
        for index in 0, 0, 1:
            async with environment.session(split="train", index=index) as session:
                for direction in "right", "up":
                    await session.call_tool("move", {"direction": direction})

    with serving("--out", tmp_path / "rows.jsonl", "--reward", "coverage") as address:
        with_client(address, work)
    assert "0 of 3 claimed results differ" in cli("replay", tmp_path / "rows.jsonl")[1]
