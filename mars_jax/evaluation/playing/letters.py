"""Actions as letters. Where several agents move, each has its own string, joined by slashes."""

import math
import re
import string
from typing import Any

import numpy as np

from mars_jax.core.state import LETTERS, Action
from mars_jax.host import checks

ALPHABET = LETTERS + "W56789" + string.ascii_lowercase
"""The fifth action is written W, for a wait."""

_WORDS = {action.name: LETTERS[action] for action in Action}
_CODES = np.frombuffer(ALPHABET.encode(), np.uint8)
_ACTIONS = np.array([ALPHABET.find(chr(code)) for code in range(128)], np.int8)


def parse_moves(moves: Any, team: bool = False) -> str:
    """Read moves as letters, from letters or words in any case, joined, separated or listed.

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


def read(moves: Any, actions: int, team: bool) -> str:
    """A game with more actions than directions has no words for them, only the `ALPHABET`."""
    if team or actions <= len(Action):
        return parse_moves(moves, team)
    allowed = ALPHABET[:actions]
    if not isinstance(moves, str) or moves.strip(allowed):
        raise ValueError(f"this game's moves are the letters {allowed}, not {checks.brief(moves)}")
    return moves


def as_letters(actions: np.ndarray) -> str:
    """Write uint8[moves, *action_shape] actions as text."""
    if actions.max(initial=0) >= len(ALPHABET):
        raise ValueError(f"moves are recorded as letters, of which there are {len(ALPHABET)}")
    return "/".join(each.tobytes().decode() for each in np.atleast_2d(_CODES[actions].T))


def as_actions(moves: str, action_shape: tuple[int, ...]) -> np.ndarray:
    """Read text as int8[moves, *action_shape] actions."""
    lists = moves.split("/")
    agents = math.prod(action_shape)
    if len(lists) != agents or len(set(map(len, lists))) > 1:
        raise ValueError(
            f"these rules need {agents} list(s) of moves, equally long and joined by slashes, "
            f"not {len(lists)} of {', '.join(str(len(each)) for each in lists)} moves"
        )
    actions = _ACTIONS[np.frombuffer("".join(lists).encode(), np.uint8)]
    return actions.reshape(*action_shape, len(lists[0])).T


def count(moves: str) -> int:
    return len(moves.partition("/")[0])
