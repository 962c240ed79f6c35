"""The tasks as an Inspect AI evaluation: `inspect eval mars_jax/mars_explorer --model ...`."""

import collections
import itertools
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog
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
from mars_jax.adapters.text_episode import TOOL_DESCRIPTION, TextEpisode
from mars_jax.evaluation.results import Row
from mars_jax.tasks import check_tiers, get_task, list_tasks

GAVE_UP = "no_valid_call"

_REMINDER = "Call the `move` tool with one direction: up, down, left or right."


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
) -> Task:
    """Play MarsExplorer through the `move` tool.

    Args:
        per_tier: play only the first so many tasks of each tier.
        task_ids: play these instead of whole tiers.
        history: how many of the latest exchanges the model sees after the prompt.
        patience: the episode stops after so many turns in a row without a valid call.
        retries: how often a failed request to the model is repeated.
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
    return Task(
        dataset=[
            Sample(TextEpisode(found, layout, reward).prompt(), id=found.id) for found in chosen
        ],
        solver=drive_rover(history, patience, layout, reward),
        scorer=mission(),
        config=GenerateConfig(max_retries=checks.integer("retries", retries, 0, 1000)),
    )


@solver
def drive_rover(history: int, patience: int, layout: str, reward: str) -> Solver:
    schema = ToolParams.model_validate(TextEpisode.tool_schema("json"))
    tool = ToolInfo(name="move", description=TOOL_DESCRIPTION, parameters=schema)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        episode, prompt = TextEpisode(str(state.sample_id), layout, reward), list(state.messages)
        exchanges: collections.deque[list[ChatMessage]] = collections.deque(maxlen=history)
        idle = 0
        try:
            while not episode.finished and idle < patience:
                state.output = await get_model().generate(state.messages, tools=[tool])
                moves_before, message = len(episode.moves), state.output.message
                answers = [_answer(episode, call) for call in message.tool_calls or []]
                idle = 0 if len(episode.moves) > moves_before else idle + 1
                # The map comes again, since idle turns can push the last one out of the history.
                reminder = [ChatMessageUser(content=f"{_REMINDER}\n\n{episode.observation()}")]
                exchanges.append([message, *answers, *(reminder if idle else [])])
                state.messages = [*prompt, *itertools.chain(*exchanges)]
        finally:  # One of Inspect's own limits may end the sample, which is then scored.
            ending = {"termination": GAVE_UP} if idle >= patience else {}
            state.store.set("row", episode.row() | ending)
        return state

    return solve


def _answer(episode: TextEpisode, call: ToolCall) -> ChatMessageTool:
    text, problem = "", None
    try:
        checks.choice("tool", call.function, ["move"])
        text = episode.call(call.arguments).text
    except ValueError as error:
        problem = ToolCallError("parsing", str(error))
    return ChatMessageTool(
        content=text, tool_call_id=call.id, function=call.function, error=problem
    )


@scorer(metrics={"*": [mean(), stderr()]})
def mission() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        row = state.store.get("row")
        values: dict[str, Any] = {name: row[name] for name in ("return", "steps", "coverage")}
        values["success"] = int(row["termination"] == "exploration_complete")
        return Score(value=values, explanation=row["termination"], metadata=row)

    return score


def rows(log: EvalLog) -> list[Row]:
    """The rows of `evaluate`, with `moves`, for the samples that ran without an error."""
    order = {name: i for i, name in enumerate(log.eval.dataset.sample_ids or [])}
    samples = sorted(log.samples or [], key=lambda sample: order.get(sample.id, 0))
    return [sample.store["row"] for sample in samples if not sample.error and "row" in sample.store]
