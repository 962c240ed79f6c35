"""Score recorded moves again."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax import evaluation, tasks
from mars_jax._host import checks, reading
from mars_jax._host.files import StrPath
from mars_jax.core.rules import Game, jit_method
from mars_jax.core.state import LETTERS, Action, EnvParams, EnvState
from mars_jax.evaluation.results import Results, Row

MAX_EPISODES = 100_000

_NO_MOVE = 255
_WORDS = {action.name: LETTERS[action] for action in Action}


class Recording(NamedTuple):
    """`moves` is a string of U, D, L and R; `place` is the file and line that it came from."""

    place: str
    task: tasks.Task
    moves: str
    claimed: float | None


class Replayed(NamedTuple):
    """The rows, a message for each false claim, and one for each list that runs past the end."""

    results: Results
    mismatches: list[str]
    overruns: list[str]


class Trace(NamedTuple):
    """Per episode and move: float32 `rewards` and `coverage`, and bool `played`, [N, T] each."""

    rewards: Any
    coverage: Any
    played: Any


def parse_moves(moves: Any) -> str:
    """Letters or words in any case, joined or separated, or a list of them -> letters."""
    if isinstance(moves, list):
        moves = " ".join(
            LETTERS[m] if type(m) is int and 0 <= m < len(LETTERS) else str(m) for m in moves
        )
    if not isinstance(moves, str):
        raise ValueError(f"moves must be a string or a list, not {checks.brief(moves)}")
    letters = ""
    for word in re.findall(r"""[^\s,;|'"\[\]]+""", moves):
        found = re.sub("|".join(_WORDS), lambda match: _WORDS[match[0]], word.upper())
        if stray := re.search(f"[^{LETTERS}]", found):
            raise ValueError(
                f"unknown move {stray[0]!r} in {checks.brief(word)} "
                f"(move {len(letters) + stray.start() + 1}); "
                "use U, D, L, R or up, down, left, right"
            )
        letters += found
    return letters


def read_recordings(path: StrPath) -> list[Recording]:
    """JSON Lines or CSV with `task`, `moves` and perhaps a claimed `return`, or `rewards`."""
    recordings = []
    for place, row in reading.read_rows(path, ("task", "moves")):
        try:
            claimed = reading.to_number("return", row.get("return"))
            if claimed is None and isinstance(row.get("rewards"), list):
                claimed = sum(checks.number("a reward", reward) for reward in row["rewards"])
            task = tasks.get_task(str(row["task"]).strip().lower())
            recordings.append(Recording(place, task, parse_moves(row["moves"]), claimed))
            checks.integer("the number of episodes", len(recordings), 1, MAX_EPISODES)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    return recordings


def replay(recordings: Sequence[Recording], /, **overrides: Any) -> Replayed:
    """Play the recordings, in one vmapped pass per tier. Rows keep their order."""
    rows: dict[int, Row] = {}
    overruns = []
    for tier in tasks.TIERS:
        chosen = {i: found for i, found in enumerate(recordings) if found.task.tier == tier}
        if not chosen:
            continue
        suite = evaluation.task_suite([found.task for found in chosen.values()], overrides)
        last, trace = follow(suite, [found.moves for found in chosen.values()])
        returns = trace.rewards.sum(1, dtype=np.float64)
        rows.update(zip(chosen, evaluation.rows_of(suite, last, returns), strict=True))
        for found, played in zip(chosen.values(), trace.played.sum(1), strict=True):
            if extra := len(found.moves) - played:
                overruns.append(f"{found.place}: {extra} move(s) after the end were ignored")
    ordered = [rows[i] for i in range(len(recordings))]
    mismatches = [
        f"{found.place}: {found.task.id} claims {found.claimed:.10g} but earns {row['return']:.10g}"
        for found, row in zip(recordings, ordered, strict=True)
        # Wide enough for a claim summed in float32, too narrow for one move's cost.
        if found.claimed is not None
        and not math.isclose(found.claimed, row["return"], rel_tol=5e-5, abs_tol=1e-3)
    ]
    return Replayed(Results(ordered), mismatches, overruns)


def follow(suite: evaluation.Suite, move_lists: Sequence[str]) -> tuple[EnvState, Trace]:
    """Make each episode's moves -> the last states and the trace, as NumPy arrays."""
    game, params = suite.config.game(), suite.config.params()
    length = max(1, min(max(map(len, move_lists)), game.horizon(params)))
    actions = np.full((len(move_lists), length), _NO_MOVE, np.uint8)
    for row, moves in zip(actions, move_lists, strict=True):
        row[: len(moves)] = [LETTERS.index(letter) for letter in moves[:length]]
    return jax.device_get(_follow(game, suite.first_states(), actions, params))


@jit_method
def _follow(
    game: Game, states: EnvState, actions: jax.Array, params: EnvParams
) -> tuple[EnvState, Trace]:
    def move(before: EnvState, action: jax.Array) -> tuple[EnvState, Trace]:
        state, reward, info = game.move(before, action, params)
        return state, Trace(reward, info["coverage"], ~before.done & ~info["invalid_action"])

    return jax.vmap(lambda state, actions: jax.lax.scan(move, state, actions))(states, actions)
