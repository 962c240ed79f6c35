"""The two rewards of the waypoint games: one for frontiers, and one for a short path."""

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.variants.waypoints.state import WaypointState

BONUS_REWARD = 20.0
"""The reward for winning, unless the user gives another."""

EMPTY_SLOT_REWARD = np.float32(-1)

# A reward of 1 is earned by removing so many ranges of frontier, and lost by driving so many.
_FRONTIER_RANGES = 2.5
_DRIVEN_RANGES = 0.8

# In `path_reward` each move also costs this, since a dungeon allows only so many.
_MOVE_RANGES = np.float32(0.005)
# A critic sees a move's length sooner than its use, so without this a team would learn to creep.
_TEAM_STEP_RANGES = np.float32(0.02)
_SOFTNESS_RANGES = 3


def for_frontiers(removed: jax.Array, lengths: jax.Array, block: int, reach: float) -> jax.Array:
    """Pay for the blocks of frontier that were removed, and charge for float32[R] lengths.

    A team gets the mean by rover.
    """
    reaches = reach * len(lengths)
    earned = jnp.float32(removed) * np.float32(block / (_FRONTIER_RANGES * reaches))
    return earned - lengths.sum() / np.float32(_DRIVEN_RANGES * reaches)


def for_path(lengths: jax.Array, reach: float) -> jax.Array:
    """Charge a lone rover for the float32[1] length of its move."""
    return -lengths.sum() / reach - _MOVE_RANGES


def for_longest_path(before: WaypointState, after: WaypointState, reach: float) -> jax.Array:
    """Charge a team for a step, so that an episode's charges add up to its longest path.

    If a team were charged at once for the whole of a rover's lead, which the others soon make up,
    it would learn to keep in step and never take a diagonal.
    """
    softness = _SOFTNESS_RANGES * reach
    charged = jnp.where(after.done, after.paths.max(), _soft_maximum(after.paths, softness))
    growth = charged - _soft_maximum(before.paths, softness)
    return -growth / reach - _TEAM_STEP_RANGES


def _soft_maximum(paths: jax.Array, softness: float) -> jax.Array:
    """A length between the mean of float32[R] paths and the longest."""
    leads = (paths - paths.max()) / softness
    return paths.max() + softness * jnp.log(jnp.exp(leads).mean())
