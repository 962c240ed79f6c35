"""Episodes as conversations that chat templates accept, for fine-tuning."""

import json
from typing import Any

from mars_jax.core.state import LETTERS, Action
from mars_jax.evaluation.playing.letters import parse_moves
from mars_jax.host import checks
from mars_jax.text.episode import TextEpisode

STYLES = ("openai", "transformers", "text")


def transcript(
    task_id: Any, moves: str, layout: str = "documented", **options: Any
) -> dict[str, Any]:
    """Write a whole episode as one conversation. The options are those of `transcripts`."""
    if "history" in options:
        raise ValueError("a history splits an episode into several conversations; use transcripts")
    return transcripts(task_id, moves, layout=layout, **options)[0]


def transcripts(
    task: Any, moves: str, *, style: str = "openai", history: int | None = None, **options: Any
) -> list[dict[str, Any]]:
    """Conversations with `messages`, `tools`, and the episode's row, so that `replay` reads them.

    Args:
        style: "openai" has a call's arguments as a string, and "transformers" as an object.
            "text" has no tools, and each move in the form that `TextEpisode.step` reads.
        history: the most moves in one conversation. Each further one, numbered by `part`, opens
            with the map as it is then.
        **options: those of `TextEpisode`.
    """
    plain = checks.choice("style", style, STYLES) == "text"
    letters = parse_moves(moves)
    checks.optional(checks.integer)("history", history, 1, 10**9)
    length = history or max(1, len(letters))
    options.pop("slip", None)  # Recorded moves have slipped already.
    episode = TextEpisode(task, **options)
    chats = []
    for first in range(0, max(1, len(letters)), length):
        messages = [{"role": "user", "content": episode.prompt_from_here(plain)}]
        for i, letter in enumerate(letters[first : first + length], first):
            direction = Action(LETTERS.index(letter)).name.lower()
            messages += _exchange(style, f"call{i:05d}", direction, episode.move(direction).text)
        chats.append(messages)
    tools = {} if plain else {"tools": [episode.tool_schema(name=name) for name in episode.tools]}
    return [
        {"messages": messages, **tools, **episode.row(), **({"part": part} if history else {})}
        for part, messages in enumerate(chats)
    ]


def _exchange(style: str, call_id: str, direction: str, reply: str) -> list[dict[str, Any]]:
    if style == "text":
        return [
            {"role": "assistant", "content": f"<move>{direction}</move>"},
            {"role": "user", "content": reply},
        ]
    arguments = {"direction": direction}
    openai = style == "openai"
    function = {"name": "move", "arguments": json.dumps(arguments) if openai else arguments}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": reply}
        | ({} if openai else {"name": "move"}),
    ]
