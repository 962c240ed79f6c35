"""The waypoint games as pictures and as text: the map, the graph, the frontiers and the route."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from mars_jax import render
from mars_jax.core.params import EnvParams
from mars_jax.host import pytree
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph
from mars_jax.variants.waypoints.game import WaypointGame
from mars_jax.variants.waypoints.state import WaypointState

_EDGE = 176, 112, 66
_NODE = 110, 66, 40
_WANTED_NODE = 255, 255, 255
_FRONTIER = 0, 200, 130
_ROUTE = 24, 92, 170
_ROVER = 190, 240, 255
_SYMBOLS = {Block.UNEXPLORED: "?", Block.FREE: ".", Block.WALL: "#", Block.FRONTIER: "+"}


@render.picture_modes.register
def _modes(game: WaypointGame) -> tuple[str, ...]:
    return "world", "world_true"


@render.as_text.register
def _as_text(game: WaypointGame, state: WaypointState, params: EnvParams) -> str:
    """A character for each block, with + for a frontier."""
    symbols = np.array([_SYMBOLS[kind] for kind in Block])[np.asarray(state.graph.blocks)]
    x, y = np.asarray(state.position) // game.layout.block
    symbols[y, x] = "@"
    status = f"Step: {state.time} | Explored: {state.coverage:.1%} | Path: {state.path:.1f} cells"
    return "\n".join([status, *map("".join, symbols)])


@render.as_picture.register
def _as_picture(
    game: WaypointGame,
    state: WaypointState,
    mode: str,
    scale: int | None = None,
    trail: Sequence[Any] = (),
) -> np.ndarray:
    from mars_jax.render import pictures

    if pytree.is_traced(state):
        raise ValueError("a graph is drawn on the host, so not under jit or vmap")
    state = jax.device_get(state)
    scale = scale or max(1, 700 // int(state.size.max()))
    ground = pictures.Canvas(pictures.ground(game, state, mode), state.position, None, scale=scale)
    return draw_graph(ground.pixels, state.graph, [*trail, state.position], scale)


def draw_graph(pixels: np.ndarray, graph: Graph, route: Sequence[Any], scale: int) -> np.ndarray:
    """Draw a graph and a route on uint8[h, w, 3] of a map, with `scale` pixels to a cell.

    The nodes that have a frontier in sight are white. The rover is at the route's end.
    """
    from PIL import Image, ImageDraw

    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)

    def middle_of(cells: Any) -> np.ndarray:
        return np.asarray(cells) * scale + scale // 2

    nodes = middle_of(graph.nodes)
    for source, slot in np.argwhere(graph.neighbours >= 0):
        pen.line([*nodes[source], *nodes[graph.neighbours[source, slot]]], _EDGE)
    side = scale * int(graph.block)
    for y, x in side * np.argwhere(graph.blocks == Block.FRONTIER):
        pen.rectangle([x, y, x + side - 1, y + side - 1], _FRONTIER)
    for node in np.flatnonzero(graph.known):
        pen.circle(nodes[node].tolist(), 2, _WANTED_NODE if graph.utility[node] else _NODE)
    pen.line(middle_of(route).ravel().tolist(), _ROUTE, 3, joint="curve")
    pen.circle(middle_of(route[-1]).tolist(), 6, _ROVER, _ROUTE, 2)
    return np.array(picture)
