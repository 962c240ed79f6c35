"""Score recorded moves again."""

import contextlib
import dataclasses
import functools
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from mars_jax import tasks
from mars_jax._host import checks, reading
from mars_jax._host.files import StrPath
from mars_jax.core.rules import Game
from mars_jax.core.scoring import pay_at_limit
from mars_jax.core.state import LETTERS, Action, Outcome
from mars_jax.evaluation import _moves, _playing
from mars_jax.evaluation._selection import MAX_EPISODES, Suite, seeded_suite
from mars_jax.evaluation.results import Results, Row
from mars_jax.tasks import _setups

_WORDS = {action.name: LETTERS[action] for action in Action}


@dataclasses.dataclass(frozen=True)
class _Altered:
    """In place of a `Task`: a spec, or a task that was played under other rules or cut off.

    Attributes:
        cause: why it was cut off, if its row said so. The moves cannot tell.
    """

    id: str
    source: Any
    rules: dict[str, Any]
    stopped: bool
    cause: str | None = None


class Recording(NamedTuple):
    """`moves` is a string of U, D, L and R; `place` is the file and line that it came from."""

    place: str
    task: tasks.Task | _Altered
    moves: str
    claimed: float | None


class Replayed(NamedTuple):
    """The rows, a message for each false claim, and one for each list that runs past the end."""

    results: Results
    mismatches: list[str]
    overruns: list[str]


def parse_moves(moves: Any, team: bool = False) -> str:
    """Letters or words in any case, joined or separated, or a list of them -> letters.

    A `team` has a list for each rover, joined by slashes, in which W is a wait.
    """
    words, allowed = (_WORDS | {"WAIT": "W"}, LETTERS + "W/") if team else (_WORDS, LETTERS)
    if isinstance(moves, list):
        moves = " ".join(
            LETTERS[m] if type(m) is int and 0 <= m < len(LETTERS) else str(m) for m in moves
        )
    if not isinstance(moves, str):
        raise ValueError(f"moves must be a string or a list, not {checks.brief(moves)}")
    letters = ""
    for word in re.findall(r"""[^\s,;|'"\[\]]+""", moves):
        found = re.sub("|".join(words), lambda match: words[match[0]], word.upper())
        if stray := re.search(f"[^{allowed}]", found):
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
            if "messages" in row and row.get("part"):  # Part 0 of a transcript has all the moves.
                continue
            team = "num_rovers" in _object(row, "rules") or "/" in str(row["moves"])
            moves = parse_moves(row["moves"], team)
            recordings.append(Recording(place, _task(row), moves, _claim(row)))
            checks.integer("the number of episodes", len(recordings), 1, MAX_EPISODES)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    return recordings


def _task(row: Row) -> tasks.Task | _Altered:
    spec, rules = (_object(row, name) for name in ("spec", "rules"))
    source = spec or tasks.get_task(str(row["task"]).strip().lower())
    stopped = str(row.get("stopped")).lower() in ("true", "1", "1.0")
    if isinstance(source, tasks.Task) and not (rules or stopped):
        return source
    ending = str(row.get("termination") or "running").strip().lower()
    cause = None if ending.upper() in Outcome.__members__ or not stopped else ending
    return _Altered(_setups.identify(source, **rules)[0]["task"], source, rules, stopped, cause)


def _object(row: Row, name: str) -> dict[str, Any]:
    value = row.get(name) or {}
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        value = json.loads(value)  # type: ignore[arg-type]
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be a JSON object, not {checks.brief(value)}")
    return value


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
    """Play the recordings, in one vmapped pass per set of rules. Rows keep their order."""
    rows: dict[int, Row] = {}
    overruns = {}
    for suite, marks in _suites(recordings, overrides):
        places = suite.places or ()
        _check_reproducible(suite, [recordings[i] for i in places])
        followed = _playing.follow(suite, [recordings[i].moves for i in places])
        for episode, score, _, _ in _playing.whole(followed):
            place = places[episode]
            row, found = _playing.row_of(suite, episode, score) | marks[episode], recordings[place]
            if "stopped" in row and score.outcome == Outcome.RUNNING:  # Before its first move.
                paid = pay_at_limit(
                    cast(Game, suite.stage.game).reward, row["coverage"], suite.params
                )
                row |= {"return": round(paid, 6), "termination": "max_steps"}
            if isinstance(found.task, _Altered) and row["termination"] == "max_steps":
                row["termination"] = found.task.cause or row["termination"]
            rows[place] = row
            if extra := _moves.count(found.moves) - score.length:
                overruns[place] = f"{found.place}: {extra} move(s) after the end were ignored"
    ordered = [rows[i] for i in range(len(recordings))]
    mismatches = [
        f"{found.place}: {found.task.id} claims {found.claimed:.10g} but earns {row['return']:.10g}"
        for found, row in zip(recordings, ordered, strict=True)
        if found.claimed is not None and not _agree(found.claimed, row["return"])
    ]
    return Replayed(Results(ordered), mismatches, [overruns[i] for i in sorted(overruns)])


def _check_reproducible(suite: Suite, recordings: Sequence[Recording]) -> None:
    if suite.params.ray_dropout:
        raise ValueError(
            f"{recordings[0].place}: with ray_dropout the moves alone cannot reproduce an episode, "
            "since chance decided which rays were lost; evaluate again with the same key"
        )
    for found in recordings:
        try:
            _moves.as_actions(found.moves, suite.stage.game.action_shape)
        except ValueError as error:
            raise ValueError(f"{found.place}: {error}; is num_rovers right?") from None


def _suites(
    recordings: Sequence[Recording], overrides: dict[str, Any]
) -> Iterator[tuple[Suite, list[Row]]]:
    """Each with its rows' further columns. A cut-off episode has its last move as its limit."""
    groups: dict[Any, list[tuple[int, int, Row]]] = {}
    tier_rules = functools.cache(lambda tier: tasks.Task(tier, 0).config.replace(**overrides))
    for i, (_, task, _, _) in enumerate(recordings):
        if isinstance(task, _Altered):
            columns, seed, config = _setups.identify(task.source, **task.rules | overrides)
            columns |= {"stopped": True} if task.stopped else {}
        else:
            seed, config = task.seed, tier_rules(task.tier)
            columns = {"task": task.id, "tier": task.tier}
            columns |= _setups.task_columns(config, task.config) if overrides else {}
        groups.setdefault(config, []).append((i, seed, columns))
    for config, members in groups.items():
        places, seeds, marks = map(list, zip(*members, strict=True))
        most = config.max_steps_in_episode
        limits = [
            min(most, _moves.count(recordings[i].moves)) if "stopped" in row else most
            for i, _, row in members
        ]
        names = [row["task"] for row in marks]
        yield seeded_suite("", names, seeds, config, limits=limits, places=places), marks
