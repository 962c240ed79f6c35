"""The words that a language model reads: the tools, the prompt and the replies."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mars_jax.core.state import DIRECTIONS, LETTERS, Outcome, is_crash
from mars_jax.host import checks
from mars_jax.render import text
from mars_jax.text.rover import Move, Rover

VIEWS = ("map", "window", "changes")
MOST_MOVES = 1000
GAVE_UP = "no_valid_call"

TOOL_DESCRIPTION = "Drive the rover one cell, scan, and see the updated map."
DIRECTION_DESCRIPTION = "up (y - 1), down (y + 1), left (x - 1) or right (x + 1)"
DRIVE_DESCRIPTION = "Make several moves in a row, scanning after each, and see the updated map."
MOVES_DESCRIPTION = "A letter for each move: U, D, L or R, as in RRRD"
TOOLS = {
    "move": (TOOL_DESCRIPTION, "direction", DIRECTION_DESCRIPTION),
    "drive": (DRIVE_DESCRIPTION, "moves", MOVES_DESCRIPTION),
}
"""The description of each tool, its one argument, and that argument's description."""

_ENDINGS = {
    "documented": {
        Outcome.EXPLORATION_COMPLETE: "Mission complete: the goal is reached.",
        Outcome.COLLISION: "The rover hit an obstacle. The mission is over.",
        Outcome.OUT_OF_BOUNDS: "The rover drove off the map. The mission is over.",
        Outcome.MAX_STEPS: "That was the last step. The mission is over.",
    },
    "hosted": {
        Outcome.EXPLORATION_COMPLETE: "MISSION SUCCESS: the survey is done.",
        Outcome.COLLISION: "MISSION FAILED: the rover hit an obstacle at {target}.",
        Outcome.OUT_OF_BOUNDS: "MISSION FAILED: the rover drove off the map, to {target}.",
        Outcome.MAX_STEPS: "MISSION COMPLETE: no steps are left.",
    },
}
_PROMPT = """\
You drive a rover on a grid of Martian ground, {width} cells wide and {height} high. Uncover \
{goal} within {params.max_steps_in_episode} steps.

{how} A position is (x, y), and (0, 0) is the top left. After each move the rover's LIDAR reveals \
cells up to {reach} away, but obstacles block its view. Driving into an obstacle or off the map \
{crash}.{view}

{rewards}{observation}"""
_COUNTED = {"all": "its cells, obstacles included,", "reachable": "the cells that you can drive to"}
_CRASHES = {"end": "ends the mission", "block": "leaves the rover where it is"}
_VIEW_TEXTS = {
    "map": "",
    "window": " Each reply shows only the part of the map round the rover.",
    "changes": " Each reply lists only the cells just revealed, as x,y; 3-5,2 is x 3 to 5 at y 2.",
}
_REWARD_TEXTS = {
    "dense": (
        "A move earns 1 for each cell that it reveals, less a cost of {0.movement_cost:g}. "
        "Reaching the goal earns {0.bonus_reward:g} instead, hitting an obstacle "
        "{0.collision_reward:g}, and leaving the map {0.out_of_bounds_reward:g}.\n\n"
    ),
    "coverage": (
        "The only reward comes at the end: the explored fraction, halved after a crash.\n\n"
    ),
}


