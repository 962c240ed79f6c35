"""The `move` tool: one episode as text, on the same jitted rules as the env."""

import dataclasses
import json
import threading
from collections.abc import Mapping
from typing import Any

from mars_jax import evaluation, tasks
from mars_jax._host import checks
from mars_jax.adapters._rover import Move, Rover
from mars_jax.adapters._rover import compiled_part as compiled_part
from mars_jax.core.level import Level
from mars_jax.core.scoring import REWARDS
from mars_jax.core.state import LETTERS, Action, EnvState, Outcome
from mars_jax.evaluation.results import Row
from mars_jax.render import text
from mars_jax.tasks import specs

TOOL_DESCRIPTION = "Drive the rover one cell, scan, and see the updated map."
DIRECTION_DESCRIPTION = "up (y - 1), down (y + 1), left (x - 1) or right (x + 1)"

_ACTIONS = {action.name.lower(): action for action in Action}
_ENDINGS = {
    Outcome.EXPLORATION_COMPLETE: "Mission complete: the goal is reached.",
    Outcome.COLLISION: "The rover hit an obstacle. The mission is over.",
    Outcome.OUT_OF_BOUNDS: "The rover drove off the map. The mission is over.",
    Outcome.MAX_STEPS: "That was the last step. The mission is over.",
}
_PROMPT = """\
You drive a rover on a grid of Martian ground, {width} cells wide and {height} high. Uncover \
{params.coverage_goal:.0%} of its cells, obstacles included, within \
{params.max_steps_in_episode} steps.

Call the `move` tool with a direction: {directions}. A position is (x, y), and (0, 0) is the \
top left. After each move the rover's LIDAR reveals cells up to {reach} away, but obstacles \
block its view. Driving into an obstacle or off the map ends the mission.

{rewards}

{observation}"""
_REWARD_TEXTS = {
    "dense": (
        "A move earns 1 for each cell that it reveals, less a cost of {0.movement_cost:g}. "
        "Reaching the goal earns {0.bonus_reward:g} instead, hitting an obstacle "
        "{0.collision_reward:g}, and leaving the map {0.out_of_bounds_reward:g}."
    ),
    "coverage": "The only reward comes at the end: the explored fraction, halved after a crash.",
}


@dataclasses.dataclass(frozen=True)
class Reply:
    text: str
    reward: float
    finished: bool
    metadata: dict[str, Any]


