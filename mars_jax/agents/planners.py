"""Agents that need no training. They read the observation, of any type, and nothing else."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax import bitmap, observations
from mars_jax.observations import Cell
from mars_jax.rules import off_map
from mars_jax.state import DIRECTIONS, Action


def random(key: jax.Array, observation: jax.Array) -> jax.Array:
    """Any of the four moves, crashes included."""
    return jax.random.randint(key, (), 0, len(Action), jnp.int32)


def frontier(key: jax.Array, observation: jax.Array) -> jax.Array:
    """Take the shortest known path to the nearest free cell beside an unexplored one."""
    known = read_map(observation)
    return step_towards(bitmap.grow(known.unexplored), known)


class KnownMap(NamedTuple):
    """Packed maps of an observation; `free` leaves out the rover's cell at int32[2] `position`."""

    free: jax.Array
    unexplored: jax.Array
    position: jax.Array
    shape: bitmap.Shape


def read_map(observation: jax.Array) -> KnownMap:
    cells = observations.decode(observation)
    free, unexplored, rover = (
        bitmap.pack(cells == kind) for kind in (Cell.FREE, Cell.UNEXPLORED, Cell.ROVER)
    )
    return KnownMap(free, unexplored, bitmap.only_cell(rover), (cells.shape[0], cells.shape[1]))


def step_towards(goals: jax.Array, known: KnownMap) -> jax.Array:
    """The first move of a shortest path over free cells to any of the packed goals.

    With no such path, a move to a free cell; failing that, into the unknown.
    """
    neighbours = known.position + DIRECTIONS
    on_map = ~off_map(neighbours, known.shape)

    def beside_rover(cells: jax.Array) -> jax.Array:
        return bitmap.get(cells, neighbours) & on_map

    def flood(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reached, _ = carry
        grown = bitmap.grow(reached) & known.free
        return grown, bitmap.count(grown & ~reached) > 0

    reached, _ = lax.while_loop(
        lambda carry: carry[1] & ~beside_rover(carry[0]).any(),
        flood,
        (goals & known.free, jnp.bool_(True)),
    )
    preference = (
        4 * beside_rover(reached) + 2 * beside_rover(known.free) + beside_rover(known.unexplored)
    )
    return preference.argmax().astype(jnp.int32)
