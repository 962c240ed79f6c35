"""The tasks as an Inspect AI evaluation: `inspect eval mars_jax/mars_explorer --model ...`."""

import collections
import itertools
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog, EvalSample, read_eval_log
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

from mars_jax._host import checks
from mars_jax._host.files import StrPath
from mars_jax.adapters._wording import GAVE_UP, TOOLS
from mars_jax.adapters.text_episode import TextEpisode
from mars_jax.core.state import is_success
from mars_jax.evaluation.results import Row
from mars_jax.tasks import check_tiers, get_task, list_tasks

OVERFLOW = "context_overflow"
OUT_OF_TOKENS = "max_tokens"


@task
def mars_explorer(
    tiers: str | list[str] | None = None,
    split: str = "train",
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
    """
    if task_ids:
        if tiers or per_tier is not None:
            raise ValueError("give task ids, or tiers and a number per tier, not both")
        chosen = [
            get_task(name)
            for name in dict.fromkeys([task_ids] if isinstance(task_ids, str) else task_ids)
        ]
    else:
        count = None if per_tier is None else checks.integer("per_tier", per_tier, 1, 1000)
        chosen = [found for tier in check_tiers(tiers) for found in list_tasks(split, tier)[:count]]
    checks.integer("history", history, 1, 10_000)
    checks.integer("patience", patience, 1, 1000)
    episodes = (TextEpisode(found, layout, reward, view, drive=drive) for found in chosen)
    return Task(
        dataset=[Sample(episode.prompt(plain), id=episode.row()["task"]) for episode in episodes],
        solver=drive_rover(history, patience, layout, reward, view, drive, plain),
        scorer=mission(),
        epochs=checks.integer("rollouts", rollouts, 1, 1000),
        config=GenerateConfig(
            max_retries=checks.integer("retries", retries, 0, 1000),
            temperature=checks.optional(checks.number)("temperature", temperature, 0, 100),
        ),
    )


@solver
def drive_rover(
    history: int,
    patience: int,
    layout: str,
    reward: str,
    view: str = "map",
    drive: bool = False,
    plain: bool = False,
) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        episode = TextEpisode(str(state.sample_id), layout, reward, view, drive=drive)
        tools = [] if plain else list(map(_tool, episode.tools))
        # Only what is sent is cut: Inspect's limits count `state.messages`.
        prompt, idle, cut_short = list(state.messages), 0, False
        exchanges: collections.deque[tuple[str, list[ChatMessage]]] = collections.deque(
            maxlen=history
        )
        try:
            while not episode.finished and idle < patience:
                if exchanges and view == "changes":  # The changes that were cut are in its map.
                    prompt[-1] = ChatMessageUser(content=exchanges[0][0])
                sent = [*prompt, *itertools.chain(*(said for _, said in exchanges))]
                state.output = await get_model().generate(sent, tools=tools)
                if state.output.stop_reason == "model_length":
                    raise RuntimeError(f"{OVERFLOW}: use a shorter history or a smaller view")
                before, moves_before = episode.prompt_from_here(plain), len(episode.moves)
                said = [state.output.message, *_answers(episode, state.output.message, plain)]
                idle = 0 if len(episode.moves) > moves_before else idle + 1
                cut_short = idle > 0 and (cut_short or state.output.stop_reason == "max_tokens")
                if idle:  # The map comes again, since idle turns can push the last one out.
                    reminder = f"{episode.instructions(plain)}\n\n{episode.observation()}"
                    said[1:] = [*([] if plain else said[1:]), ChatMessageUser(content=reminder)]
                exchanges.append((before, said))
                state.messages.extend(said)
        finally:  # One of Inspect's own limits may end the sample, which is then scored.
            cause = OUT_OF_TOKENS if cut_short else GAVE_UP
            ending = (
                {} if episode.finished else {"termination": cause if idle >= patience else "limit"}
            )
            episode.stop()
            state.store.set(
                "row", episode.row() | ending | {"invalid_calls": episode.invalid_calls}
            )
        return state

    return solve


def _tool(name: str) -> ToolInfo:
    schema = ToolParams.model_validate(TextEpisode.tool_schema("json", name))
    return ToolInfo(name=name, description=TOOLS[name][0], parameters=schema)


def _answers(episode: TextEpisode, message: Any, plain: bool) -> list[ChatMessage]:
    if plain:
        return [ChatMessageUser(content=episode.step(message.text).text)]
    episode.invalid_calls += not message.tool_calls
    return [_answer(episode, call) for call in message.tool_calls or []]


def _answer(episode: TextEpisode, call: ToolCall) -> ChatMessageTool:
    text, problem = "", None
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
def mission() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        row = state.store.get("row")
        values: dict[str, Any] = {name: row[name] for name in ("return", "steps", "coverage")}
        values["success"] = int(is_success(row["termination"]))
        return Score(value=values, explanation=row["termination"], metadata=row)

    return score


def rows(log: EvalLog | StrPath) -> list[Row]:
    """The rows of `evaluate`, with `moves` and the model's use, for samples without an error."""
    log = log if isinstance(log, EvalLog) else read_eval_log(str(log))
    order = {name: i for i, name in enumerate(log.eval.dataset.sample_ids or [])}
    samples = sorted(log.samples or [], key=lambda sample: (order.get(sample.id, 0), sample.epoch))
    return [_row(log, sample) for sample in samples if not sample.error and "row" in sample.store]


def _row(log: EvalLog, sample: EvalSample) -> Row:
    row, usage = sample.store["row"], sample.model_usage.values()
    if sample.limit and row["termination"] == "limit":
        row = row | {"termination": f"{sample.limit.type}_limit"}
    return row | {
        "model": log.eval.model,
        "epoch": sample.epoch,
        "input_tokens": sum(
            used.input_tokens
            + (used.input_tokens_cache_read or 0)
            + (used.input_tokens_cache_write or 0)
            for used in usage
        ),
        "output_tokens": sum(used.output_tokens for used in usage),
    }
