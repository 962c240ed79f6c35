"""A long-range LIDAR or a camera, whose rays are lines of cells."""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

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
        length: that of the `rays`, up to `reach`. If it is given, they turn with the heading.
        shows_rim: without `rays`, it shows all the cells in view beside the free ones on its
            lines, and not only the walls. So the gaps say nothing of the ground in them.
    """

    reach: int
    rays: int | None = None
    depth: int = 1
    field_of_view: float = 360
    length: float | None = None
    shows_rim: bool = False

    local: ClassVar[bool] = True

    @property
    def sees_all_round(self) -> bool:
        return self.field_of_view >= 360

    @property
    def all_round(self) -> "Scanner":
        return dataclasses.replace(self, field_of_view=360)

    def scan(self, obstacles: jax.Array, poses: Poses, shape: Shape, size: jax.Array) -> jax.Array:
        """Find what each of R rovers sees from [R, n] poses, on a map of this `size`.

        Returns:
            The packed cells, as uint32[R, H, words].
        """
        rovers, scans = poses.headings.shape
        positions, headings = (lax.collapse(each, 0, 2) for each in poses)
        _, by_pose = _fan(self)
        if rovers * scans == 1 and self.sees_all_round and by_pose is None:
            seen = self(obstacles, positions[0], shape)[None]
        else:
            each = self._from_many(obstacles, positions, headings, shape)
            by_scan = stored(each).reshape(rovers, scans, -1).swapaxes(0, 1)
            seen = stored(bitmap.union(by_scan)).reshape(rovers, *obstacles.shape)
        return seen & ~bitmap.padding(size, shape)

    def standing(
        self, obstacles: jax.Array, poses: Poses, shape: Shape, size: jax.Array
    ) -> jax.Array:
        """The packed cells that any of R rovers sees from where it stands."""
        once_each = Poses(*(part[:, None] for part in poses))
        return bitmap.union(self.scan(obstacles, once_each, shape, size))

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
        seen = casting.in_many(fan, walls, self._is_cast(positions, headings))
        seen = self._with_faces(seen, walls, headings)
        return jax.vmap(lambda window, at: bitmap.place(window, at, shape))(seen, corners)

    def _is_cast(self, positions: jax.Array, headings: jax.Array) -> jax.Array:
        """Which lines go out from each of n poses, as bool[n, lines]."""
        fan, by_pose = _fan(self)
        if by_pose is not None:
            turn = by_pose.shape[2]
            nearest = jnp.int32(jnp.round(headings * np.float32(turn / 360))) % turn
            return bitmap.unpack(jnp.asarray(by_pose)[*positions.T % 2, nearest], len(fan.ends))
        return in_view(_bearings(*fan.ends.T), headings[:, None], self.field_of_view)

    def _with_faces(self, seen: jax.Array, walls: jax.Array, headings: ArrayLike = 0) -> jax.Array:
        """Lines that graze a wall show only some cells of its face, which would leave gaps."""
        if self.rays is not None:
            return seen
        fan, _ = _fan(self)
        added = bitmap.grow(seen & ~walls) & bitmap.pack_on_host(fan.arrivals < len(fan.x))
        if not self.shows_rim:
            added &= walls
        if not self.sees_all_round:
            offsets = np.arange(-self.reach, self.reach + 1)
            bearings = _bearings(offsets, offsets[:, None])
            facing = jnp.asarray(headings)[..., None, None]
            added &= bitmap.pack(in_view(bearings, facing, self.field_of_view))
        return stored(seen | added)


def _bearings(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(y, x)).astype(np.float32)


@functools.lru_cache(maxsize=16)
def _fan(scanner: Scanner) -> tuple[fans.Fan, np.ndarray | None]:
    """Make a scanner's lines.

    With a `length`, it also finds those to cast from an even or odd x and y, at each heading, as
    packed rows: uint32[2, 2, headings, words].
    """
    if scanner.rays is None:
        return fans.without_gaps(scanner.reach), None
    if scanner.length is None:
        fan, _ = fans.at_even_angles(scanner.rays, scanner.reach)
        return fan, None
    turn = _PHASES * scanner.rays
    fan, line_of_ray = fans.at_even_angles(turn, scanner.length)
    half = round(scanner.field_of_view / 2 * turn / 360)
    rays = (np.arange(turn)[:, None] + np.arange(-half, half + 1, _PHASES)) % turn
    is_cast = np.zeros((2, 2, turn, len(fan.ends)), bool)
    np.put_along_axis(is_cast, line_of_ray[:, :, rays], True, -1)
    return fan, bitmap.pack_on_host(is_cast)
