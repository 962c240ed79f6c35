"""The manual's plot of team planners: `python -m benchmarks.teams PLOT`."""

import itertools
import sys

import mars_jax
from mars_jax import agents
from mars_jax.cli import runtime
from mars_jax.render import plots

SIZES, TASKS = (2, 4, 8), 100
PLANNERS = {
    "frontier": agents.each(agents.frontier),
    "minpos": agents.minpos,
    "coordinated": agents.coordinated,
}
SETTINGS = {
    "corner, one map": {},
    "corner, radio 10": {"radio_range": 10},
    "spread, one map": {"spread": True},
    "spread, radio 10": {"spread": True, "radio_range": 10},
}


def main(path: str) -> None:
    runtime.start_jax(all_cores=True)
    moves = {}
    for setting, name, size in itertools.product(SETTINGS, PLANNERS, SIZES):
        results = mars_jax.evaluate(
            PLANNERS[name], tiers="large", num_tasks=TASKS, num_rovers=size, **SETTINGS[setting]
        )
        moves[setting, name, size] = results.summary()["large"]["moves"]
    with plots.panels(len(SETTINGS), sharey=True) as (figure, panels):
        for panel, setting in zip(panels, SETTINGS, strict=True):
            for name in PLANNERS:
                means, lows, highs = zip(
                    *(moves[setting, name, size] for size in SIZES), strict=True
                )
                (line,) = panel.plot(SIZES, means, marker=".", label=name)
                panel.fill_between(
                    SIZES, lows, highs, color=line.get_color(), alpha=0.2, linewidth=0
                )
            panel.set(title=setting, xlabel="rovers", xticks=SIZES)
        panels[0].set(ylabel="steps to win", ylim=0)
        panels[0].legend()
        figure.supxlabel(f"Line: mean of {TASKS} Large tasks. Band: its 95% interval.", fontsize=7)
    plots.save(figure, path, dpi=130)


if __name__ == "__main__":
    main(*sys.argv[1:])
