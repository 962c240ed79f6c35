"""A run's metrics: as rows, as a plot, and for TensorBoard."""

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
    names, steps = ["reward", *names, "entropy"], [row["steps"] / 1e6 for row in reports]
    with plots.panels(len(names)) as (figure, panels):
        for panel, name in zip(panels, names, strict=True):
            rows = [[each[name] for each in row.get("seeds", [row])] for row in reports]
            plots.draw_band(panel, steps, np.array(rows, float).reshape(len(steps), seeds).T)
            label = "reward per step" if name == "reward" else name
            panel.set(ylabel=label, xlabel="million steps")
        plots.explain(figure, {seeds}, "seed")
    plots.save(figure, path)


class TensorBoard:
    """Writes reports to a folder, beginning with the `earlier` ones of a resumed run."""

    def __init__(self, folder: Path, first_seed: int, earlier: Sequence[Report]) -> None:
        writer = checks.extra("tensorboardX", "tensorboard").SummaryWriter
        self._writer, self._first_seed = writer(str(folder), purge_step=0), first_seed
        for report in earlier:
            self.add(report)

    def add(self, report: Report) -> None:
        seeds = enumerate(report.get("seeds", []), self._first_seed)
        for prefix, row in [("", report), *((f"seed-{seed}/", row) for seed, row in seeds)]:
            for name, value in row.items():
                if name != "steps" and isinstance(value, int | float):
                    self._writer.add_scalar(prefix + name, value, report["steps"])
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
