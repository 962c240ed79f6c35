"""In `scout` a network chooses, but only among moves that cannot lead in a circle.

A move is allowed if its scan is certain to reveal a cell, or if it goes down a field of distances
to the frontiers. The field depends on the known map alone, not on where the rover is. So until
something is revealed every move is downhill, and at the bottom something is.

That needs a LIDAR that always shows the rover's four neighbours. With any other sensor, scout
remembers where it has scanned from, and only a cell that it has not been on counts as progress.
"""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.dispatch import shipped
from mars_jax.agents.navigation import sight
from mars_jax.agents.navigation.bare import read_bare, usual_sensor
from mars_jax.agents.navigation.fitting import bind_map_size, for_one_rover
from mars_jax.agents.navigation.paths import descent
from mars_jax.agents.networks.actor_critic import ActorCritic, Features, block_view
from mars_jax.core.policy import Policy
from mars_jax.core.sensor import Lidar, Sensor
from mars_jax.core.state import DIRECTIONS
from mars_jax.kernels import bitmap, grid_search
from mars_jax.mapping.known_map import KnownMap

NETWORK = ActorCritic((256, 128), mask=True, view="scout")
WEIGHTS = Path(__file__).with_name("weights")
SIDES = {"small": 14, "medium": 26, "large": math.inf}
"""The longest side of map that each set of weights serves."""

SCALES = ((13, 1), (11, 3), (9, 9), (5, 27))
# A frontier counts as this much further away if the unknown behind it is only 2 or 1 cells deep.
_DETOURS = (10, 40)
_FLOOD_SIDE = 63
_BANDS = 10
_BAND = 4
_SIZE_LIMITS = *SIDES.values(), _FLOOD_SIDE + 1


class Assessment(NamedTuple):
    """What `scout` knows of its four moves.

    `features.safe` holds the allowed moves, and bool[4] `downhill` the planner's own.

    int32[4] `gains` are the cells that each move would reveal, if none of them is an obstacle.
    """

    features: Features
    downhill: jax.Array
    gains: jax.Array
    misjudged: jax.Array


def assess(known: KnownMap, sensor: Sensor, size: Any = None, visited: Any = None) -> Assessment:
    """Work out the network's features, and the moves that are allowed.

    `size` is a padded map's own, and `visited` the packed cells that have been scanned from.
    """
    position = known.position
    ground = known.free | known.rover
    walls = known.obstacles

    def in_sight(place: jax.Array) -> jax.Array:
        return bitmap.count(sensor(walls, place, known.shape) & known.unexplored)

    # The first unexplored cell on a ray is revealed whatever it holds.
    counts = jax.vmap(in_sight)(position + np.array([*DIRECTIONS, (0, 0)], np.int32))
    open_moves = known.beside_rover(known.free)
    untried = known.free if visited is None else known.free & ~visited
    gains = counts[:4] * known.beside_rover(untried)
    downhill, distance = descent(known, _frontiers(known, ground) & untried, _DETOURS)
    if isinstance(sensor, Lidar) or visited is not None:
        downhill |= _last_looks(known, walls, untried, sensor, ~downhill.any())
    allowed = (gains > 0) | downhill
    last_resort = jnp.where(open_moves.any(), open_moves, known.safe_moves)
    allowed = jnp.where(allowed.any(), allowed, last_resort)

    left, seen = (bitmap.count(cells).astype(jnp.float32) for cells in (known.unexplored, ground))
    share = known.unexplored_share(size)
    sizes = jnp.stack([left, seen, distance.astype(jnp.float32)])
    reach = np.float32(min(sensor.reach_or(8), 10) - 6)
    vector = [block_view(known, blocks, block).reshape(-1) for blocks, block in SCALES]
    tallies = _ahead(known), gains, sizes
    vector += [jnp.log1p(x.astype(jnp.float32)).reshape(-1) / 2 for x in tallies]
    vector += [jnp.sqrt(gains.astype(jnp.float32)) / 2, 2 * downhill, 2 * allowed]
    rest = jnp.minimum(20 * left / (left + seen), 4)
    vector.append(jnp.stack([4 * share, 4 * jnp.sqrt(share), rest, reach]))
    features = Features(jnp.concatenate(vector, dtype=jnp.float32), allowed)
    return Assessment(features, downhill, gains, misjudged=(counts[4] > 0) & (visited is None))


def _frontiers(known: KnownMap, ground: jax.Array) -> jax.Array:
    """The free cells beside unknown ground 3, 2 and 1 cells deep (uint32[3, H, words])."""
    first = bitmap.grow(ground) & known.unexplored
    second = bitmap.grow(first) & known.unexplored & ~first
    third = bitmap.grow(second) & known.unexplored & ~first & ~second
    behind = jnp.stack([bitmap.grow(third) & second, second, first])
    return bitmap.grow(bitmap.grow(behind) & first) & known.free


