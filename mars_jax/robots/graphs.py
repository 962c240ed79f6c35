"""The `Graph` of a live map, which a waypoint planner reads as it does the game's."""

import dataclasses
import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.kernels import bitmap
from mars_jax.mapping import surveying
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.joining import place_rover
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Tiles
from mars_jax.mapping.metres import check_nodes
from mars_jax.mapping.scanned import Scanned
from mars_jax.robots.frontiers import Frontiers
from mars_jax.robots.ground import MAX_SIDE, Ground
from mars_jax.robots.occupancy import Frame
from mars_jax.robots.situation import Situation

_SIDES = 448, 832, 1280, 2048, 3072, MAX_SIDE
_LARGEST_SQUARE = 1280
# With no limit, planners leave the small frontiers behind, and must drive back for them.
_MOST_UTILITY = 4


class Window(NamedTuple):
    """The part of the world that a graph covers.

    It has one of a few sizes, so that a growing map seldom compiles anew.
    """

    layout: Tiles
    frame: Frame

    @classmethod
    def around(cls, ground: Ground) -> Self:
        """Put the ground near the middle. Tiles lie in the same places in every window."""
        period = math.lcm(ground.tiles.spacing, ground.tiles.block)
        shift = ground.frame.offset % period
        needed = shift + ground.walls.shape[::-1]
        wanted = needed if needed.max() > _LARGEST_SQUARE else [needed.max()] * 2
        width, height = (next((x for x in _SIDES if x >= side), int(side)) for side in wanted)
        margins = shift + ((width, height) - needed) // (2 * period) * period
        layout = check_nodes(dataclasses.replace(ground.tiles, shape=(height, width)))
        return cls(layout, ground.frame.moved(-margins))

    def corner_of(self, ground: Ground) -> np.ndarray:
        """The int[2] cell on which the ground's cell (0, 0) lies."""
        return np.rint(self.frame.to_cells((ground.frame.x, ground.frame.y))).astype(int)

    def holds(self, ground: Ground) -> bool:
        if (self.frame.yaw, self.frame.resolution) != (ground.frame.yaw, ground.frame.resolution):
            return False
        top_left = self.corner_of(ground)[::-1]
        bottom_right = top_left + ground.walls.shape
        return bool((top_left >= 0).all() and (bottom_right <= self.layout.shape).all())

    def graph(self, situation: Situation, start: np.ndarray) -> tuple[Graph, Frontiers]:
        """Make the graph on the host, for a rover at an int[2] cell of the ground.

        Returns:
            It, and the frontiers that add to the utility of no node in the rover's reach.
        """
        ground = situation.ground
        layout = self.layout
        corner = self.corner_of(ground)

        def packed(layer: np.ndarray) -> jax.Array:
            before = corner[::-1]
            after = layout.shape - before - layer.shape
            padded = np.pad(layer, np.stack([before, after], 1))
            return jax.device_put(bitmap.pack_on_host(padded))

        # Nodes keep their radius from these cells, and so half a spacing from each goal.
        barred = ground.around(situation.given_up, max(0, layout.spacing / 2 - layout.radius) + 1)
        trail = ground.around(ground.trail, 0)
        position = (start + corner).astype(np.int32)
        layers = map(packed, (ground.floor, ground.walls, barred, trail))
        graph = jax.device_get(_game_graph(layout, position, *layers))
        return _with_live_frontiers(graph, situation.frontiers, corner)


@jax.jit(static_argnums=0)
def _game_graph(
    layout: Tiles,
    position: jax.Array,
    floor: jax.Array,
    walls: jax.Array,
    barred: jax.Array,
    trail: jax.Array,
) -> Graph:
    """Make the graph as the game would, from packed layers. No node or move touches `barred`."""
    known = KnownMap(floor, bitmap.complement(floor | walls, layout.shape[1]), None, layout.shape)
    usable = Scanned(floor | walls, ~floor | barred, layout.shape)
    built = surveying.build(layout, usable, trail, jnp.array(layout.shape, jnp.int32), position)
    return place_rover(layout, built, usable, position).with_map(known)


def _with_live_frontiers(
    graph: Graph, frontiers: Frontiers, corner: np.ndarray
) -> tuple[Graph, Frontiers]:
    """Replace the game's frontiers, of which some are specks or retired, and their utility."""
    blocks = np.where(graph.blocks == Block.FRONTIER, np.uint8(Block.FREE), graph.blocks)
    x, y = ((frontiers.on_the_floor() + corner) // graph.block).T
    blocks[y, x] = Block.FRONTIER

    unvisited = np.flatnonzero(graph.known & ~graph.visited)
    seeing, seen = frontiers.sightings(np.asarray(graph.nodes)[unvisited] - corner)
    counts = np.bincount(unvisited[seeing], minlength=len(graph.nodes))
    utility = np.minimum(counts, _MOST_UTILITY).astype(np.int32)
    distances = graph.distances()[unvisited[seeing]]
    is_in_reach = (distances > 0) & (distances < np.inf)
    return graph._replace(blocks=blocks, utility=utility), frontiers.without(seen[is_in_reach])
