"""Planners that share out the frontiers. A rover's choice depends only on what its group knows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.dispatch import shipped
from mars_jax.agents.navigation import sight
from mars_jax.agents.navigation.bare import read_bare
from mars_jax.agents.navigation.driving import Traffic
from mars_jax.agents.navigation.fitting import check_sees_ahead
from mars_jax.agents.navigation.paths import distances
from mars_jax.agents.navigation.reading import read_teammates
from mars_jax.core.observations import View
from mars_jax.core.policy import Agent, Policy, without_memory
from mars_jax.core.sensor import Lidar
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import bitmap
from mars_jax.mapping.known_map import KnownMap
from mars_jax.variants.rovers import WAIT, TeamGame

# A frontier is worth this much to a rover, for each teammate that is closer to it.
_PER_CLOSER_ROVER = 0.25
# And this much of what others will see still counts, so that a spare rover follows them.
_WHEN_CLAIMED = 0.01
# Frontiers so much further off than the nearest are not weighed, which bounds a large map's cost.
_SEARCHED_BEYOND = 96


@dataclasses.dataclass(frozen=True)
class _Rules:
    """What the observations do not tell."""

    traffic: Traffic
    sensor: Any = None
    one_map: bool = False
    scale: int | None = None
    view: View | None = None


_UNTOLD = _Rules(Traffic(shared=True))


class _Reach(NamedTuple):
    """How far each of N rovers has to go to the frontiers.

    Attributes:
        known: each one's map, with a leading axis.
        grouped: bool[N, N], who hears from whom.
        moves: int32[N, H, W] to each frontier in reach, and 0 for all other cells.
        closer: int32[N, H, W], how many of its group have a shorter way there.
    """

    known: KnownMap
    grouped: jax.Array
    moves: jax.Array
    closer: jax.Array


def _reach_of(cells: jax.Array, traffic: Traffic) -> _Reach:
    def of_one(cells: jax.Array) -> tuple:
        known = KnownMap.of(cells)
        roads = traffic.roads(cells)
        frontiers = bitmap.unpack(roads.frontiers, known.shape[1])
        moves = distances(roads, _SEARCHED_BEYOND) * frontiers
        return known, known.position, known.rover | read_teammates(cells), moves

    known, positions, groups, moves = jax.vmap(of_one)(cells)
    grouped = jax.vmap(bitmap.get, (0, None))(groups, positions)
    closer: Any = sum(
        (grouped[:, j, None, None] & (moves[j] > 0) & (moves[j] < moves)).astype(jnp.int32)
        for j in range(len(cells))
    )
    return _Reach(known, grouped, moves, closer)


@jax.jit(static_argnames="rules")
def _by_rank(key: jax.Array, cells: jax.Array, rules: _Rules) -> jax.Array:
    _, _, moves, closer = _reach_of(cells, rules.traffic)
    cost = jnp.where(moves > 0, closer * cells[0].size + moves, np.iinfo(np.int32).max)
    goals = (moves > 0) & (cost == cost.min((1, 2), keepdims=True))
    return _drive_all(key, cells, bitmap.pack(goals), None, rules.traffic)


class _Auction(NamedTuple):
    """The state of an auction.

    Each rover has packed `unclaimed` cells, its `gains` in those, and `goals`.
    """

    unclaimed: jax.Array
    gains: jax.Array
    goals: jax.Array
    bidding: jax.Array


@jax.jit(static_argnames="rules")
def _by_auction(key: jax.Array, cells: jax.Array, rules: _Rules) -> jax.Array:
    known, grouped, moves, closer = _reach_of(cells, rules.traffic)
    lidar = sight.model_of(rules.sensor, known.shape)
    count = functools.partial(sight.count_in_sight, lidar, shape=known.shape)
    obstacles = known.obstacles
    maps = 1 if rules.one_map else len(cells)
    gains = jax.vmap(count)(obstacles[:maps], known.unexplored[:maps])
    gains = jnp.broadcast_to(gains, moves.shape)
    per_gain = jnp.where(moves > 0, _PER_CLOSER_ROVER ** jnp.float32(closer) / moves, 0)

    def award(_: Any, auction: _Auction) -> _Auction:
        bids = (auction.gains + _WHEN_CLAIMED * (gains + 1)) * per_gain
        rover = jnp.where(auction.bidding, bids.max((1, 2)), -1).argmax()
        y, x = jnp.unravel_index(bids[rover].argmax(), known.shape)
        goal = jnp.stack([x, y]).astype(jnp.int32)
        claimed = lidar(obstacles[rover], goal, known.shape) & auction.unclaimed[rover]
        bidding = auction.bidding.at[rover].set(False)
        hears = (grouped[rover] & bidding)[:, None, None]
        lost = _gains_in(claimed, goal, obstacles[rover], lidar, known.shape)
        won = bitmap.single(goal, known.shape) * (moves[rover, y, x] > 0)
        unclaimed = auction.unclaimed & ~(claimed * hears)
        goals = auction.goals.at[rover].set(won)
        return _Auction(unclaimed, auction.gains - hears * lost, goals, bidding)

    first = _Auction(known.unexplored, gains, 0 * known.free, jnp.ones(len(cells), bool))
    auction = lax.fori_loop(0, len(cells), award, first)
    ties = jax.vmap(_gains_beside)(cells, auction.gains)
    return _drive_all(key, cells, auction.goals, ties, rules.traffic)


def _gains_in(
    claimed: jax.Array, goal: jax.Array, obstacles: jax.Array, lidar: Lidar, shape: bitmap.Shape
) -> jax.Array:
    """Count the int32[H, W] gains in the cells of one scan from `goal`.

    They lie within twice its reach.
    """
    height, width = (min(side, 4 * lidar.reach + 1) for side in shape)
    furthest = np.array([shape[1] - width, shape[0] - height], np.int32)
    corner = jnp.clip(goal - 2 * lidar.reach, 0, furthest)
    obstacles, claimed = (bitmap.crop(x, corner, (height, width)) for x in (obstacles, claimed))
    gains = sight.count_in_sight(lidar, obstacles, claimed, (height, width))
    return lax.dynamic_update_slice(jnp.zeros(shape, jnp.int32), gains, (corner[1], corner[0]))


def _gains_beside(cells: jax.Array, gains: jax.Array) -> jax.Array:
    """Score the moves as float32[4] under 1, so that of equal paths the most revealing wins."""
    x, y = (KnownMap.of(cells).position + DIRECTIONS).T
    return gains.at[y, x].get(mode="clip") / jnp.float32(gains.max() + 1)


def _drive_all(
    key: jax.Array, cells: jax.Array, goals: jax.Array, ties: Any, traffic: Traffic
) -> jax.Array:
    def drive(key: jax.Array, cells: jax.Array, goals: jax.Array, ties: Any) -> jax.Array:
        known = KnownMap.of(cells)
        heading = traffic.heading(cells)
        unknown = known.beside_rover(known.unexplored) & (np.arange(WAIT) != heading)
        busy = (bitmap.count(goals) > 0) | (heading >= 0) & unknown.any() | traffic.unseen
        return jnp.where(busy, traffic.drive(key, cells, goals, ties), WAIT)

    return jax.vmap(drive)(jax.random.split(key, len(cells)), cells, goals, ties)


def _minpos(key: jax.Array, observations: jax.Array, rules: _Rules = _UNTOLD) -> jax.Array:
    return _by_rank(key, _read_team(observations, rules), rules)


def _coordinated(key: jax.Array, observations: jax.Array, rules: _Rules = _UNTOLD) -> jax.Array:
    return _by_auction(key, _read_team(observations, rules), rules)


def _read_team(observations: jax.Array, rules: _Rules) -> jax.Array:
    if rules.view is None:
        return read_bare(observations, rules.scale, team=True)
    return jax.vmap(functools.partial(rules.view.decode, scale=rules.scale or 1))(observations)


def _build(planner: Callable, game: TeamGame) -> Policy:
    if game.view.aperture:
        raise ValueError(
            "this agent needs the whole map to share it out; with an aperture, use "
            "agents.each(agents.frontier)"
        )
    check_sees_ahead(game.sensor, game.field_of_view)
    one_map = game.radio_range is None
    scale = game.view.scale(game.shape)
    rules = _Rules(Traffic.of(game), game.sensor, one_map, scale, game.view)
    return without_memory(functools.partial(planner, rules=rules))


minpos_on_grids = Agent(functools.partial(_build, _minpos), _minpos)

minpos = shipped("minpos")
"""Each rover heads for the nearest of the frontiers to which the fewest others are closer."""

coordinated_on_grids = Agent(functools.partial(_build, _coordinated), _coordinated)

coordinated = shipped("coordinated")
"""Rovers bid for frontiers by gain per move, leaving out what earlier winners will see.

On waypoints they also choose where to look, and keep their paths about equally long.
"""
