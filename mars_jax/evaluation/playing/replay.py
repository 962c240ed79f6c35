"""Score recorded moves again."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mars_jax import tasks
from mars_jax.core.scoring import REWARDS, pay_at_limit
from mars_jax.core.state import Outcome
from mars_jax.evaluation import row_files
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing import letters
from mars_jax.evaluation.playing import play as playing
from mars_jax.evaluation.playing.suites import MAX_EPISODES, Episode, Suite, seeded_suite
from mars_jax.evaluation.results import Results
from mars_jax.host import checks, reading
from mars_jax.host.files import StrPath
from mars_jax.tasks import setups
from mars_jax.variants.hosted import HostedConfig

_LABELS = ("agent", "run", "epoch", "protocol")


class Recording(NamedTuple):
    """One row of a file of moves.

    Attributes:
        place: the file and line that it came from.
        task: a task or a spec.
        rules: the keywords of `make` that it was played with.
        claimed: the return that the row claims, if any.
        stopped: it was cut off after its last move.
        cause: why, if its row says so. The moves cannot tell.
        labels: its columns that say who played it, which the replayed row keeps.
    """

    place: str
    task: Any
    moves: str
    rules: dict[str, Any]
    claimed: float | None = None
    stopped: bool = False
    cause: str | None = None
    labels: Row | None = None


def read_recordings(path: StrPath) -> list[Recording]:
    """JSON Lines or CSV with `task`, `moves` and perhaps a claimed `return`, or `rewards`."""
    recordings = []
    for place, row in row_files.read_rows(path, ("task", "moves")):
        if "messages" in row and row.get("part"):  # Part 0 of a transcript has all the moves.
            continue
        with reading.blaming(place):
            task = row.get("spec") or tasks.get_task(str(row["task"]).strip().lower())
            rules, stopped = row.get("rules", {}), row.get("stopped", False)
            team = "num_rovers" in rules or "/" in str(row["moves"])
            moves = letters.parse_moves(row["moves"], team)
            ending = row.get("termination", "running")
            cause = ending if stopped and ending.upper() not in Outcome.__members__ else None
            labels = {name: row[name] for name in _LABELS if name in row}
            recording = Recording(place, task, moves, rules, _claim(row), stopped, cause, labels)
            recordings.append(recording)
            checks.integer("the number of episodes", len(recordings), 1, MAX_EPISODES)
    return recordings


def _claim(row: Row) -> float | None:
    total, rewards = row.get("return"), row.get("rewards")
    if isinstance(rewards, str):
        # In brackets, commas part the numbers; elsewhere they may be decimal.
        listed = rewards.strip().startswith(("[", "(")) or "." in rewards
        number = r"[^\s;|,()\[\]]+" if listed else r"[^\s;|]+"
        rewards = re.findall(number, rewards.replace(", ", " "))
        rewards = [reading.to_number("a reward", reward) for reward in rewards] or None
    if rewards is None:
        return total
    rewards = rewards if isinstance(rewards, list) else [rewards]
    summed = sum(checks.number("a reward", reward) for reward in rewards)
    if total is not None and not _agree(total, summed):
        raise ValueError(f"the return is {total:.10g}, but the rewards sum to {summed:.10g}")
    return summed if total is None else total


def _agree(claimed: float, earned: float) -> bool:
    """Wide enough for a claim summed in float32, too narrow for one move's cost."""
    return math.isclose(claimed, earned, rel_tol=5e-5, abs_tol=1e-3)


def replay(recordings: Sequence[Recording], /, **overrides: Any) -> Results:
    """Play the recordings, in one batch for each set of rules. Rows keep their order.

    A row whose moves run past the end of its episode gets their number, as `ignored_moves`.
    """
    rows: dict[int, Row] = {}
    for config, episodes in _by_rules(recordings, overrides).items():
        suite, places = seeded_suite(config, list(episodes.values())), list(episodes)
        _check_reproducible(suite, [recordings[i] for i in places])
        chunks = playing.follow(suite, [recordings[i].moves for i in places])
        for episode, score, _ in playing.whole_episodes(chunks):
            row = rows[places[episode]] = playing.row_of(suite, suite.episodes[episode], score)
            found = recordings[places[episode]]
            if found.stopped and score.outcome == Outcome.RUNNING:  # Before its first move.
                paid = pay_at_limit(REWARDS[config.reward], row["coverage"], suite.params)
                row |= {"return": round(paid, 6), "termination": "max_steps"}
            if found.cause and row["termination"] == "max_steps":
                row["termination"] = found.cause
            if ignored := letters.count(found.moves) - int(score.length):
                row["ignored_moves"] = ignored
    return Results([rows[i] for i in range(len(recordings))])


def false_claims(recordings: Sequence[Recording], replayed: Results) -> list[str]:
    """A message for each recording that claims another return than it earns."""
    return [
        f"{found.place}: {row['task']} claims {found.claimed:.10g} but earns {row['return']:.10g}"
        for found, row in zip(recordings, replayed.episodes, strict=True)
        if found.claimed is not None and not _agree(found.claimed, row["return"])
    ]


def _by_rules(
    recordings: Sequence[Recording], overrides: dict[str, Any]
) -> dict[HostedConfig, dict[int, Episode]]:
    groups: dict[HostedConfig, dict[int, Episode]] = {}
    for place, found in enumerate(recordings):
        with reading.blaming(found.place):
            columns, seed, config = setups.identify(found.task, **found.rules | overrides)
        columns, limit = columns | (found.labels or {}), config.max_steps_in_episode
        if found.stopped:
            columns, limit = columns | {"stopped": True}, min(limit, letters.count(found.moves))
        groups.setdefault(config, {})[place] = Episode(columns["task"], seed, None, limit, columns)
    return groups


def _check_reproducible(suite: Suite, recordings: Sequence[Recording]) -> None:
    if suite.params.ray_dropout:
        raise ValueError(
            f"{recordings[0].place}: with ray_dropout the moves alone cannot reproduce an episode, "
            "since chance decided which rays were lost; evaluate again with the same key"
        )
    for found in recordings:
        try:
            letters.as_actions(found.moves, suite.game.action_shape)
        except ValueError as error:
            raise ValueError(f"{found.place}: {error}; is num_rovers right?") from None
