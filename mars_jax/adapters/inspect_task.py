"""The tasks as an Inspect AI evaluation: `inspect eval mars_jax/mars_explorer --model ...`."""

import collections
import itertools
from typing import Any

import numpy as np
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.event import ModelEvent
from inspect_ai.log import EvalLog, EvalSample, read_eval_log, transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageTool,
    ChatMessageUser,
    GenerateConfig,
    get_model,
)
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall, ToolCallError, ToolInfo, ToolParams
from inspect_ai.util import LimitExceededError

from mars_jax.adapters.resuming import Saved
from mars_jax.core.level import Level
from mars_jax.core.state import is_success
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing.choice import Choice
from mars_jax.evaluation.row_log import RowLog
from mars_jax.host import checks
from mars_jax.host.files import StrPath
from mars_jax.maps.loading import load_maps
from mars_jax.text.episode import TextEpisode
from mars_jax.text.wording import GAVE_UP, TOOLS

OVERFLOW = "context_overflow"
OUT_OF_TOKENS = "max_tokens"


@task
def mars_explorer(
    tiers: str | list[str] | None = None,
    split: str | None = None,
    per_tier: int | None = None,
    task_ids: str | list[str] | None = None,
    history: int = 4,
    patience: int = 5,
    retries: int = 5,
    layout: str = "documented",
    reward: str = "dense",
    view: str = "map",
    drive: bool = False,
    plain: bool = False,
    rollouts: int = 1,
    temperature: float | None = None,
    seeds: int | list[int] | None = None,
    maps: str | list[str] | None = None,
    map_options: dict[str, Any] | None = None,
    out: str | None = None,
    limits: dict[str, Any] | None = None,
    agent: str | None = None,
) -> Task:
    """Play MarsExplorer through the `move` tool.

    Args:
        per_tier: play only the first so many tasks of each tier.
        task_ids: play these instead of whole tiers.
        history: how many of the latest exchanges the model sees after the prompt.
        patience: the episode stops after so many turns in a row without a valid call.
        retries: how often a failed request to the model is repeated.
        drive: also offer several moves at once.
        plain: offer no tools, and read each move from the model's text.
        rollouts: how often each task is played; Inspect calls these epochs.
        seeds: play private tasks instead, with these seeds in each of the tiers.
        maps: play these map files or folders instead, read with the `map_options` of `load_map`.
        out: a file to which each episode's row is added as it ends. Episodes that it holds
            already are not played again.
        limits: Inspect's `message_limit`, `token_limit`, `time_limit` and `max_tokens`.
        agent: the model's name, if `out` also holds the rows of others.
    """
    checks.integer("history", history, 1, 10_000)
    checks.integer("patience", patience, 1, 1000)
    checks.integer("rollouts", rollouts, 1, 1000)
    limits = {name: value for name, value in (limits or {}).items() if value is not None}
    protocol = {"history": history, "patience": patience, "plain": plain, **limits}
    if temperature is not None:
        protocol["temperature"] = temperature
    options = {"layout": layout, "reward": reward, "view": view, "drive": drive}
    options |= {"protocol": protocol}
    choice = Choice(
        tiers=tiers or None,
        split=split,
        per_tier=per_tier,
        task_ids=_listed(task_ids),
        private_seeds=_listed(seeds),
        levels=load_maps(maps, **map_options or {}) if maps else None,
    )
    rows_so_far = RowLog(out).rows() if out else []
    saved = Saved([row for row in rows_so_far if agent in (None, row.get("model"))])

    samples = []
    for source in _sources(choice):
        episode = _begin(source, options)
        row = episode.row() | source["labels"]
        done = saved.epochs_of(row)
        if not done.issuperset(range(1, rollouts + 1)):
            metadata = source | {"done": sorted(done)}
            samples.append(Sample(episode.prompt(plain), id=row["task"], metadata=metadata))
    if not samples:
        raise AllPlayedError(f"{out} holds all these episodes already")
    return Task(
        dataset=samples,
        solver=drive_rover(history, patience, plain, options),
        scorer=mission(out),
        epochs=rollouts,
        config=GenerateConfig(
            max_retries=checks.integer("retries", retries, 0, 1000),
            temperature=checks.optional(checks.number)("temperature", temperature, 0, 100),
            max_tokens=limits.pop("max_tokens", None),
        ),
        **limits,
    )


class AllPlayedError(ValueError):
    """There is nothing left to resume."""


def _listed(given: Any) -> list:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def _sources(choice: Choice) -> list[dict[str, Any]]:
    """Give each task the JSON from which `_begin` can start it."""
    choice.check()
    if choice.levels is None:
        return [{"task": task.id, "labels": {}} for task in choice.tasks()]
    return [
        {
            "drawn": repr(level),
            "scale": [*level.cell_metres.tolist(), float(level.cell_skew)],
            "labels": {"task": name, "level": name, "tier": "maps"},
        }
        for name, level in choice.levels.items()
    ]


def _begin(source: dict[str, Any], options: dict[str, Any]) -> TextEpisode:
    if "drawn" not in source:
        return TextEpisode(source["task"], **options)
    cells = np.array(list(map(list, source["drawn"].splitlines())))
    level = Level(cells == "#", np.argwhere(cells == "@")[0, ::-1])
    return TextEpisode(level.with_scale(*source["scale"]), **options)


