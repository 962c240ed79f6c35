"""The inputs of the waypoint games' default network, each with its name and its scale.

The scales bring usual values to about 1. Stored weights depend on them and on the order, so neither
may change. Lengths are in units of the sensor's range, and a `log_` is of one more than the value.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Scale(NamedTuple):
    """A feature is multiplied by `times`, divided by `per`, and then kept from `low` to `high`."""

    times: float = 1
    per: float = 1
    low: float | None = None
    high: float | None = None


OF_MOVES = {
    "length": Scale(),
    "plain_log_length": Scale(per=2),
    "is_utilitys_move": Scale(),
    "progress_to_utilitys_goal": Scale(),
    "is_visited": Scale(),
    "log_utility": Scale(per=3),
    "utility_per_length": Scale(per=50, high=3),
    # What is in sight from the move's end. A gain is over what is in sight from the rover.
    "root_unexplored": Scale(),
    "unexplored_gain": Scale(),
    "unexplored_gain_per_length": Scale(per=2, low=-3, high=3),
    "root_just_behind_frontiers": Scale(),
    "walls": Scale(times=5),
    "floor": Scale(per=2),
    "floor_gain": Scale(per=2),
    "reach_of_sight": Scale(),
}

OF_GROUPS = {
    "log_distance": Scale(),
    "nearness": Scale(),
    # An excess is over the least of any group. The tour begins with this group.
    "excess_distance": Scale(per=2, low=0, high=3),
    "excess_tour": Scale(per=2, low=0, high=3),
    # The unexplored ground behind it, and the most of that which lies behind another group too.
    "log_shallow_ground": Scale(per=3),
    "log_deep_ground": Scale(per=3),
    "shallow_ground_shared": Scale(),
    "deep_ground_shared": Scale(),
    "length_of_loop": Scale(per=2, high=3),
    "mean_distance_to_others": Scale(per=4),
    "remoteness": Scale(per=2),
    "distance_to_nearest_other": Scale(per=3),
    "number_of_groups": Scale(per=5),
    # Its frontiers near the rover, and the box round them.
    "is_nearby": Scale(),
    "log_frontiers": Scale(per=3),
    "log_short_side": Scale(per=2),
    "log_long_side": Scale(per=2),
    "log_patches": Scale(per=2),
    "is_utilitys_goal": Scale(),
    # The edges are a dungeon's. In a building these four are 0.
    "nearness_to_left_edge": Scale(times=3),
    "nearness_to_top_edge": Scale(times=3),
    "nearness_to_right_edge": Scale(times=3),
    "nearness_to_bottom_edge": Scale(times=3),
    "distance_past_known_nodes": Scale(low=-2, high=2),
    "log_distance_off_centre": Scale(),
    "log_known_area": Scale(per=2),
}

OF_PAIRS = {
    "progress": Scale(),
    # What a scan from the move's end would show of the group's frontiers.
    "share_shown": Scale(),
    "share_shown_closely": Scale(),
    "is_all_shown": Scale(),
    "log_frontiers_left": Scale(per=2),
    "range_past_frontiers": Scale(times=2),
    "range_past_far_corner": Scale(times=4, low=-1, high=2),
    "nearness": Scale(),
}


def stacked(table: Mapping[str, Scale], values: Mapping[str, jax.Array]) -> jax.Array:
    """Scale the values that a table names, and stack them as float32 along a last axis."""
    columns = [
        jnp.clip(times * jnp.float32(values[name]) / per, low, high)
        for name, (times, per, low, high) in table.items()
    ]
    return jnp.stack(jnp.broadcast_arrays(*columns), -1)
