"""A run's metrics: as rows, as a plot, and for TensorBoard."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax.core.contract import BaseGame
from mars_jax.host import checks

Report = dict[str, Any]


def report_of(per_update: dict[str, np.ndarray]) -> Report:
    """Means over some updates, with `success`, `moves` and `return` for each ended episode."""
    means: Report = {
        name: float(np.mean(values))
        for name, values in per_update.items()
        if not name.startswith("episode")
    }
    if not np.isfinite(list(means.values())).all():
        raise ValueError(
            "training diverged; the last good checkpoint is kept. Lower the learning rate"
        )
    ended = means.pop("ended")
    means |= {x: means[x] / ended if ended else None for x in ("success", "moves", "return")}
    return means | {"episodes": int(per_update["episodes"].sum())}


def plot(reports: Sequence[Report], game: BaseGame, seeds: int, path: Path) -> None:
    from mars_jax.render import plots

    names: list[str] = [x for x in ("success", "moves") if game.ends and x in game.measures]
    names = ["reward", *names, "entropy"]
    steps = [row["steps"] / 1e6 for row in reports]
    with plots.panels(len(names)) as (figure, panels):
        for panel, name in zip(panels, names, strict=True):
            rows = [[each[name] for each in row.get("seeds", [row])] for row in reports]
            plots.draw_band(panel, steps, np.array(rows, float).reshape(len(steps), seeds).T)
            label = "reward per step" if name == "reward" else name
            panel.set(ylabel=label, xlabel="million steps")
        plots.explain(figure, {seeds}, "seed")
    plots.save(figure, path)


class TensorBoard:
    """Writes reports to a folder, beginning with the `earlier` ones of a resumed run.

    tensorboardX's `SummaryWriter` has a queue that `flush` does not drain, so this goes round it.
    """

    def __init__(self, folder: Path, first_seed: int, earlier: Sequence[Report]) -> None:
        writers = checks.extra("tensorboardX.event_file_writer", "tensorboard")
        self._events = checks.extra("tensorboardX.proto.event_pb2", "tensorboard")
        self._first_seed = first_seed
        folder.mkdir(exist_ok=True)
        self._writer = writers.EventsWriter(str(folder / "events"))
        restart = self._events.SessionLog(status=self._events.SessionLog.START)
        self._write(0, session_log=restart)  # It hides what an earlier file has.
        for report in earlier:
            self.add(report)

    def add(self, report: Report) -> None:
        rows = {"": report}
        for seed, row in enumerate(report.get("seeds", []), self._first_seed):
            rows[f"seed-{seed}/"] = row
        scalars = [
            {"tag": prefix + name, "simple_value": value}
            for prefix, row in rows.items()
            for name, value in row.items()
            if name != "steps" and isinstance(value, int | float)
        ]
        self._write(report["steps"], summary={"value": scalars})

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(self._events.Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
