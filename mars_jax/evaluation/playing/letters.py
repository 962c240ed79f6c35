"""Actions as letters. Where several agents move, each has its own string, joined by slashes.

A game with more actions than letters has two for each: its digits in base 36.
"""

import math
import re
import string
from typing import Any

import numpy as np

from mars_jax.core.contract import BaseGame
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
    if actions <= len(Action) + team:
        return parse_moves(moves, team)
    if not isinstance(moves, str):
        raise _not_letters(moves, actions)
    return moves


def as_letters(actions: np.ndarray, game: BaseGame) -> str:
    """Write int[moves, *action_shape] actions as text."""
    if actions.max(initial=0) >= len(ALPHABET) ** 2:
        raise ValueError(
            f"moves are recorded as letters, which name {len(ALPHABET) ** 2:,} actions"
        )
    digits = np.atleast_2d(actions.T)[..., None] // _place_values(game) % len(ALPHABET)
    return "/".join(each.tobytes().decode() for each in _CODES[digits])


def as_actions(moves: str, game: BaseGame) -> np.ndarray:
    """Read text as int16[moves, *action_shape] actions."""
    lists = moves.split("/")
    agents = math.prod(game.action_shape)
    if len(lists) != agents or len(set(map(len, lists))) > 1:
        raise ValueError(
            f"these rules need {agents} list(s) of moves, equally long and joined by slashes, not "
            f"{len(lists)} of {', '.join(str(count(each, game)) for each in lists)} moves; "
            "is num_rovers right?"
        )
    values = _place_values(game)
    if "".join(lists).strip(ALPHABET) or len(lists[0]) % len(values):
        raise _not_letters(moves, game.num_actions)
    digits = _ACTIONS[np.frombuffer("".join(lists).encode(), np.uint8)]
    actions = digits.reshape(*game.action_shape, count(moves, game), len(values)) @ values
    if actions.max(initial=0) >= game.num_actions:
        raise _not_letters(moves, game.num_actions)
    return actions.T


def count(moves: str, game: BaseGame) -> int:
    return len(moves.partition("/")[0]) // len(_place_values(game))


def _place_values(game: BaseGame) -> np.ndarray:
    return np.array([len(ALPHABET), 1] if game.num_actions > len(ALPHABET) else [1], np.int16)


def _not_letters(moves: Any, actions: int) -> ValueError:
    allowed = f"the letters {ALPHABET[:actions]}"
    if actions > len(ALPHABET):
        firsts = ALPHABET[: math.ceil(actions / len(ALPHABET))]
        allowed = f"pairs of one of {firsts} and one of {ALPHABET}"
    return ValueError(f"this game's moves are {allowed}, not {checks.brief(moves)}")