def _last_looks(
    known: KnownMap, walls: jax.Array, untried: jax.Array, sensor: Sensor, needed: jax.Array
) -> jax.Array:
    """Find bool[4] moves to cells that may show through diagonal gaps, if no frontier is left."""

    def search(carry: tuple) -> tuple:
        # Reading the carry keeps XLA from lifting this work out of the loop.
        _, pending = carry
        blocking, wanted = (cells * pending for cells in (walls, known.unexplored))
        goals = untried * pending
        if isinstance(sensor, Lidar):
            goals &= sight.sees_any(sensor, blocking, wanted, known.shape)
        moves, _ = descent(known, goals[None])
        return moves, jnp.bool_(False)

    # Under `vmap` a loop is skipped if no episode needs it, where a `cond` would not be.
    moves, _ = lax.while_loop(lambda carry: carry[1], search, (jnp.zeros(4, bool), needed))
    return moves


def _ahead(known: KnownMap) -> jax.Array:
    """What lies within more and more moves by way of each neighbour, as int32[bands, 2, 2, 4].

    Over free cells it counts frontiers, and over unexplored ones too it counts those: all of
    them, and the ones that no other neighbour leads to as soon.
    """
    free = known.free
    unexplored = known.unexplored
    position = known.position
    shape = known.shape
    if max(shape) > _FLOOD_SIDE + 1:
        shape = (_FLOOD_SIDE, _FLOOD_SIDE)
        middle = jnp.full(2, _FLOOD_SIDE // 2, jnp.int32)
        free, unexplored = (bitmap.crop(x, position - middle, shape) for x in (free, unexplored))
        position = middle
    passable = jnp.stack([free, free | unexplored])[:, None]
    wanted = jnp.stack([bitmap.grow(unexplored) & free, unexplored])[:, None]

    seeds = jax.vmap(lambda place: bitmap.single(place, shape))(position + DIRECTIONS) & passable
    within = jnp.broadcast_to(passable, seeds.shape)
    wanted = wanted.reshape(2, 1, -1)

    def widen(reached: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        reached = grid_search.spread(reached, within, _BAND)
        found = reached.reshape(2, 4, -1) & wanted
        a, b, c, d = found.swapaxes(0, 1)
        alone = found & ~(a & b | c & d | (a | b) & (c | d))[:, None]
        return reached, jnp.stack([bitmap.count(cells[..., None]) for cells in (found, alone)])

    _, counts = lax.scan(widen, seeds, length=_BANDS)
    return counts


@jax.jit(static_argnames="sensor")
def act(
    weights: Any, key: jax.Array, cells: jax.Array, sensor: Sensor, size: Any = None
) -> jax.Array:
    known = KnownMap.of(cells)
    return _choose(weights, key, known, assess(known, sensor, size))


def _act_and_remember(
    weights: Any, key: jax.Array, cells: jax.Array, visited: jax.Array, sensor: Sensor
) -> tuple[jax.Array, jax.Array]:
    known = KnownMap.of(cells)
    visited |= known.rover
    assessment = assess(known, sensor, visited=visited)
    # Once all is tried, begin again: a ray that was lost by chance may get through next time.
    return _choose(weights, key, known, assessment), visited * assessment.downhill.any()


def _choose(weights: Any, key: jax.Array, known: KnownMap, assessment: Assessment) -> jax.Array:
    with jax.default_matmul_precision("highest"):  # An accelerator would round otherwise.
        logits, _ = NETWORK.evaluate(weights, assessment.features)
    # Unexplored cells in sight of the rover mean that the sensor is not the one assumed, and no
    # gain is certain. Then follow the field, with enough chance in it to break any circle.
    noise = jax.random.uniform(key, (5,))
    wary = (
        noise[:4] + 2 * assessment.downhill * (noise[4] < 0.8) + 4 * known.beside_rover(known.free)
    )
    return jnp.where(assessment.misjudged, wary, logits).argmax().astype(jnp.int32)


@functools.cache
def load_weights(path: Any) -> dict[str, Any]:
    """Load weights that are stored as float16, by names such as `Dense_0.kernel`."""
    layers: dict[str, Any] = {}
    with np.load(path, allow_pickle=False) as stored:
        for name, values in stored.items():
            layer, _, part = name.partition(".")
            layers.setdefault(layer, {})[part] = values.astype(np.float32)
    return {"params": layers}


def weights_for(shape: tuple[int, ...]) -> dict[str, Any]:
    size = next(name for name, side in SIDES.items() if max(shape[:2]) <= side)
    return load_weights(WEIGHTS / f"scout-{size}.npz")


def _scout(key: jax.Array, observation: jax.Array, sensor: Any = None) -> jax.Array:
    cells = read_bare(observation)
    return act(weights_for(cells.shape), key, cells, sensor or usual_sensor(cells.shape))


def _scout_in(game: Any) -> Policy:
    weights = weights_for(game.view.aperture or game.shape)
    sensor = game.sensor
    if game.view.aperture or (isinstance(sensor, Lidar) and sight.shows_neighbours(sensor)):
        return bind_map_size(functools.partial(act, weights, sensor=sensor), game, _SIZE_LIMITS)
    step = functools.partial(_act_and_remember, weights, sensor=sensor)
    return Policy(step, bitmap.pack_on_host(np.zeros(game.shape, bool)))


scout_on_grids = for_one_rover(_scout_in, _scout, steers=False)

scout = shipped("scout")
"""A network chooses among the moves that reveal a cell or lead towards a frontier.

In a dungeon, a network scores the moves on offer. In a building, learned weights score viewpoints.
A second network drives teams and cameras on waypoints. All these have the fallback of
`with_fallback`.
"""
