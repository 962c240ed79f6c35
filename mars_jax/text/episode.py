"""The `move` tool: one episode as text, on the same jitted rules as the env."""

import copy
import dataclasses
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from mars_jax import tasks
from mars_jax.core.level import Level
from mars_jax.core.state import LETTERS, Action, Outcome, is_crash
from mars_jax.evaluation.measures import Row, counted_columns, make_row, metre_columns
from mars_jax.evaluation.playing.letters import parse_moves
from mars_jax.host import checks
from mars_jax.migrations.pickles.attributes import upgrade_episode
from mars_jax.render import text
from mars_jax.tasks import sources
from mars_jax.text import wording
from mars_jax.text.rover import Move, Rover, cpu

_ACTIONS = {action.name.lower(): action for action in Action}
_TAGGED = re.compile(r"<move>([^<]*)</move>|\\boxed\{([^{}]*)\}", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Reply:
    text: str
    reward: float
    finished: bool
    metadata: dict[str, Any]


class TextEpisode:
    """An episode for a language model. Threads may share one, and it runs on the CPU.

    Args:
        task: a task id, a task spec or a level.
        layout: "documented", or "hosted" for replies in the hosted server's shape.
        reward: "dense", or "coverage" for one reward at the end.
        view: "map", a "window" round the rover, or "changes": the cells just revealed.
        drive: whether the model is offered several moves at once.
        patience: so many invalid replies in a row stop the episode. By default none do.
        seed: for `slip`, and for a random start on a level.
        protocol: anything more about how the model is asked, for the row's `protocol`.
        on_end: is called with the episode's row as it ends.
        **overrides: keywords of `make`.
    """

    def __init__(
        self,
        task: str | tasks.Task | Mapping[str, Any] | Level,
        layout: str = "documented",
        reward: str = "dense",
        view: str = "map",
        *,
        drive: bool = False,
        patience: int | None = None,
        seed: int = 0,
        protocol: Mapping[str, Any] | None = None,
        on_end: Callable[[Row], None] | None = None,
        **overrides: Any,
    ) -> None:
        self._wording = wording.Wording(layout, view, drive)
        self._patience = checks.optional(checks.integer)("patience", patience, 1, 10**6)
        task = sources.known_keys(task) if layout == "hosted" else task
        rules = overrides | ({} if reward == "dense" else {"reward": reward})
        seed = checks.integer("seed", seed, 0, 2**63)
        with jax.default_device(cpu()):
            episode = sources.set_up(task, seed, **rules)
            self._rover = Rover(episode.config, episode.level, seed)
        asked = dataclasses.asdict(self._wording) | {"reward": episode.config.reward}
        if patience is not None:
            asked["patience"] = patience
        setup = episode.setup.replace(protocol={**asked, **(protocol or {})})
        self._columns = episode.labels | setup.columns()
        self._known: Any = np.zeros_like(self._rover.state.explored_bits)
        self._first_observation = self.observation()
        self._lock = threading.RLock()
        self._idle = 0
        self._on_end = on_end
        self.total_reward = 0.0
        self.moves = ""
        self.invalid_calls = 0

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return vars(self) | {"_lock": None, "_on_end": None, "_rover": copy.copy(self._rover)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_episode(state)
        self.__dict__ = state | {
            "_lock": threading.RLock(),
            "_on_end": None,
        }

    def fork(self) -> "TextEpisode":
        """A copy that goes its own way from here."""
        return copy.copy(self)

    @staticmethod
    def tool_schema(style: str = "openai", name: str = "move") -> dict[str, Any]:
        """Describe `move` or `drive` as "openai" or "anthropic" take it, or as a bare "json"
        schema.
        """
        return wording.tool_schema(style, name)

    @property
    def tools(self) -> tuple[str, ...]:
        """The names of the tools that the prompt offers."""
        return ("move", "drive") if self._wording.drive else ("move",)

    @property
    def finished(self) -> bool:
        return self._rover.outcome != Outcome.RUNNING

    def prompt(self, plain: bool = False) -> str:
        """The mission, with the map as it was at the start. A `plain` one is for `step`."""
        return self._wording.prompt(self._rover, self._first_observation, plain)

    def instructions(self, plain: bool = False) -> str:
        """The prompt's words on how to make a move."""
        return self._wording.how(plain)

    def observation(self) -> str:
        return self._wording.observation(self._rover, self._known)

    def call(self, arguments: Any, name: str = "move") -> Reply:
        """Answer a tool call. Another tool, or any other argument, raises `ValueError`."""
        argument = wording.argument_of(checks.choice("tool", name, self.tools), arguments)
        return self.drive(argument) if name == "drive" else self.move(argument)

    def move(self, direction: str) -> Reply:
        """Make one move. Letter case and surrounding white space are ignored."""
        action = _ACTIONS.get(direction.strip().lower()) if isinstance(direction, str) else None
        if action is None:
            return self._refuse(
                f"Unknown direction {checks.brief(direction)}. Use up, down, left or right."
            )
        return self._make([action])

    def drive(self, moves: str) -> Reply:
        """Several moves, such as "RRRD", and one reply. It stops at the end, and sums rewards."""
        try:
            letters = parse_moves(moves)
            checks.integer("the number of moves", len(letters), 1, wording.MOST_MOVES)
        except ValueError as error:
            return self._refuse(f"No move was made: {error}.")
        return self._make([Action(LETTERS.index(letter)) for letter in letters])

    def step(self, answer: str) -> Reply:
        """Take the move from a model's plain text: its last <move>...</move>, or a bare word."""
        answer = answer.rpartition("</think>")[2] if isinstance(answer, str) else ""
        tagged = ["".join(groups) for groups in _TAGGED.findall(answer)]
        if tagged and self._wording.drive:
            return self.drive(tagged[-1])
        if tagged or answer.strip().lower() in _ACTIONS:
            return self.move(tagged[-1] if tagged else answer)
        return self._refuse(f"No move was found. {self._wording.how(plain=True)}")

    def stop(self) -> Reply:
        """Cut the episode off here, and pay what the step limit would."""
        with self._lock:
            if self.finished:
                return _too_late()
            self._known = self._rover.state.explored_bits
            self._columns = self._columns | {"stopped": True}
            return self._reply([], self._rover.stop())

    def row(self) -> Row:
        """The episode so far, as a row of `evaluate`, with all that `replay` needs."""
        with self._lock:
            rover = self._rover
            columns = copy.deepcopy(self._columns)
            steps = int(rover.state.time)
            row = make_row(columns, self.total_reward, steps, rover.coverage, rover.outcome)
            if rover.collisions is not None:
                row["collisions"] = rover.collisions
            if "cell_metres" in columns:
                scale = columns["cell_metres"]
                row |= metre_columns(rover.game, scale, rover.driven, rover.covered, rover.mapped)
            row |= counted_columns(rover.cells, rover.floor)
            return row | {"moves": self.moves}

    def _make(self, actions: list[Action]) -> Reply:
        with self._lock:
            if self.finished:
                return _too_late()
            self._known = self._rover.state.explored_bits
            self._idle = 0
            moves = [self._rover.move(action) for action in actions if not self.finished]
            self.moves += "".join(LETTERS[move.action] for move in moves)
            return self._reply(moves, sum(move.reward for move in moves))

    def _refuse(self, message: str) -> Reply:
        with self._lock:
            if self.finished:
                return _too_late()
            self.invalid_calls += 1
            self._idle += 1
            error = {"error": "invalid_direction"}
            if self._idle != self._patience:
                return Reply(message, 0.0, False, error)
            self._columns = self._columns | {"termination": wording.GAVE_UP}
            last = self.stop()
            message += " That was one invalid reply too many. The mission is over."
            metadata = last.metadata | error | {"termination": wording.GAVE_UP}
            return Reply(message, last.reward, True, metadata)

    def _reply(self, moves: list[Move], reward: float) -> Reply:
        rover = self._rover
        outcome = rover.outcome
        steps = int(rover.state.time)
        self.total_reward += reward
        metadata: dict[str, Any] = {"exploration_pct": round(rover.coverage, 4)}
        if self.finished:
            ending = outcome.name.lower()
            metadata |= {"termination": ending, "steps_taken": steps, "reward": reward}
        else:
            metadata |= {"position": rover.state.position.tolist(), "step": steps}
        if not is_crash(outcome):
            metadata["new_cells"] = sum(move.new_cells for move in moves)
            cost = rover.params.movement_cost
            metadata["step_reward"] = sum((move.new_cells - cost for move in moves), 0.0)
        said = self._wording.reply(rover, moves, reward, self._known)
        if self.finished and self._on_end:
            self._on_end(self.row())
        return Reply(said, reward, self.finished, metadata)

    def prompt_from_here(self, plain: bool) -> str:
        """Write the prompt for a history that starts now, and so cannot lean on earlier changes."""
        if not self.moves:
            return self.prompt(plain)
        whole_map = self._wording.observation(self._rover, None)
        return self._wording.prompt(self._rover, whole_map, plain)

    def fitted_observation(self, lines: int, columns: int) -> str:
        """The observation, cut to the part round the rover if a screen cannot hold it all."""
        whole = self.observation()
        rover = self._rover
        if whole.count("\n") < lines and rover.state.width + 6 <= columns:
            return whole
        shape = max(1, lines - 5), max(1, columns - 6)
        return text.describe_window(rover.state, rover.params.max_steps_in_episode, shape)


def _too_late() -> Reply:
    return Reply("The mission is already over.", 0.0, True, {"error": "game_finished"})
