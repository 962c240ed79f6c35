"""A figure for a paper: the routes of several agents on one map."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from mars_jax.core.contract import Transition
from mars_jax.core.level import Level
from mars_jax.core.params import EnvParams
from mars_jax.core.state import is_success
from mars_jax.evaluation import grouping
from mars_jax.evaluation.caveats import caveats
from mars_jax.evaluation.measures import Row, path_among
from mars_jax.evaluation.playing import play
from mars_jax.evaluation.playing.choice import Choice
from mars_jax.evaluation.playing.suites import Suite
from mars_jax.host import checks, files
from mars_jax.kernels import bitmap

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# They differ in lightness, so that they stay apart in grey.
_COLORS = {"seen": "#FFFFFF", "missed": "#FFD27F", "out of reach": "#A6A6A6", "wall": "#404040"}
_START: dict[str, Any] = {
    "marker": "o",
    "markersize": 4,
    "markeredgecolor": "black",
    "linestyle": "none",
}
_END: dict[str, Any] = _START | {"marker": "s", "markerfacecolor": "white"}
_ARROWS_ACROSS_A_MAP = 5
_MOST_ARROWS = 60
_INCHES_A_LINE = 0.12


class _Played(NamedTuple):
    """The episode that one agent played.

    Attributes:
        routes: int[rovers, steps + 1, 2], the positions.
        ground: bool[H, W] for each name in `_COLORS`.
        cell: a cell's height and width in metres, if they are known.
    """

    row: Row
    routes: np.ndarray
    ground: dict[str, np.ndarray]
    cell: tuple[float, ...] | None


def plot_routes(
    agents: Mapping[str, Any],
    level: Level | str,
    path: files.StrPath | None = None,
    key: jax.Array | None = None,
    width: float | None = None,
    *,
    env_id: str | None = None,
    env: Any = None,
    params: EnvParams | None = None,
    **overrides: Any,
) -> "Figure":
    """Play each agent once on a map, and draw a panel with its route.

    Args:
        agents: policies, by the names for their panels.
        level: a level, or a task's id.
        path: a .pdf, .svg or .png to write.
        width: in inches; by default a column's.
        env_id: the game to play on the level. Without it or `env`, the rules for maps hold.
        env: any env of ours, wrapped or not, perhaps with `params`.
        **overrides: keywords of `make`.
    """
    ground: Any = (
        {"task_ids": [level]} if isinstance(level, str) else {"levels": {"the map": level}}
    )
    (suite,) = Choice(**ground, env_id=env_id, env=env, params=params, overrides=overrides).suites()
    return draw_routes({name: (agent, suite) for name, agent in agents.items()}, path, key, width)


def draw_routes(
    players: Mapping[str, tuple[Any, Suite]],
    path: files.StrPath | None,
    key: jax.Array | None,
    width: float | None,
) -> "Figure":
    """Draw the routes of agents that each have a suite of one episode."""
    from mars_jax.render import plots

    checks.integer("the number of agents", len(players), 1, 24)
    played = {name: _play(agent, suite, key) for name, (agent, suite) in players.items()}
    first = next(iter(played.values()))
    box = _bounds(~first.ground["wall"])
    cell_height, cell_width, *_ = first.cell or (1, 1)
    tall = cell_height * (box[0].stop - box[0].start)
    wide = cell_width * (box[1].stop - box[1].start)

    width = width or plots.COLUMN
    columns = min(len(played), max(1, round(width / 1.7 / max(1, wide / tall / 1.5))))
    rows = -(-len(played) // columns)
    notes = caveats(grouping.group({name: [each.row] for name, each in played.items()}))
    caption = plots.wrapped(notes, width)
    below = 0.45 + _INCHES_A_LINE * len(caption)
    height = min(10, rows * (width / columns * tall / wide + 0.4) + below)
    with plots.styled_figure(width, max(1, height)) as figure:
        for number, (name, each) in enumerate(played.items(), 1):
            panel = figure.add_subplot(rows, columns, number)
            _draw_map(panel, each.ground, box, cell_height / cell_width)
            for rover, route in enumerate(each.routes):
                _draw_route(panel, route, plots.COLORS[rover % len(plots.COLORS)])
            panel.set_title(f"{name}\n{_result_of(each.row)}", fontsize=8)
        _draw_scale(figure.axes[(rows - 1) * columns], wide, cell_width, bool(first.cell))
        _draw_key(figure, [each.ground for each in played.values()], caption)
    if path is not None:
        plots.save(figure, path)
    return figure


def _play(agent: Any, suite: Suite, key: Any) -> _Played:
    if len(suite.episodes) != 1 or "coverage" not in suite.game.measures:
        raise ValueError("a figure of routes shows one episode of exploration, on one map")
    suite = play.at_own_size(suite, [0])
    (row,) = play.play_suite(agent, suite, key, record_moves=True)
    chunks = list(play.follow(suite, [row["moves"]], key, record=_position, keeps_state=True))
    last = chunks[-1].state
    places = np.concatenate([*(chunk.records for chunk in chunks), last.position[None]])
    routes = places.reshape(len(places), -1, 2).swapaxes(0, 1)
    ground = _ground_of(last, routes[0, 0], suite.game.rover_radius)
    return _Played(row, routes, ground, suite.episodes[0].map.cell_metres)


def _position(game: Any, state: Any, step: Transition) -> jax.Array:
    return state.position


def _ground_of(state: Any, start: np.ndarray, radius: float) -> dict[str, np.ndarray]:
    """Floor that was not seen is missed if the rover could have driven over it."""
    from scipy import ndimage

    height, width = state.size
    free = ~np.asarray(state.obstacles)[:height, :width]
    seen = free & np.asarray(state.explored)[:height, :width]
    regions, _ = ndimage.label(free)
    in_reach = regions == regions[start[1], start[0]]
    if radius:
        counted = np.asarray(bitmap.unpack(state.counted_bits, state.width))[:height, :width]
        # Along either axis, so that this takes in the corners of a room.
        in_reach &= ndimage.maximum_filter(counted, 2 * math.ceil(radius) + 1)
    unseen = free & ~seen
    return {
        "seen": seen,
        "missed": unseen & in_reach,
        "out of reach": unseen & ~in_reach,
        "wall": ~free,
    }


def _result_of(row: Row) -> str:
    length = f"{row['steps']:,} moves"
    if "longest_path_m" in row:
        length = f"longest {row['longest_path_m']:,.1f} m"
    elif "path_m" in row:
        length = f"{row['path_m']:,.1f} m"
    elif path := path_among(row):
        length = f"{row[path]:,.0f} cells"
    return length if is_success(row["termination"]) else f"{length}, {row['coverage']:.0%} seen"


def _bounds(free: np.ndarray) -> tuple[slice, ...]:
    """The rows and columns with free ground, and one of wall round them."""
    ends = zip(np.nonzero(free), free.shape, strict=True)
    return tuple(slice(max(0, at.min() - 1), min(side, at.max() + 2)) for at, side in ends)


def _draw_map(
    panel: Any, ground: Mapping[str, np.ndarray], box: tuple[slice, ...], aspect: float
) -> None:
    from matplotlib.colors import to_rgb

    pixels = sum(ground[name][box][..., None] * to_rgb(color) for name, color in _COLORS.items())
    edges = box[1].start - 0.5, box[1].stop - 0.5, box[0].stop - 0.5, box[0].start - 0.5
    panel.imshow(pixels, extent=edges, aspect=aspect, interpolation="none")
    panel.set(xticks=[], yticks=[])
    panel.spines[:].set_visible(True)


def _draw_route(panel: Any, route: np.ndarray, color: str) -> None:
    """Draw int[n, 2] positions as a line from a dot to a square, with evenly spaced arrowheads."""
    panel.plot(*route.T, "-", color=color, linewidth=0.8, solid_joinstyle="round")
    moves = np.diff(route, axis=0)
    driven = np.hypot(*moves.T).cumsum()
    if driven.any():
        extent = max(np.ptp(panel.get_xlim()), np.ptp(panel.get_ylim()))
        spacing = np.clip(extent / _ARROWS_ACROSS_A_MAP, driven[-1] / _MOST_ARROWS, driven[-1])
        marked = np.unique(np.searchsorted(driven, np.arange(spacing / 2, driven[-1], spacing)))
        middles = route[marked] + moves[marked] / 2
        directions = moves[marked] / np.hypot(*moves[marked].T)[:, None]
        heads = {"headwidth": 5, "headlength": 6, "headaxislength": 5, "width": 0.01}
        size = {"units": "inches", "scale_units": "inches", "scale": 1 / 0.06}
        panel.quiver(
            *middles.T, *directions.T, angles="xy", pivot="mid", color=color, **heads, **size
        )
    panel.plot(*route[-1], color=color, clip_on=False, **_END)
    panel.plot(*route[0], color=color, clip_on=False, **_START)


def _draw_key(figure: Any, grounds: list[dict[str, np.ndarray]], caption: list[str]) -> None:
    """Say below the panels what the marks and the shades are, under any caveats."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    entries: list[Any] = [
        Line2D([], [], label="start", **_START),
        Line2D([], [], label="end", **_END),
    ]
    for name in "missed", "out of reach":
        if any(ground[name].any() for ground in grounds):
            entries.append(Patch(color=_COLORS[name], label=name))
    spacing = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1.2}
    title = {"title": "\n".join(caption), "title_fontsize": 7}
    figure.legend(
        handles=entries, loc="outside lower center", ncols=4, fontsize=7, **title, **spacing
    )


def _draw_scale(panel: Any, map_width: float, cell_width: float, in_metres: bool) -> None:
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
