"""The `move` tool over the Open Reward Standard, as the hosted environment serves it."""

import asyncio
import dataclasses
import socket
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import pydantic
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from openreward.environments import Environment, Server, TextBlock, ToolOutput, tool
from openreward.environments.types import RunToolError, RunToolOutput

from mars_jax import tasks
from mars_jax.core.rules import Game
from mars_jax.host import checks
from mars_jax.tasks import sources, specs
from mars_jax.text import wording
from mars_jax.text.episode import Reply, TextEpisode
from mars_jax.text.guard import add_guards
from mars_jax.text.rover import compiled_part

_LONGEST_ERROR = 400


@dataclasses.dataclass(frozen=True)
class Limits:
    """The limits of a server.

    `shapes` counts the distinct pairs of grid size and sensor beyond the three tiers.
    """

    body_bytes: int = 65_536
    episodes: int = 1024
    shapes: int = 16
    side: int = 256
    obstacles: int = 10_000
    steps: int = 100_000


class Host:
    """What a server's episodes share: their settings, and what is open and compiled.

    The options are `view`, `drive`, `patience` and `on_end`, as `TextEpisode` takes them.
    """

    def __init__(
        self, limits: Limits, layout: str = "documented", reward: str = "dense", **options: Any
    ) -> None:
        self.limits = limits
        self.hosted = layout == "hosted"
        self._begin = lambda task: TextEpisode(task, layout, reward, **options)
        # Weak, so that a session that fails before its teardown is registered frees its place.
        self._open: weakref.WeakSet[object] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._compiler = ThreadPoolExecutor(2, "compile")  # Its queue holds up no other work.
        self._admitted: set[Game] = set()
        self._tiers = set()
        for tier in tasks.TIERS:
            self.tools = self._begin(task := tasks.Task(tier, 0)).tools
            self._tiers.add(compiled_part(task.config))
        self._compiled = set(self._tiers)

    def admit(self, session: object, spec: Mapping[str, Any]) -> Game:
        """Take a place for an episode, or raise the 4xx that says why not."""
        limits = self.limits
        try:
            _, _, config = specs.read_spec(sources.known_keys(spec) if self.hosted else spec)
            game = compiled_part(config)
            checks.pair("grid_size on this server", config.grid_size, 2, limits.side)
            checks.integer(
                "num_obstacles on this server", config.num_obstacles, 0, limits.obstacles
            )
            checks.integer("max_steps on this server", config.max_steps_in_episode, 1, limits.steps)
        except ValueError as error:
            raise HTTPException(400, f"bad task spec: {error}") from None
        with self._lock:
            if len(self._open) >= limits.episodes:
                raise HTTPException(429, f"the limit of {limits.episodes} open episodes is reached")
            shapes = (self._admitted | {game}) - self._tiers
            if len(shapes) > limits.shapes:
                what = "compiled shapes (grid size and sensor)"
                raise HTTPException(400, f"the limit of {limits.shapes} {what} is reached")
            self._admitted = shapes
            self._open.add(session)
        return game

    def release(self, session: object) -> None:
        with self._lock:
            self._open.discard(session)

    async def start(self, spec: Mapping[str, Any], game: Game) -> TextEpisode:
        pool = None if game in self._compiled else self._compiler
        episode = await asyncio.get_running_loop().run_in_executor(pool, self._begin, spec)
        self._compiled.add(game)
        return episode


class Move(pydantic.BaseModel, extra="forbid"):
    direction: str = pydantic.Field(description=wording.DIRECTION_DESCRIPTION)


class MarsExplorerEnvironment(Environment):
    """The class's name, in lower case, is the route that the hosted environment has."""

    host: ClassVar[Host]

    def __init__(
        self, task_spec: Mapping[str, Any], secrets: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(task_spec)
        self._game = self.host.admit(self, task_spec)

    async def setup(self) -> None:
        self._episode = await self.host.start(self.task_spec, self._game)

    async def teardown(self) -> None:
        self.host.release(self)

    @classmethod
    def list_splits(cls) -> list[str]:
        return list(tasks.SPLITS)

    @classmethod
    def list_tasks(cls, split: str) -> list[dict[str, Any]]:
        return [task.spec for task in tasks.list_tasks(split)]

    @classmethod
    async def get_task(cls, split: str, index: int) -> Any:
        _check_index(index, await cls.num_tasks(split) - 1)
        return await super().get_task(split, index)

    async def get_prompt(self) -> list[TextBlock]:
        return [TextBlock(text=self._episode.prompt())]

    @tool
    async def move(self, params: Move) -> ToolOutput:
        return _output(self._episode.move(params.direction))  # Quicker than in a thread.

    move.__doc__ = wording.TOOL_DESCRIPTION

    async def _call_tool(self, name: str, input: Mapping[str, Any]) -> RunToolOutput:
        if not self.host.hosted:  # Else the base class refuses a move after the end.
            self._episode_finished = False
        output = await super()._call_tool(name, input)
        if isinstance(output.root, RunToolError):
            output.root.error = _shortened(output.root.error)
        return output


class _Moves(pydantic.BaseModel, extra="forbid"):
    moves: str = pydantic.Field(description=wording.MOVES_DESCRIPTION)


class _Driving:
    _episode: TextEpisode

    @tool
    async def drive(self, params: _Moves) -> ToolOutput:
        return _output(await asyncio.to_thread(self._episode.drive, params.moves))

    drive.__doc__ = wording.DRIVE_DESCRIPTION


def _output(reply: Reply) -> ToolOutput:
    facts = {"metadata": reply.metadata, "reward": reply.reward, "finished": reply.finished}
    return ToolOutput(blocks=[TextBlock(text=reply.text)], **facts)


def create_app(
    host: Host,
    loopback: str | None = "127.0.0.1",
    environment: type[MarsExplorerEnvironment] = MarsExplorerEnvironment,
) -> FastAPI:
    """The ASGI app. Unlike `Server.run`, it checks for no updates and exports no metrics."""
    bases = (environment, _Driving) if "drive" in host.tools else (environment,)
    app = Server([type(MarsExplorerEnvironment.__name__, bases, {"host": host})]).app

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> JSONResponse:
        detail = _shortened(str(error.detail))
        return JSONResponse({"detail": detail}, error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    async def refuse_malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        detail = f"{first['msg']} at {checks.brief(first['loc'])}"
        return await refuse(request, HTTPException(422, detail))

    add_guards(app, host.limits.body_bytes, loopback)
    return app


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Answer on a bound socket until interrupted."""
    uvicorn.Server(uvicorn.Config(app, timeout_keep_alive=60, log_level="warning")).run([listener])


def _check_index(index: int, highest: int) -> None:
    try:
        checks.integer("the task index", index, 0, highest)
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


def _shortened(message: str) -> str:
    message = message.encode(errors="replace").decode()
    return message if len(message) <= _LONGEST_ERROR else f"{message[:_LONGEST_ERROR]}..."
