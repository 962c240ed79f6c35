"""Agents that need no training. They read the observation, of any type, and nothing else."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax import tasks
from mars_jax.core import bitmap, lidar, observations
from mars_jax.core.observations import Cell
from mars_jax.core.policy import Policy, Tailored
from mars_jax.core.rules import Game, off_map
from mars_jax.core.state import DIRECTIONS, Action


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
    known, cells = read_map(observation), observations.decode(observation)
    tier = tasks.Task(tasks.nearest_tier(known.shape), 0).config
    sensor = sensor or (tier.game().sensor if observation.shape == tier.grid_size else None)
    modelled = isinstance(sensor, lidar.Lidar) and sensor.rays <= lidar.RAYS_PER_WORD
    model = (
        sensor
        if modelled
        else lidar.Lidar(getattr(sensor, "reach", tier.lidar_range), lidar.RAYS_PER_WORD)
    )
    gains = lidar.count_in_sight(model, cells == Cell.OBSTACLE, cells == Cell.UNEXPLORED)
    if not modelled:
        # A gain that never comes would hold the rover for ever. At a frontier one is certain.
        gains *= bitmap.unpack(bitmap.grow(known.unexplored), known.shape[1])
    distances = _distances(known)
    worth = jnp.where(distances > 0, gains / distances, 0)
    y, x = jnp.unravel_index(worth.argmax(), known.shape)
    best = bitmap.paste(
        jnp.ones((1, 1), jnp.uint32), jnp.stack([x, y]).astype(jnp.int32), known.shape
    )
    return step_towards(best, known)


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

    reached, _ = lax.while_loop(
        lambda carry: carry[1] & (bitmap.count(carry[0] & arrival) == 0),
        flood,
        (goals & known.free, jnp.bool_(True)),
    )
    on_path, free, unknown = map(known.beside_rover, (reached, known.free, known.unexplored))
    return (4 * on_path + 2 * free + unknown).argmax().astype(jnp.int32)


def _distances(known: KnownMap) -> jax.Array:
    """int32[H, W]: moves from the rover over free cells, and 0 where there is no path."""

    def flood(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        edge, reached, distances, moves = carry
        edge = bitmap.grow(edge) & known.free & ~reached
        return (
            edge,
            reached | edge,
            jnp.where(bitmap.unpack(edge, known.shape[1]), moves, distances),
            moves + 1,
        )

    first: tuple = known.rover, known.rover, jnp.zeros(known.shape, jnp.int32), jnp.int32(1)
    return lax.while_loop(lambda carry: bitmap.count(carry[0]) > 0, flood, first)[2]