class TextEpisode:
    """An episode for a language model. Threads may share one.

    Args:
        task: a task id or a task spec.
        layout: "documented", or "hosted" for the map as the hosted server prints it.
        reward: "dense", or "coverage" for one reward at the end.
    """

    def __init__(
        self,
        task: str | tasks.Task | Mapping[str, Any] | Level,
        layout: str = "documented",
        reward: str = "dense",
        **overrides: Any,
    ) -> None:
        self._layout = checks.choice("layout", layout, text.LAYOUTS)
        self._reward = checks.choice("reward", reward, REWARDS)
        self._name, config, level = specs._setting(task, reward=reward, **overrides)
        self._rover = Rover(config, level)
        self._game, self._params = self._rover.game, self._rover.params
        self._lock = threading.Lock()
        self._first_observation = self.observation()
        self.total_reward = 0.0
        self.moves = ""

    @property
    def _state(self) -> EnvState:
        return self._rover.state

    @staticmethod
    def tool_schema(style: str = "openai") -> dict[str, Any]:
        """The tool as "openai" or "anthropic" take it, or its bare "json" schema."""
        direction = {"type": "string", "description": DIRECTION_DESCRIPTION}
        schema = {
            "type": "object",
            "properties": {"direction": direction},
            "required": ["direction"],
            "additionalProperties": False,
        }
        tool = {"name": "move", "description": TOOL_DESCRIPTION}
        styles: dict[str, dict[str, Any]] = {
            "openai": {"type": "function", "function": {**tool, "parameters": schema}},
            "anthropic": {**tool, "input_schema": schema},
            "json": schema,
        }
        return styles[checks.choice("style", style, styles)]

    @property
    def finished(self) -> bool:
        return int(self._state.outcome) != Outcome.RUNNING

    def prompt(self) -> str:
        """The mission, with the map as it was at the start."""
        height, width = self._game.shape
        return _PROMPT.format(
            height=height,
            width=width,
            params=self._params,
            directions=DIRECTION_DESCRIPTION,
            reach=self._rover.config.lidar_range,
            rewards=_REWARD_TEXTS[self._reward].format(self._params),
            observation=self._first_observation,
        )

    def observation(self) -> str:
        return text.describe(self._state, self._params.max_steps_in_episode, self._layout)

    def _fitted(self, lines: int, columns: int) -> str:
        """The observation, cut to the part round the rover if a screen cannot hold it all."""
        whole = self.observation()
        if whole.count("\n") < lines and self._game.shape[1] + 6 <= columns:
            return whole
        shape = max(1, lines - 5), max(1, columns - 6)
        return text._window(self._state, self._params.max_steps_in_episode, shape)

    def call(self, arguments: Any) -> Reply:
        """`move`, from a tool call's arguments. Any but `direction` raise `ValueError`."""
        return self.move(direction_of(arguments))

    def move(self, direction: str) -> Reply:
        """Letter case and surrounding white space are ignored."""
        with self._lock:
            if self.finished:
                return Reply("The mission is already over.", 0.0, True, {"error": "game_finished"})
            action = _ACTIONS.get(direction.strip().lower()) if isinstance(direction, str) else None
            if action is None:
                message = (
                    f"Unknown direction {checks.brief(direction)}. Use up, down, left or right."
                )
                return Reply(message, 0.0, False, {"error": "invalid_direction"})
            return self._reply(self._rover.move(action))

    def row(self) -> Row:
        """The episode so far, as a row of `evaluate`, with its moves."""
        name, state = self._name, self._state
        tier = task.tier if (task := tasks.by_id().get(name)) else "custom"
        coverage = self._rover.coverage
        row = evaluation.make_row(
            name, tier, self.total_reward, int(state.time), coverage, int(state.outcome)
        )
        return {**row, "moves": self.moves}

    def _reply(self, move: Move) -> Reply:
        action, new_cells, reward, _ = move
        outcome, steps = Outcome(int(self._state.outcome)), int(self._state.time)
        coverage = self._rover.coverage
        self.total_reward += reward
        self.moves += LETTERS[action]

        metadata: dict[str, Any] = {"exploration_pct": round(coverage, 4)}
        if self.finished:
            metadata |= {
                "termination": outcome.name.lower(),
                "steps_taken": steps,
                "reward": reward,
            }
        else:
            metadata |= {"position": self._state.position.tolist(), "step": steps}
        if outcome not in (Outcome.COLLISION, Outcome.OUT_OF_BOUNDS):
            metadata |= {"new_cells": new_cells, "step_reward": reward}
        news = _ENDINGS.get(outcome, f"Moved {action.name.lower()}. New cells: {new_cells}.")
        return Reply(
            f"{news} Reward: {reward:g}.\n\n{self.observation()}", reward, self.finished, metadata
        )


def direction_of(arguments: Any) -> str:
    """The direction in a tool call's arguments, which must hold nothing else."""
    if not (
        isinstance(arguments, Mapping)
        and list(arguments) == ["direction"]
        and isinstance(arguments["direction"], str)
    ):
        raise ValueError(f"move takes one string, `direction`, not {checks.brief(arguments)}")
    return arguments["direction"]


def transcript(task_id: str, moves: str, layout: str = "documented") -> dict[str, Any]:
    """An episode as a chat-completions conversation, the usual form for fine-tuning."""
    episode = TextEpisode(task_id, layout)
    messages: list[dict[str, Any]] = [{"role": "user", "content": episode.prompt()}]
    for i, letter in enumerate(moves):
        direction = Action(LETTERS.index(letter)).name.lower()
        function = {"name": "move", "arguments": json.dumps({"direction": direction})}
        call = {"id": f"call{i:05d}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": call["id"], "content": episode.move(direction).text}
        )
    return {"messages": messages, "tools": [TextEpisode.tool_schema()]}
