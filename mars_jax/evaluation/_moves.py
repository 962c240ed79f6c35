"""Actions as letters. Where several agents move, each has its own string, joined by slashes."""

import math
import string

import numpy as np

from mars_jax.core.state import LETTERS

ALPHABET = LETTERS + "W56789" + string.ascii_lowercase
"""The fifth action is written W, for a wait."""

_CODES = np.frombuffer(ALPHABET.encode(), np.uint8)
_ACTIONS = np.array([ALPHABET.find(chr(code)) for code in range(128)], np.int8)


def as_letters(actions: np.ndarray) -> str:
    """uint8[moves, *action_shape] -> text."""
    if actions.max(initial=0) >= len(ALPHABET):
        raise ValueError(f"moves are recorded as letters, of which there are {len(ALPHABET)}")
    return "/".join(each.tobytes().decode() for each in np.atleast_2d(_CODES[actions].T))


def as_actions(moves: str, action_shape: tuple[int, ...]) -> np.ndarray:
    """Text -> int8[moves, *action_shape]."""
    lists, agents = moves.split("/"), math.prod(action_shape)
    if len(lists) != agents or len(set(map(len, lists))) > 1:
        raise ValueError(
            f"these rules need {agents} list(s) of moves, equally long and joined by slashes, "
            f"not {len(lists)} of {', '.join(str(len(each)) for each in lists)} moves"
        )
    actions = _ACTIONS[np.frombuffer("".join(lists).encode(), np.uint8)]
    return actions.reshape(*action_shape, len(lists[0])).T


def count(moves: str) -> int:
    return len(moves.partition("/")[0])


def shown(action: np.ndarray) -> str:
    return ", ".join(f"{each:g}" for each in np.ravel(action))
