"""The frontiers near the rover, block by block, and what each move would make of their groups."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mars_jax.agents.waypoints.groups import Groups
from mars_jax.kernels import bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.sight import REACH, Sight

_WINDOW = 128
_LISTED = 192
# A frontier within this share of the reach of sight is shown closely.
_CLOSE = 0.7


class Nearby(NamedTuple):
    """Up to F frontiers in a window round the rover. Of more than that, it has an even sample.

    Attributes:
        places: int32[F, 2], in blocks.
        members: float32[G, F], how many frontiers of each group it stands for.
        low, high: float32[G, 2], the corners of the box round a group, or 0 if it is not nearby.
    """

    places: jax.Array
    members: jax.Array
    low: jax.Array
    high: jax.Array

    @classmethod
    def of(cls, frontiers: jax.Array, rover: jax.Array, groups: Groups) -> "Nearby":
        """List the packed frontiers that lie round the rover's block."""
        corner = rover - _WINDOW // 2
        window = stored(bitmap.crop(frontiers, corner, (_WINDOW, _WINDOW)))
        total = bitmap.count(window)
        spread_over = jnp.maximum(total, _LISTED)
        ranks = jnp.arange(_LISTED, dtype=jnp.int32) * spread_over // _LISTED
        places = stored(corner + jax.vmap(bitmap.nth_cell, (None, 0))(window, ranks))

        is_member = groups.of_blocks(places).T & (ranks < total)
        is_nearby = is_member.any(1, keepdims=True)
        along_axes = jnp.float32(places.T)
        low = jnp.where(is_member[:, None], along_axes, jnp.inf).min(-1)
        high = jnp.where(is_member[:, None], along_axes, -jnp.inf).max(-1)
        return cls(
            places=places,
            members=is_member * (jnp.float32(spread_over) / _LISTED),
            low=jnp.where(is_nearby, low, 0),
            high=jnp.where(is_nearby, high, 0),
        )

    def of_first(self, count: int) -> "Nearby":
        """Keep only the first so many groups."""
        return Nearby(self.places, self.members[:count], self.low[:count], self.high[:count])

    @property
    def sizes(self) -> jax.Array:
        """The float32[G] size of each group, in blocks."""
        return self.members.sum(1)

    def shapes(self) -> dict[str, jax.Array]:
        """Measure the groups, as float32[G]. A wide box often holds a corner, a thin one a hall."""
        sides = self.high - self.low
        return {
            "is_nearby": self.sizes > 0,
            "log_frontiers": jnp.log1p(self.sizes),
            "log_short_side": jnp.log1p(sides.min(1)),
            "log_long_side": jnp.log1p(sides.max(1)),
        }

    def prospects(self, sight: Sight, reach: jax.Array) -> dict[str, jax.Array]:
        """Say, as float32[n, G], what scans from n places would show, `reach` blocks far."""
        dx, dy = jnp.float32(stored(self.places.T)[:, None] - stored(sight.places.T)[..., None])
        distances = jnp.sqrt(jnp.square(dx) + jnp.square(dy))
        shows = sight.shows(self.places)

        def total(values: jax.Array) -> jax.Array:
            return jnp.dot(jnp.float32(values), self.members.T, precision="highest")

        shown = total(shows)
        left = self.sizes - shown
        is_shown = shown > 0
        past_them = total(shows * (1 - distances / reach)) / jnp.maximum(shown, 1)
        places = jnp.float32(sight.places[:, None])
        to_far_corner = jnp.maximum(abs(self.low - places), abs(self.high - places))
        to_spare = 1 - jnp.linalg.norm(to_far_corner, axis=-1) / reach
        shown_closely = total(shows & (distances < _CLOSE * REACH))
        return {
            "share_shown": shown / jnp.maximum(self.sizes, 1),
            "share_shown_closely": shown_closely / jnp.maximum(self.sizes, 1),
            "is_all_shown": is_shown & (left < 0.5),
            "log_frontiers_left": is_shown * jnp.log1p(jnp.maximum(left, 0)),
            "range_past_frontiers": past_them,
            "range_past_far_corner": is_shown * to_spare,
        }
