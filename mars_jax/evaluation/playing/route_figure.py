"""A figure for a paper: the routes of several agents on one map."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mars_jax.core.contract import Transition
from mars_jax.core.level import Level
from mars_jax.core.state import is_success
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing import play
from mars_jax.evaluation.playing.choice import Choice
from mars_jax.evaluation.playing.suites import Suite
from mars_jax.host import checks, files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Shades of grey.
_SEEN = 1.0
_UNSEEN = 0.82
_WALL = 0.25


def plot_routes(
    agents: Mapping[str, Any],
    level: Level | str,
    path: files.StrPath | None = None,
    key: jax.Array | None = None,
    width: float | None = None,
    **overrides: Any,
) -> "Figure":
    """Play each agent once on a map, and draw a panel with its route.

    Args:
        agents: policies, by the names for their panels.
        level: a level, or a task's id.
        path: a .pdf, .svg or .png to write.
        width: in inches; by default a column's.
        **overrides: keywords of `make`.
    """
    if isinstance(level, str):
        (suite,) = Choice(task_ids=[level], overrides=overrides).suites()
    else:
        (suite,) = Choice(levels=[level], overrides=overrides).suites()
    return draw_routes({name: (agent, suite) for name, agent in agents.items()}, path, key, width)


def draw_routes(
    players: Mapping[str, tuple[Any, Suite]],
    path: files.StrPath | None,
    key: jax.Array | None,
    width: float | None,
) -> "Figure":
    """The same for agents that each have a suite of one episode."""
    from mars_jax.render import plots

    checks.integer("the number of agents", len(players), 1, 24)
    played = {name: _play(agent, suite, key) for name, (agent, suite) in players.items()}
    _, _, last, cell = next(iter(played.values()))
    box = _bounds(last)
    tall, wide = (cell if cell.all() else 1) * np.array([x.stop - x.start for x in box])
    width = width or plots.COLUMN
    columns = min(len(played), max(1, round(width / 1.7 / max(1, wide / tall / 1.5))))
    rows = -(-len(played) // columns)
    height = min(10, rows * (width / columns * tall / wide + 0.4) + 0.2)
    with plots.styled_figure(width, max(1, height)) as figure:
        for number, (name, (row, routes, last, cell)) in enumerate(played.items(), 1):
            panel = figure.add_subplot(rows, columns, number)
            _draw_map(panel, last, box, cell)
            for rover, (x, y) in enumerate(routes.transpose(1, 2, 0)):
                color = plots.COLORS[rover % len(plots.COLORS)]
                panel.plot(x, y, "-", color=color, linewidth=0.8, solid_joinstyle="round")
                panel.plot(x[0], y[0], "o", color=color, markersize=4, markeredgecolor="black")
            seen = "" if is_success(row["termination"]) else f", {row['coverage']:.0%} seen"
            panel.set_title(f"{name}\n{_length_of(row)}{seen}", fontsize=8)
        _draw_scale(figure.axes[(rows - 1) * columns], wide, cell[1] or 1, in_metres=cell.all())
    if path is not None:
        plots.save(figure, path)
    return figure


def _play(agent: Any, suite: Suite, key: Any) -> tuple[Row, np.ndarray, Any, Any]:
    """-> the row, int[steps + 1, rovers, 2] positions, the last state and the size of a cell."""
    if len(suite.episodes) != 1 or "coverage" not in suite.game.measures:
        raise ValueError("a figure of routes shows one episode of exploration, on one map")
    suite = play.at_own_size(suite, [0])
    (row,) = play.play_suite(agent, suite, key, record_moves=True)
    chunks = list(play.follow(suite, [row["moves"]], key, record=_position, keeps_state=True))
    last = chunks[-1].state
    level = suite.episodes[0].level
    places = np.concatenate([*(chunk.records for chunk in chunks), last.position[None]])
    cell = level.cell_metres if level else np.zeros(2)
    return row, places.reshape(len(places), -1, 2), last, cell


def _length_of(row: Row) -> str:
    if "path_m" in row:
        return f"{row['path_m']:,.1f} m"
    return f"{row['path_cells']:,.0f} cells" if "path_cells" in row else f"{row['steps']:,} moves"


def _position(game: Any, state: Any, step: Transition) -> jax.Array:
    return state.position


def _bounds(state: Any) -> tuple[slice, ...]:
    """The rows and columns with free ground, and one of wall round them."""
    y, x = np.nonzero(~state.obstacles)
    ends = zip((y, x), state.size, strict=True)
    return tuple(slice(max(0, at.min() - 1), min(side, at.max() + 2)) for at, side in ends)


def _draw_map(panel: Any, state: Any, box: tuple[slice, ...], cell: np.ndarray) -> None:
    shades = np.where(state.obstacles, _WALL, np.where(state.explored, _SEEN, _UNSEEN))[box]
    edges = box[1].start - 0.5, box[1].stop - 0.5, box[0].stop - 0.5, box[0].start - 0.5
    aspect = cell[0] / cell[1] if cell.all() else 1
    panel.imshow(shades, "gray", vmin=0, vmax=1, extent=edges, aspect=aspect, interpolation="none")
    panel.set(xticks=[], yticks=[])
    panel.spines[:].set_visible(True)


def _draw_scale(panel: Any, map_width: float, cell_width: float, in_metres: Any) -> None:
    """A bar under the panel, of a round length near a quarter of its width."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    power = 10.0 ** math.floor(math.log10(max(map_width / 3, 0 if in_metres else 1)))
    length = power * max(n for n in (1, 2, 5) if n == 1 or n * power <= map_width / 3)
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    bar = AnchoredSizeBar(
        panel.transData,
        length / cell_width,
        label if in_metres else f"{length:g} cells",
        "upper left",
        pad=0,
        borderpad=0,
        frameon=False,
        bbox_to_anchor=(0, -0.04),
        bbox_transform=panel.transAxes,
    )
    panel.add_artist(bar).set_clip_on(False)
