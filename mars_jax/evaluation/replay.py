"""Score recorded moves again."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax import evaluation, tasks
from mars_jax._host import checks, reading
from mars_jax._host.files import StrPath
from mars_jax.core.policy import Recurrent
from mars_jax.core.state import LETTERS, Action
from mars_jax.evaluation import _loop
from mars_jax.evaluation.results import Results, Row
from mars_jax.evaluation.suites import MAX_EPISODES, Suite

_ACTIONS = np.array([LETTERS.find(chr(code)) for code in range(128)]).astype(np.uint8)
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
    for place, row in reading.read_rows(path, ("task", "moves"), ["return"]):
        try:
            task = tasks.get_task(str(row["task"]).strip().lower())
            recordings.append(Recording(place, task, parse_moves(row["moves"]), _claim(row)))
            checks.integer("the number of episodes", len(recordings), 1, MAX_EPISODES)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    return recordings


def _claim(row: Row) -> float | None:
    total, rewards = row.get("return"), row.get("rewards")
    if isinstance(
        rewards, str
    ):  # In brackets commas part the numbers; elsewhere they may be decimal.
        listed = rewards.strip().startswith(("[", "(")) or "." in rewards
        rewards = re.findall(
            r"[^\s;|,()\[\]]+" if listed else r"[^\s;|]+", rewards.replace(", ", " ")
        )
        rewards = [reading.to_number("a reward", reward) for reward in rewards] or None
    if rewards is None:
        return total
    summed = sum(
        checks.number("a reward", x) for x in (rewards if isinstance(rewards, list) else [rewards])
    )
    if total is not None and not _agree(total, summed):
        raise ValueError(f"the return is {total:.10g}, but the rewards sum to {summed:.10g}")
    return summed if total is None else total


def _agree(claimed: float, earned: float) -> bool:
    """Wide enough for a claim summed in float32, too narrow for one move's cost."""
    return math.isclose(claimed, earned, rel_tol=5e-5, abs_tol=1e-3)


def replay(recordings: Sequence[Recording], /, **overrides: Any) -> Replayed:
    """Play the recordings, in one vmapped pass per tier. Rows keep their order."""
    rows: dict[int, Row] = {}
    overruns = {}
    for tier in tasks.TIERS:
        chosen = {i: found for i, found in enumerate(recordings) if found.task.tier == tier}
        if not chosen:
            continue
        suite = evaluation.task_suite([found.task for found in chosen.values()], overrides)
        places, listed = list(chosen), list(chosen.values())
        followed = _follow(suite, [found.moves for found in listed])
        for episode, score, _, _ in evaluation._whole(followed):
            rows[places[episode]], found = evaluation._row(suite, episode, score), listed[episode]
            if extra := len(found.moves) - score.turns:
                overruns[places[episode]] = (
                    f"{found.place}: {extra} move(s) after the end were ignored"
                )
    ordered = [rows[i] for i in range(len(recordings))]
    mismatches = [
        f"{found.place}: {found.task.id} claims {found.claimed:.10g} but earns {row['return']:.10g}"
        for found, row in zip(recordings, ordered, strict=True)
        if found.claimed is not None and not _agree(found.claimed, row["return"])
    ]
    return Replayed(Results(ordered), mismatches, [overruns[i] for i in sorted(overruns)])


def _follow(suite: Suite, move_lists: Sequence[str], **options: Any) -> Iterator[_loop.Stretch]:
    """Make each episode's moves. They are the ones that were made, so nothing slips."""
    lengths = np.array([len(moves) for moves in move_lists], np.int32)
    letters = np.frombuffer("".join(move_lists).encode(), np.uint8)
    script = np.zeros(max(4096, 1 << len(letters).bit_length()), np.uint8)  # Few shapes to compile.
    script[: len(letters)] = _ACTIONS[letters]
    entries = evaluation._entries(suite, np.zeros((len(lengths), 2), np.uint32))
    entries = entries._replace(
        horizon=np.minimum(entries.horizon, lengths),
        memory=lengths.cumsum(dtype=np.int32) - lengths,
    )
    policy = Recurrent(jax.tree_util.Partial(_recite, script), None)
    params = suite.params.replace(slip=None)
    return _loop.play(
        suite.stage, params, policy, entries, "threefry2x32", cells_at_once=2**18, **options
    )


def _recite(script: jax.Array, key: jax.Array, observation: jax.Array, place: jax.Array) -> tuple:
    return script[place], place + 1
