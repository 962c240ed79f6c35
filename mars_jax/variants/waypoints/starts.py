"""The rules for where a waypoint game's rovers start."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core.contract import off_map
from mars_jax.core.level import Level
from mars_jax.kernels import batching, bitmap, grid_search, regions
from mars_jax.kernels.bitmap import morphology
from mars_jax.mapping import routes
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.layouts import Layout
from mars_jax.variants.waypoints.buildings import DUNGEON_TILE
from mars_jax.variants.waypoints.state import WaypointState

ARIADNE_START = 15, 7
"""The rover's start in a dungeon, from the top left corner of its tile."""

BeginOn = Callable[[Level], WaypointState]


_ROOM_ROUND_A_START = 10


@dataclasses.dataclass(frozen=True)
class Starts:
    """By these plain rules, a random start is any cell of a level's largest region."""

    is_a_rovers: ClassVar[bool] = True
    """Whether a level's start is the first rover's. Then each of a team first looks all round."""

    def region(self, layout: Layout, free: jax.Array, size: jax.Array) -> jax.Array:
        """The packed free cells of a level among which a start is chosen."""
        return regions.start_region(free, size, layout.shape)

    def cells(self, layout: Layout, region: jax.Array) -> jax.Array:
        """The packed cells of a region on which a random start may fall."""
        return region

    def begin(self, layout: Layout, begin_on: BeginOn, level: Level) -> WaypointState:
        """Make the first state with `begin_on`, from the start that the rules allow."""
        return begin_on(level)

    def team(self, layout: Layout, graph: Graph, count: int, key: jax.Array) -> jax.Array:
        """Choose the int32[count, 2] cells of a team, from the graph of a lone rover on the start.

        They are its own and those of its nearest moves.
        """
        is_beside = routes.lengths_from(graph, graph.current) <= layout.nearby
        nodes = jnp.append(graph.current, graph.moves)
        is_usable = jnp.append(True, is_beside)
        return graph.nodes[_in_turn(nodes[jnp.argsort(~is_usable)], is_usable.sum(), count)]


@dataclasses.dataclass(frozen=True)
class TileCorners(Starts):
    """By ARiADNE's rule, a random start lies at a fixed place in one of a dungeon's tiles."""

    def cells(self, layout: Layout, region: jax.Array) -> jax.Array:
        y, x = np.indices(layout.shape) % DUNGEON_TILE
        return region & bitmap.pack_on_host((x == ARIADNE_START[0]) & (y == ARIADNE_START[1]))


@dataclasses.dataclass(frozen=True)
class Scattered(Starts):
    """By MARVEL's rule, the rovers stand on random nodes that a scan from the start shows.

    A random start is in the middle half of the map and away from walls, if any such cell is free.
    """

    is_a_rovers: ClassVar[bool] = False

    def cells(self, layout: Layout, region: jax.Array) -> jax.Array:
        height, width = layout.shape
        y, x = np.indices(layout.shape)
        is_central = (abs(x / width - 0.5) < 0.25) & (abs(y / height - 0.5) < 0.25)
        roomy = morphology.erode_by_disc(region, _ROOM_ROUND_A_START)
        middle = roomy & bitmap.pack_on_host(is_central)
        return jnp.where(_is_empty(middle), region, middle)

    def team(self, layout: Layout, graph: Graph, count: int, key: jax.Array) -> jax.Array:
        lots = jnp.where(graph.known, jax.random.uniform(key, graph.known.shape, jnp.float32), -1)
        _, drawn = lax.top_k(lots, min(count, layout.count))
        return graph.nodes[_in_turn(drawn, graph.known.sum(), count)]


