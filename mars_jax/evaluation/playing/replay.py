"""Score recorded moves again."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax

from mars_jax.core.scoring import REWARDS, pay_at_limit
from mars_jax.core.state import Outcome
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing import letters, play
from mars_jax.evaluation.playing.recordings import (
    Recording,
    agree,
    by_id,
    read_recordings,
    suite_of,
)
from mars_jax.evaluation.playing.scoring import Score
from mars_jax.evaluation.playing.suites import Episode, Suite
from mars_jax.evaluation.playing.tracks import Tracks
from mars_jax.evaluation.results import Results
from mars_jax.host import checks
from mars_jax.tasks import setups

__all__ = ["false_claims", "key_of", "read_recordings", "replay"]


def replay(recordings: Sequence[Recording], /, levels: Any = None, **overrides: Any) -> Results:
    """Play the recordings, in one batch for each set of rules. Rows keep their order.

    A row whose moves run past the end of its episode gets their number, as `ignored_moves`.

    Args:
        levels: the user's maps that rows were played on. Each row finds its own by its content.
        **overrides: keywords of `make`, in place of the rows' own.
    """
    maps = by_id(levels)
    suites = [suite_of(recording, maps, overrides) for recording in recordings]
    batches: dict[tuple, list[int]] = {}
    for number, (recording, suite) in enumerate(zip(recordings, suites, strict=True)):
        source = suite.episodes[0].map.source
        alike = (
            suite.game,
            suite.config,
            source,
            suite.fits_levels,
            suite.limits_by_area,
            recording.seed,
            recording.milestones,
            "curve" in recording.row,
        )
        batches.setdefault(alike, []).append(number)

    rows: dict[int, Row] = {}
    for numbers in batches.values():
        batch = [recordings[number] for number in numbers]
        suite = suites[numbers[0]].with_episodes(suites[x].episodes[0] for x in numbers)
        tracks = Tracks.of([suite], moves=False, curves="curve" in batch[0].row)
        options = {"record": tracks.recorder, "milestones": batch[0].milestones}
        chunks = play.follow(suite, [each.moves for each in batch], key_of(batch[0]), **options)
        for index, score, track in play.whole_episodes(tracks.reduced(chunks)):
            episode = suite.episodes[index]
            row = _row_of(suite, episode, score, batch[index])
            row |= tracks.columns(suite, episode, score, track)
            if not overrides:
                _check_same_place(row, batch[index])
            rows[numbers[index]] = row
    return Results([rows[number] for number in range(len(recordings))])


def key_of(recording: Recording) -> jax.Array | None:
    """The key that it was played with, if it says."""
    return None if recording.seed is None else setups.key_of(recording.seed)


def false_claims(recordings: Sequence[Recording], replayed: Results) -> list[str]:
    """A message for each recording that claims any other score than it earns."""
    messages = []
    for recording, row in zip(recordings, replayed.episodes, strict=True):
        wrong = [
            _mismatch(name, claimed, row.get(name))
            for name, claimed in recording.claims.items()
            if not _holds(claimed, row.get(name))
        ]
        if wrong and "wrappers" in recording.row.get("rules", {}):
            wrong.append("it was played under wrappers, which a replay lacks")
        if wrong:
            messages.append(f"{recording.place}: {row['task']} {'; '.join(wrong)}")
    return messages


def _holds(claimed: Any, earned: Any) -> bool:
    if isinstance(claimed, list) and isinstance(earned, list):
        return len(claimed) == len(earned) and all(map(_holds, claimed, earned))
    are_numbers = isinstance(claimed, Real) and isinstance(earned, Real)
    return agree(claimed, earned) if are_numbers else claimed == earned


def _mismatch(name: str, claimed: Any, earned: Any) -> str:
    def shown(value: Any) -> str:
        return f"{value:.10g}" if isinstance(value, Real) else checks.brief(value)

    if isinstance(claimed, list):
        return f"claims other values of {name} than it earns"
    return f"claims {shown(claimed)} but earns {shown(earned)} as its {name}"


def _row_of(suite: Suite, episode: Episode, score: Score, recording: Recording) -> Row:
    row = play.row_of(suite, episode, score, recording.seed)
    if ignored := letters.count(recording.moves, suite.game) - int(score.length):
        row["ignored_moves"] = ignored
    if not recording.row.get("stopped"):
        return row
    if score.outcome == Outcome.RUNNING:  # It was stopped before its first move.
        paid = pay_at_limit(REWARDS[row["rules"]["reward"]], row["coverage"], suite.params)
        row |= {"return": round(paid, 6), "termination": "max_steps"}
    cause = recording.row.get("termination", "running")
    if row["termination"] == "max_steps" and cause.upper() not in Outcome.__members__:
        row["termination"] = cause  # The moves cannot tell why it was stopped.
    return row


def _check_same_place(row: Row, recording: Recording) -> None:
    if recording.setup is None:
        return
    for name in "map", "start":
        if recording.row.get(name) != row.get(name):
            raise ValueError(
                f"{recording.place}: its {name} is {recording.row.get(name)}, "
                f"but its rules give {row.get(name)}"
            )