@solver
def drive_rover(history: int, patience: int, plain: bool, options: dict[str, Any]) -> Solver:
    """Make the solver in which a model drives the rover, with the `options` of `TextEpisode`."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if state.epoch in state.metadata["done"]:
            return state
        _leave_retries_to_inspect()
        episode = _begin(state.metadata, options)
        limit = "time_limit"  # It cancels the sample, where the others raise.
        tools = [] if plain else list(map(_tool, episode.tools))
        # Only what is sent is cut: Inspect's limits count `state.messages`.
        prompt = list(state.messages)
        idle = 0
        cut_short = False
        exchanges = collections.deque[tuple[str, list[ChatMessage]]](maxlen=history)
        try:
            while not episode.finished and idle < patience:
                if exchanges and options["view"] == "changes":  # Its map has the cut changes.
                    prompt[-1] = ChatMessageUser(content=exchanges[0][0])
                sent = [*prompt, *itertools.chain(*(said for _, said in exchanges))]
                state.output = await get_model().generate(sent, tools=tools)
                if state.output.stop_reason == "model_length":
                    limit = OVERFLOW
                    break
                before = episode.prompt_from_here(plain)
                moves_before = len(episode.moves)
                said = [state.output.message, *_answers(episode, state.output.message, plain)]
                idle = 0 if len(episode.moves) > moves_before else idle + 1
                cut_short = idle > 0 and (cut_short or state.output.stop_reason == "max_tokens")
                if idle:  # The map comes again, since idle turns can push the last one out.
                    reminder = f"{episode.instructions(plain)}\n\n{episode.observation()}"
                    said[1:] = [*([] if plain else said[1:]), ChatMessageUser(content=reminder)]
                exchanges.append((before, said))
                state.messages.extend(said)
        except LimitExceededError as error:
            limit = f"{error.type}_limit"
            raise
        finally:  # One of Inspect's own limits may end the sample, which is then scored.
            cause = limit if idle < patience else OUT_OF_TOKENS if cut_short else GAVE_UP
            if episode.finished or cause != "time_limit" or _provider_kept_up():
                _store_row(state, episode, cause)
        return state

    return solve


def _store_row(state: TaskState, episode: TextEpisode, cause: str) -> None:
    """Store an episode's row. `cause` is why it is cut off here, unless it has ended."""
    ending = {} if episode.finished else {"termination": cause}
    episode.stop()
    row = episode.row() | state.metadata["labels"] | ending
    row |= {"agent": str(state.model), "model": str(state.model), "epoch": state.epoch}
    row |= _tokens([request.output.usage for request in _requests() if request.output.usage])
    state.store.set("row", row | {"invalid_calls": episode.invalid_calls})


def _requests() -> list[ModelEvent]:
    return [event for event in transcript().events if isinstance(event, ModelEvent)]


def _provider_kept_up() -> bool:
    """Whether the provider kept answering. If not, the time that ran out was not the model's."""
    requests = _requests()
    if requests and "cancelled" in (requests[-1].error or ""):  # The time limit's own doing.
        requests.pop()
    return bool(requests) and not any(request.error or request.retries for request in requests)


def _leave_retries_to_inspect() -> None:
    """Turn off the provider's own retries.

    The clients of OpenAI and Anthropic would repeat each of Inspect's attempts twice more.
    """
    client = getattr(get_model().api, "client", None)
    if client is not None and hasattr(client, "max_retries"):
        client.max_retries = 0


def _tokens(usage: list[Any]) -> Row:
    cached = sum(x.input_tokens_cache_read or 0 for x in usage)
    cached += sum(x.input_tokens_cache_write or 0 for x in usage)
    return {
        "input_tokens": cached + sum(x.input_tokens for x in usage),
        "output_tokens": sum(x.output_tokens for x in usage),
    }


def _tool(name: str) -> ToolInfo:
    schema = ToolParams.model_validate(TextEpisode.tool_schema("json", name))
    return ToolInfo(name=name, description=TOOLS[name][0], parameters=schema)


def _answers(episode: TextEpisode, message: Any, plain: bool) -> list[ChatMessage]:
    if plain:
        return [ChatMessageUser(content=episode.step(message.text).text)]
    episode.invalid_calls += not message.tool_calls
    return [_answer(episode, call) for call in message.tool_calls or []]


def _answer(episode: TextEpisode, call: ToolCall) -> ChatMessageTool:
    text = ""
    problem = None
    try:
        if call.parse_error:
            raise ValueError(call.parse_error)
        text = episode.call(call.arguments, call.function).text
    except ValueError as error:
        episode.invalid_calls += 1
        problem = ToolCallError("parsing", str(error))
    return ChatMessageTool(
        content=text, tool_call_id=call.id, function=call.function, error=problem
    )


@scorer(metrics={"*": [mean(), stderr()]})
def mission(out: str | None = None) -> Scorer:
    log = RowLog(out) if out else None

    async def score(state: TaskState, target: Target) -> Score | None:
        if state.epoch in state.metadata["done"]:
            return None
        if (row := state.store.get("row")) is None:
            raise RuntimeError("the time ran out while the provider was failing or silent")
        if log:
            log.add(row)
        values: dict[str, Any] = {name: row[name] for name in ("return", "steps", "coverage")}
        values["success"] = int(is_success(row["termination"]))
        return Score(value=values, explanation=row["termination"], metadata=row)

    return score


def rows(log: EvalLog | StrPath) -> list[Row]:
    """The rows of `evaluate`, with `moves` and the model's use, for samples without an error."""
    log = log if isinstance(log, EvalLog) else read_eval_log(str(log))
    order = {name: i for i, name in enumerate(log.eval.dataset.sample_ids or [])}
    samples = sorted(log.samples or [], key=lambda sample: (order.get(sample.id, 0), sample.epoch))
    return [_row(log, x) for x in samples if not x.error and "row" in x.store]


def _row(log: EvalLog, sample: EvalSample) -> Row:
    """Read a sample's row. Older logs kept the model, the epoch and the tokens outside the row."""
    usage = list(sample.model_usage.values())
    return {"model": log.eval.model, "epoch": sample.epoch} | _tokens(usage) | sample.store["row"]
