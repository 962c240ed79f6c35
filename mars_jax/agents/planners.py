"""Agents that need no training. They read the observation, of any type, and nothing else."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax import tasks
from mars_jax.core import batching, bitmap, lidar, observations
from mars_jax.core.observations import Cell
from mars_jax.core.policy import Policy, Tailored
from mars_jax.core.rules import Game, off_map
from mars_jax.core.state import DIRECTIONS, Action

_FLOODED_WHOLE = 64 * 64


def random(key: jax.Array, observation: jax.Array) -> jax.Array:
    """Any of the four moves, crashes included."""
    return jax.random.randint(key, (), 0, len(Action), jnp.int32)


def frontier(key: jax.Array, observation: jax.Array) -> jax.Array:
    """Take the shortest known path to the nearest free cell beside an unexplored one."""
    known = read_map(observation)
    return step_towards(bitmap.grow(known.unexplored), known)


def _utility(key: jax.Array, observation: jax.Array, sensor: Any = None) -> jax.Array:
    """Head for the cell whose scan would reveal the most per move of path, replanning each move.

    Unexplored cells are taken to be free. Without a `sensor`, a grid of a tier's size is taken
    to come from that tier's.
    """
    known = read_map(observation)
    tier = tasks.Task(tasks.nearest_tier(known.shape), 0).config
    sensor = sensor or (tier.game().sensor if observation.shape == tier.grid_size else None)
    modelled = isinstance(sensor, lidar.Lidar) and sensor.rays <= lidar.RAYS_PER_WORD
    reach = getattr(sensor, "reach", tier.lidar_range)
    model = sensor if modelled else lidar.Lidar(reach, lidar.RAYS_PER_WORD)
    # A gain that never comes would hold the rover for ever. At a frontier one is certain.
    wanted = known.free if modelled else known.free & bitmap.grow(known.unexplored)
    cells = observations.decode(observation)
    gains = lidar.count_in_sight(model, cells == Cell.OBSTACLE, cells == Cell.UNEXPLORED)
    best = _most_per_move(gains * bitmap.unpack(wanted, known.shape[1]), known)
    return step_towards(bitmap.single(best, known.shape), known)


def _usual_sensor(shape: bitmap.Shape) -> Any:
    """That of the tier of this size, or else the one that maps are played with."""
    tier = tasks.Task(tasks.nearest_tier(shape), 0).config
    return (tier if shape == tier.grid_size else tasks.Task("large", 0).config).game().sensor


@functools.lru_cache(maxsize=32)
def _utility_for(game: Game) -> Policy:
    return functools.partial(_utility, sensor=game.sensor)


utility = Tailored(_utility_for, _utility)


class KnownMap(NamedTuple):
    """Packed maps of an observation; `free` leaves out the rover's cell."""

    free: jax.Array
    unexplored: jax.Array
    rover: jax.Array
    shape: bitmap.Shape

    @property
    def position(self) -> jax.Array:
        return bitmap.only_cell(self.rover)

    def beside_rover(self, cells: jax.Array) -> jax.Array:
        """bool[4]: whether each move leads to one of the packed cells."""
        neighbours = self.position + DIRECTIONS
        return bitmap.get(cells, neighbours) & ~off_map(neighbours, self.shape)


def read_map(observation: jax.Array) -> KnownMap:
    cells = observations.decode(observation)
    free, unexplored, rover = (
        bitmap.pack(cells == kind) for kind in (Cell.FREE, Cell.UNEXPLORED, Cell.ROVER)
    )
    return KnownMap(free, unexplored, rover, (cells.shape[0], cells.shape[1]))


def step_towards(goals: jax.Array, known: KnownMap) -> jax.Array:
    """The first move of a shortest path over free cells to any of the packed goals.

    With no such path, a move to a free cell; failing that, into the unknown.
    """
    arrival = bitmap.grow(known.rover)

    def flood(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        grown = bitmap.grow(carry[0]) & known.free
        return grown, bitmap.count(grown & ~carry[0]) > 0

    reached, _ = batching._while(
        lambda carry: carry[1] & (bitmap.count(carry[0] & arrival) == 0),
        flood,
        (goals & known.free, jnp.bool_(True)),
    )
    on_path, free, unknown = map(known.beside_rover, (reached, known.free, known.unexplored))
    return (4 * on_path + 2 * free + unknown).argmax().astype(jnp.int32)


def _most_per_move(gains: jax.Array, known: KnownMap) -> jax.Array:
    """int32[H, W] gains -> the (x, y) with the most per move from the rover; of equals, the first.

    Distances are kept as packed binary digits, so a round of the flood touches only words.
    """
    height, width = known.shape
    digits = np.arange((height * width).bit_length(), dtype=np.int32)[:, None]
    places = np.arange(height * width, dtype=np.int32)

    def spread(flood: _Flood) -> _Flood:
        edge, moves = bitmap._grow_flat(flood.edge, known.free.shape) & flood.dry, flood.moves + 1
        planes = flood.planes | jnp.where(moves >> digits & 1 != 0, edge, np.uint32(0))
        return _Flood(edge, flood.dry & ~edge, planes, moves)

    def ahead(a: tuple, b: tuple) -> tuple:
        # Cross-multiplied, since a GPU's division is approximate and would break ties otherwise.
        lead = a[0] * b[1] - b[0] * a[1]
        return jax.tree.map(
            functools.partial(jnp.where, (lead > 0) | (lead == 0) & (a[2] < b[2])), a, b
        )

    def search(carry: tuple) -> tuple:
        flood, _, radius = carry
        flood = batching._while(lambda x: (x.moves < radius) & (x.spreading), spread, flood)
        moves = sum(
            bitmap.unpack(plane.reshape(height, -1), width).astype(jnp.int32) << i
            for i, plane in enumerate(flood.planes)
        )
        cells = jnp.where(moves > 0, gains, 0).ravel(), jnp.maximum(moves, 1).ravel(), places
        gain, distance, place = lax.reduce(
            cells, (np.int32(0), np.int32(1), np.int32(0)), ahead, (0,)
        )
        # Beyond this radius, even the largest gain on the map is worth less.
        enough = jnp.where(gain > 0, gains.max() * distance // jnp.maximum(gain, 1), len(places))
        unsure = (flood.moves < enough) & flood.spreading
        return flood, place, jnp.where(unsure, jnp.minimum(enough, 4 * radius), 0)

    free = known.free.ravel()
    planes = jnp.broadcast_to(free ^ free, (len(digits), len(free)))
    flood, zero = _Flood(known.rover.ravel(), free, planes, jnp.int32(0)), jnp.int32(0)
    if len(places) <= _FLOODED_WHOLE:
        place = search((flood, zero, len(places)))[1]
    else:
        place = lax.while_loop(lambda carry: carry[2] > 0, search, (flood, zero, zero + 32))[1]
    return jnp.stack([place % width, place // width])


class _Flood(NamedTuple):
    edge: jax.Array
    dry: jax.Array
    planes: jax.Array
    moves: jax.Array

    @property
    def spreading(self) -> jax.Array:
        return bitmap.count(self.edge[None]) > 0