@dataclasses.dataclass(frozen=True)
class OpenGround(Starts):
    """A rover with a radius starts in the largest region through which it can drive.

    It can leave a corner, but not a crack, so from a crack it is put on the nearest open ground.
    A start that nobody gave must also lead to the ground on which a random one would fall.
    """

    def region(self, layout: Layout, free: jax.Array, size: jax.Array) -> jax.Array:
        """Take all that is indoors, since the largest free region may be too narrow."""
        return regions.indoors(free, size, layout.shape)

    def cells(self, layout: Layout, region: jax.Array) -> jax.Array:
        return _open_ground(layout, region)

    def begin(self, layout: Layout, begin_on: BeginOn, level: Level) -> WaypointState:
        """A default start that turns out to be a nook with no way out is given up for another."""
        choices = _choose(layout, level)
        begin_at = jax.jit(lambda start: begin_on(level.with_start(start)))

        def tries_again(carry: tuple[jax.Array, WaypointState]) -> jax.Array:
            tried, state = carry
            is_shut_in = level.start_is_default & ~_sets_off(state.graph, choices.ground)
            return (tried == 0) | (tried == 1) & is_shut_in

        def try_one(carry: tuple[jax.Array, WaypointState]) -> tuple[jax.Array, WaypointState]:
            tried, _ = carry
            return tried + 1, begin_at(jnp.where(tried == 0, choices.first, choices.second))

        # As a loop, the first scan and its graph are compiled once.
        blank = jnp.int32(0), jax.tree.map(jnp.zeros_like, begin_at.eval_shape(level.start))
        _, state = lax.while_loop(tries_again, try_one, batching.vary_with(level.bits[0, 0], blank))
        return state


class _Choices(NamedTuple):
    """The starts to try on a level.

    Attributes:
        first: int32[2], the level's own start unless that is known not to do.
        second: int32[2], the nearest cell of `ground`.
        ground: packed, the open ground. It is empty for a given start that has room.
    """

    first: jax.Array
    second: jax.Array
    ground: jax.Array


def is_invalid(level: Level) -> jax.Array:
    """Whether its start, or each of several, is off the map or on an obstacle."""
    return off_map(level.start, jnp.asarray(level.size)) | bitmap.get(level.bits, level.start)


def _open_ground(layout: Layout, free: jax.Array) -> jax.Array:
    """The largest region of some packed free cells through which the rover can drive."""
    return regions.largest(layout.passable(free), layout.shape)


def _choose(layout: Layout, level: Level) -> _Choices:
    free = bitmap.complement(level.bits, layout.shape[1])
    passable = layout.passable(free)
    cell = bitmap.single(level.start, layout.shape)
    ways_out = grid_search.spread_until(cell, free, passable, layout.leeway).reached & passable
    is_default = level.start_is_default
    may_move = ~is_invalid(level) & (is_default | _is_empty(ways_out))

    def search() -> _Choices:
        # An accelerator takes both branches, and with no cells it is spared these floods.
        indoors = regions.indoors(free * is_default, jnp.asarray(level.size), layout.shape)
        ground = _open_ground(layout, jnp.where(is_default, indoors, free * may_move))
        nearest = grid_search.spread_until(cell * may_move, free, ground).reached & ground
        wanted = jnp.where(is_default & _is_empty(nearest), ground, nearest)
        second = jnp.where(_is_empty(wanted), level.start, bitmap.nth_cell(wanted, jnp.int32(0)))
        first = jnp.where(_is_empty(ways_out & ground), second, level.start)
        return _Choices(first, second, ground)

    def keep() -> _Choices:
        return _Choices(level.start, level.start, free ^ free)

    return lax.cond(may_move, search, keep)


def _sets_off(graph: Graph, ground: jax.Array) -> jax.Array:
    """Whether the rover has a move, and all its moves end on this packed ground."""
    is_offered = graph.moves >= 0
    ends_on_ground = bitmap.get(ground, graph.nodes[graph.moves])
    return is_offered.any() & (ends_on_ground | ~is_offered).all()


def _in_turn(nodes: jax.Array, usable: jax.Array, count: int) -> jax.Array:
    """Give so many rovers the first `usable` nodes of a list. With too few, they share them."""
    return nodes[np.arange(count, dtype=np.int32) % jnp.maximum(usable, 1)]


def _is_empty(cells: jax.Array) -> jax.Array:
    return bitmap.count(cells) == 0
