"""Upgrading the state of an episode, which pickles and checkpoints both hold."""

from typing import Any

Fields = dict[str, Any]

_RENAMED = {"WaypointState": {"survey": "cache"}}


def with_new_names(kind: type, fields: Fields) -> Fields:
    """Give the stored fields of a class the names that they have now."""
    renamed = _RENAMED.get(kind.__name__, {})
    return {renamed.get(name, name): value for name, value in fields.items()}


def set_state(state: Any, fields: Fields) -> None:
    vars(state).update(_state(with_new_names(type(state), fields)))
    if fields.get("tally") is None:
        state.__post_init__(trust_tally=False)


def _state(fields: Fields) -> Fields:
    import numpy as np

    if fields.get("size") is not None and "tally" in fields and fields["level"] is not None:
        return fields
    *batch, height, _ = fields["explored_bits"].shape
    usual = {"size": np.full((*batch, 2), (height, fields["width"])), "level": np.full(batch, -1)}
    return fields | {k: v.astype(np.int32) for k, v in usual.items() if fields.get(k) is None}
