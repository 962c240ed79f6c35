"""Which episodes a model has played already, by the rows that it has saved."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from mars_jax.evaluation import naming
from mars_jax.evaluation.entries import Entry, entry_of
from mars_jax.evaluation.measures import Row
from mars_jax.host import checks

_ADVICE = "repeat the first command, or choose another file"


class Saved:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._protocol = entry_of(rows[0]).setup.protocol if rows else None
        self._by_name: dict[str, list[Entry]] = {}
        self._epochs: dict[tuple, set[int]] = {}
        for entry in map(entry_of, rows):
            self._by_name.setdefault(entry.row["task"], []).append(entry)
            self._epochs.setdefault(entry.place, set()).add(entry.row.get("epoch", 1))

    def epochs_of(self, row: Row) -> set[int]:
        """List the epochs of this episode that have a row.

        One that does not fit the file is refused.
        """
        wanted = entry_of(row)
        self._check_protocol(wanted.setup.protocol)
        epochs = set(self._epochs.get(wanted.place, ()))
        for namesake in self._by_name.get(row["task"], ()):
            if "format" not in namesake.row and "level" in namesake.row:
                warnings.warn(
                    "the saved rows are of an older format, so their maps cannot be checked",
                    stacklevel=1,
                )
                epochs.add(namesake.row.get("epoch", 1))
            elif namesake.place != wanted.place:
                raise ValueError(
                    f"the saved rows played {checks.brief(row['task'])} on another map, "
                    f"or from another start; {_ADVICE}"
                )
        return epochs

    def _check_protocol(self, protocol: Mapping[str, Any]) -> None:
        if self._protocol is None:
            return
        for name in naming.differing([self._protocol, protocol]):
            raise ValueError(
                f"the saved rows were played with {checks.named(name)} "
                f"{self._protocol.get(name)}, not {protocol.get(name)}; {_ADVICE}"
            )
