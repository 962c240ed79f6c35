"""Driving turns each rover's action into the poses from which it scans.

All arrays have a leading axis of rovers.
"""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.mapping import routes
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.poses import Poses, turns

# Turns are whole numbers of this part of a degree, so that headings add up without rounding.
_PARTS = 1024
_FAR = np.int32(2**30)


class Moves(NamedTuple):
    """The moves that R rovers are to make.

    Attributes:
        is_offered: bool[R], false for an empty slot.
        exists: bool[R], false for a rover that stays.
        ends: int32[R, 2], the cells that they lead to.
        lengths: float32[R], in cells.
    """

    is_offered: jax.Array
    exists: jax.Array
    ends: jax.Array
    lengths: jax.Array


@dataclasses.dataclass(frozen=True)
class Direct:
    """A lone rover that sees all round scans as it arrives. An empty slot leaves it in place."""

    rovers: ClassVar[int] = 1

    def choose(self, graphs: Graph, slots: jax.Array) -> Moves:
        """Look each rover's slot up in its own graph."""
        return jax.vmap(_move)(graphs, slots)

    def drive(self, poses: Poses, moves: Moves, headings: jax.Array, drives: jax.Array) -> Poses:
        """Make the moves of the rovers that bool[R] `drives`, and give their [R, scans] poses."""
        ends = jnp.where(drives[:, None], moves.ends, poses.positions)
        return Poses(ends[:, None], poses.headings[:, None])


@dataclasses.dataclass(frozen=True)
class Steered:
    """By MARVEL's rules, rovers turn and scan on the way, share no node, and never wait.

    Attributes:
        scans: so many are made, each after an equal part of the move and of the turn.
        turn_rate: the most degrees for each cell of a move.
    """

    rovers: int
    scans: int
    turn_rate: float

    def choose(self, graphs: Graph, slots: jax.Array) -> Moves:
        """An empty slot stands for the first on offer. The shorter move gets a contested node."""
        targets = jax.vmap(targets_of)(graphs)
        positions = jax.vmap(lambda graph: graph.nodes[graph.current])(graphs)
        is_move = targets[..., 0] >= 0
        is_offered = is_move[np.arange(self.rovers), slots]
        settled, exists = _settled(
            positions, targets, jnp.where(is_offered, slots, is_move.argmax(1))
        )
        return jax.vmap(_move)(graphs, settled)._replace(is_offered=is_offered, exists=exists)

    def drive(self, poses: Poses, moves: Moves, headings: jax.Array, drives: jax.Array) -> Poses:
        """Do as `Direct.drive`, and turn towards the float32[R] `headings`."""
        parts = np.arange(1, self.scans + 1, dtype=np.int32)
        whole = jnp.where(drives[:, None], moves.ends - poses.positions, 0)[:, None]
        rounded = (2 * parts[:, None] * whole + self.scans) // (2 * self.scans)

        most = jnp.round(jnp.where(drives, moves.lengths, 0) * np.float32(self.turn_rate * _PARTS))
        turn = jnp.clip(turns(poses.headings, headings), -most / _PARTS, most / _PARTS)
        facing = poses.headings[:, None] + turn[:, None] * np.float32(parts / self.scans)
        return Poses(poses.positions[:, None] + rounded, facing % 360)


Driver = Direct | Steered
DIRECT = Direct()


def targets_of(graph: Graph) -> jax.Array:
    """The int32[slots, 2] cells to which one rover's moves lead, with -1 for an empty slot."""
    return jnp.where(graph.moves[:, None] >= 0, graph.nodes[graph.moves], -1)


def _move(graph: Graph, slot: jax.Array) -> Moves:
    target = graph.moves[slot]
    length = routes.lengths_from(graph, graph.current)[slot]
    return Moves(target >= 0, target >= 0, graph.nodes[target], length)


def _settled(
    positions: jax.Array, targets: jax.Array, slots: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Let the rovers claim their nodes in turn. A loser takes its move that ends nearest.

    Args:
        targets: int32[R, slots, 2], as from `targets_of`.

    Returns:
        The int32[R] slots that they take, and whether each has found one.
    """
    wanted = targets[np.arange(len(slots)), slots]
    order = jnp.argsort(jnp.square(wanted - positions).sum(1), stable=True)
    misses = jnp.square(targets - wanted[:, None]).sum(2)

    def claim(costs: jax.Array, rover: jax.Array) -> tuple[jax.Array, tuple]:
        slot = costs[rover].argmin().astype(jnp.int32)
        exists = costs[rover, slot] < _FAR
        end = jnp.where(exists, targets[rover, slot], positions[rover])
        return jnp.where((targets == end).all(2), _FAR, costs), (slot, exists)

    _, (taken, exists) = lax.scan(claim, jnp.where(targets[..., 0] >= 0, misses, _FAR), order)
    turn = jnp.argsort(order)
    return taken[turn], exists[turn]
