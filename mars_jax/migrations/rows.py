"""Upgrading old rows, and the options that `llm` stored beside them."""

from typing import Any

Fields = dict[str, Any]


def upgrade_row(row: Fields) -> Fields:
    """The first foragers' rows did not name their measures."""
    if "reward_per_step" in row and "measures" not in row:
        return row | {"measures": "reward_per_step return"}
    return row


def upgrade_command(options: Fields) -> Fields:
    """The stored options of `llm` had another name for the seeds, and a split beside any tasks."""
    if "seeds" not in options:
        return options
    options = dict(options)
    options["private_seeds"] = options.pop("seeds")
    return options | {"split": None} if options["split"] == "train" else options
