"""The waypoint games as pictures and as text: the map, the graph, the frontiers and the routes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from mars_jax import render
from mars_jax.core.contract import jit_method
from mars_jax.core.params import EnvParams
from mars_jax.host import pytree
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph
from mars_jax.variants.rovers.drawing import COLORS
from mars_jax.variants.waypoints.game import WaypointGame
from mars_jax.variants.waypoints.scanner import Scanner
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
    rows, columns = np.ceil(np.asarray(state.size) / game.layout.block).astype(int)
    blocks = np.asarray(state.graph.blocks)[:rows, :columns]
    symbols = np.array([_SYMBOLS[kind] for kind in Block])[blocks]
    x, y = np.asarray(state.positions).T // game.layout.block
    symbols[y, x] = "@"
    status = f"Step: {state.time} | Explored: {state.coverage:.1%} | Path: {state.path:.1f} cells"
    if not game.sensor.sees_all_round:
        status += f" | Facing: {', '.join(f'{each:.0f}°' for each in state.headings)}"
    return "\n".join([status, *map("".join, symbols)])


@render.as_picture.register
def _as_picture(
    game: WaypointGame,
    state: WaypointState,
    mode: str,
    scale: int | None = None,
    trail: Sequence[Any] = (),
) -> np.ndarray:
    from PIL import Image, ImageDraw

    from mars_jax.render import pictures

    if pytree.is_traced(state):
        raise ValueError("a graph is drawn on the host, so not under jit or vmap")
    state = jax.device_get(state)
    scale = scale or max(1, 700 // int(state.size.max()))
    colors = pictures.ground(game, state, mode, in_sight=_in_sight(game, state))
    ground = pictures.Canvas(colors, state.positions[0], None, scale=scale)
    picture = Image.fromarray(ground.pixels)
    pen = ImageDraw.Draw(picture, "RGBA")
    _draw_graph(pen, state.graph, scale)

    routes = np.reshape([*trail, state.position], (-1, game.num_rovers, 2)).swapaxes(0, 1)
    for rover, route in enumerate(_pixels_of(routes, scale)):
        color = tuple(COLORS[rover].tolist())
        if not game.sensor.sees_all_round:
            _draw_cone(pen, route[-1], float(state.headings[rover]), game.sensor, scale, color)
        line, body = (color, color) if game.action_shape else (_ROUTE, _ROVER)
        pen.line(route.ravel().tolist(), line, 3, joint="curve")
        pen.circle(route[-1].tolist(), 6, body, _ROUTE, 2)
    return np.array(picture)


@jit_method
def _in_sight(game: WaypointGame, state: WaypointState) -> jax.Array:
    blind = state.replace(explored_bits=0 * state.explored_bits)
    return game.sensor.standing(blind, state.poses)


def _draw_graph(pen: Any, graph: Graph, scale: int) -> None:
    """The nodes that have a frontier in sight are white."""
    nodes = _pixels_of(graph.nodes, scale)
    for source, slot in np.argwhere(graph.neighbours >= 0):
        pen.line([*nodes[source], *nodes[graph.neighbours[source, slot]]], _EDGE)
    side = scale * int(graph.block)
    for y, x in side * np.argwhere(graph.blocks == Block.FRONTIER):
        pen.rectangle([x, y, x + side - 1, y + side - 1], _FRONTIER)
    for node in np.flatnonzero(graph.known):
        pen.circle(nodes[node].tolist(), 2, _WANTED_NODE if graph.utility[node] else _NODE)


def _draw_cone(
    pen: Any, middle: np.ndarray, heading: float, sensor: Scanner, scale: int, color: tuple
) -> None:
    """Outline what a camera would see with no wall in its way."""
    box = [*middle - scale * sensor.reach, *middle + scale * sensor.reach]
    half = sensor.field_of_view / 2
    pen.pieslice(box, heading - half, heading + half, (*color, 50), (*color, 255))


def _pixels_of(cells: Any, scale: int) -> np.ndarray:
    return np.asarray(cells) * scale + scale // 2
