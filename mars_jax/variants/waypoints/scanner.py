"""A long-range LIDAR or a camera, whose rays are lines of cells."""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.core.sensor import Sensor
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.poses import Poses, in_view
from mars_jax.variants.waypoints import casting, fans

# A camera's rays turn with it, in steps of this part of the angle between two of them.
_PHASES = 3


@dataclasses.dataclass(frozen=True)
class Scanner(Sensor):
    """Each line of a scan shows its free cells, and up to `depth` cells of the wall it meets.

    Attributes:
        rays: so many lines to a full turn, each to the rounded point `reach` cells away. With None,
            there are enough to leave no gap within that distance.
        depth: more than 1 only for one rover that sees all round, and scans as it arrives.
        field_of_view: in degrees. Only the lines within half of it of the heading go out.
        length: that of the `rays`, if it is a fraction of a cell less than `reach`.
    """

    reach: int
    rays: int | None = None
    depth: int = 1
    field_of_view: float = 360
    length: float | None = None

    local: ClassVar[bool] = True

    @property
    def sees_all_round(self) -> bool:
        return self.field_of_view >= 360

    def scan(self, obstacles: jax.Array, poses: Poses, shape: Shape, size: jax.Array) -> jax.Array:
        """Find what each of R rovers sees from [R, n] poses, on a map of this `size`.

        Returns:
            The packed cells, as uint32[R, H, words].
        """
        rovers, scans = poses.headings.shape
        positions, headings = (lax.collapse(each, 0, 2) for each in poses)
        if rovers * scans == 1 and self.sees_all_round:
            seen = self(obstacles, positions[0], shape)[None]
        else:
            each = self._from_many(obstacles, positions, headings, shape)
            seen = bitmap.union(each.reshape(rovers, scans, *each.shape[1:]).swapaxes(0, 1))
        return seen & ~bitmap.padding(size, shape)

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        """Scan all round."""
        fan, _ = _fan(self)
        corner = position - self.reach
        walls = stored(bitmap.crop(obstacles, corner, fan.arrivals.shape))
        seen = casting.in_one(fan, walls, self.depth)
        return bitmap.place(self._with_faces(seen, walls), corner, shape)

    def _from_many(
        self, obstacles: jax.Array, positions: jax.Array, headings: jax.Array, shape: Shape
    ) -> jax.Array:
        fan, _ = _fan(self)
        corners = positions - self.reach
        walls = stored(jax.vmap(lambda at: bitmap.crop(obstacles, at, fan.arrivals.shape))(corners))
        seen = self._with_faces(casting.in_many(fan, walls, self._is_cast(headings)), walls)
        return jax.vmap(lambda window, at: bitmap.place(window, at, shape))(seen, corners)

    def _is_cast(self, headings: jax.Array) -> jax.Array:
        """Which lines go out at each of n headings, as bool[n, lines]."""
        fan, by_heading = _fan(self)
        if by_heading is not None:
            nearest = jnp.int32(jnp.round(headings * np.float32(len(by_heading) / 360)))
            return jnp.asarray(by_heading)[nearest % len(by_heading)]
        dx, dy = fan.ends.T
        bearings = np.degrees(np.arctan2(dy, dx)).astype(np.float32)
        return in_view(bearings, headings[:, None], self.field_of_view)

    def _with_faces(self, seen: jax.Array, walls: jax.Array) -> jax.Array:
        """Lines that graze a wall show only some cells of its face, which would leave gaps."""
        if self.rays is not None:
            return seen
        fan, _ = _fan(self)
        in_range = bitmap.pack_on_host(fan.arrivals < len(fan.x))
        return stored(seen | bitmap.grow(seen & ~walls) & walls & in_range)


@functools.lru_cache(maxsize=16)
def _fan(scanner: Scanner) -> tuple[fans.Fan, np.ndarray | None]:
    """Make a scanner's lines. A camera with `rays` also gets bool[headings, lines] to cast."""
    if scanner.rays is None:
        return fans.without_gaps(scanner.reach), None
    length = scanner.length or scanner.reach
    if scanner.sees_all_round:
        fan, _ = fans.at_even_angles(scanner.rays, length)
        return fan, None
    turn = _PHASES * scanner.rays
    fan, line_of_ray = fans.at_even_angles(turn, length)
    half = round(scanner.field_of_view / 2 * turn / 360)
    headings = np.arange(turn)[:, None]
    by_heading = np.zeros((turn, len(fan.ends)), bool)
    by_heading[headings, line_of_ray[(headings + np.arange(-half, half + 1, _PHASES)) % turn]] = (
        True
    )
    return fan, by_heading