@dataclasses.dataclass(frozen=True)
class Wording:
    layout: str
    view: str
    drive: bool

    def __post_init__(self) -> None:
        checks.choice("layout", self.layout, text.LAYOUTS)
        checks.choice("view", self.view, VIEWS)
        checks.boolean("drive", self.drive)

    def how(self, plain: bool) -> str:
        """How to make a move."""
        if plain:
            one = f"End each answer with a direction in <move></move>: {DIRECTION_DESCRIPTION}."
            return one + " Several letters, such as RRRD, make several moves." * self.drive
        one = f"Call the `move` tool with a direction: {DIRECTION_DESCRIPTION}."
        return one + " The `drive` tool makes several moves, such as RRRD." * self.drive

    def prompt(self, rover: Rover, observation: str, plain: bool) -> str:
        config = rover.config
        params = rover.params
        hosted = self.layout == "hosted"
        cells = _COUNTED[config.coverage_of]
        goal = f"{params.coverage_goal:.0%} of {cells}"
        return _PROMPT.format(
            height=config.grid_size[0],
            width=config.grid_size[1],
            goal=f"as many as you can of {cells}" if hosted else goal,
            params=params,
            how=self.how(plain),
            reach=config.lidar_range,
            crash=_CRASHES[config.crash],
            view=_VIEW_TEXTS[self.view],
            rewards=self._advice(rover) if hosted else _REWARD_TEXTS[config.reward].format(params),
            observation=observation,
        )

    def _advice(self, rover: Rover) -> str:
        """What the hosted prompt tells in place of the rewards' figures."""
        return (
            f"The mission succeeds once {rover.params.coverage_goal:.0%} is explored, and a crash "
            "is penalised. Plan efficient routes, and head for large unexplored regions.\n\n"
        )

    def observation(self, rover: Rover, known: Any) -> str:
        """Write what the rover sees.

        `known` is the packed cells that "changes" leaves out, or None for the whole map.
        """
        state = rover.state
        limit = rover.params.max_steps_in_episode
        if self.view == "window":
            side = 2 * rover.config.lidar_range + 1
            return text.describe_window(state, limit, (side, side))
        if self.view == "changes" and known is not None:
            return text.describe_changes(state, known, rover.coverage)
        return text.describe(state, limit, self.layout)

    def reply(self, rover: Rover, moves: list[Move], reward: float, known: Any) -> str:
        outcome = rover.outcome
        hosted = self.layout == "hosted"
        news = _ENDINGS[self.layout].get(outcome, "")
        if hosted and news:
            target = rover.state.position + (DIRECTIONS[moves[-1].action] if moves else 0)
            news = news.format(target=tuple(target.tolist()))
            news += f" Explored: {rover.coverage:.1%}. Reward: {reward:g}."
        if hosted and is_crash(outcome):
            return news
        if not hosted:
            news = f"{news or self._progress(moves)} Reward: {reward:g}."
        parts = filter(None, [news, self.observation(rover, known)])
        return ("\n" if self.view == "changes" else "\n\n").join(parts)

    def _progress(self, moves: list[Move]) -> str:
        made = [move.action for move in moves if not move.bumped]
        way = made[0].name.lower() if len(made) == 1 else "".join(LETTERS[a] for a in made)
        sentences = [f"Moved {way}."] if made else []
        if len(made) < len(moves):
            sentences.append("The way was blocked.")
        if self.view != "changes":
            sentences.append(f"New cells: {sum(move.new_cells for move in moves)}.")
        return " ".join(sentences)


def tool_schema(style: str, name: str) -> dict[str, Any]:
    description, argument, meaning = TOOLS[checks.choice("tool", name, TOOLS)]
    schema = {
        "type": "object",
        "properties": {argument: {"type": "string", "description": meaning}},
        "required": [argument],
        "additionalProperties": False,
    }
    tool = {"name": name, "description": description}
    styles: dict[str, dict[str, Any]] = {
        "openai": {"type": "function", "function": {**tool, "parameters": schema}},
        "anthropic": {**tool, "input_schema": schema},
        "json": schema,
    }
    return styles[checks.choice("style", style, styles)]


def argument_of(tool: str, arguments: Any) -> str:
    name = TOOLS[tool][1]
    has_only_that = isinstance(arguments, Mapping) and list(arguments) == [name]
    if not has_only_that or not isinstance(arguments[name], str):
        raise ValueError(f"{tool} takes one string, `{name}`, not {checks.brief(arguments)}")
    return arguments[name]
