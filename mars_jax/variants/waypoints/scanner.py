"""A long-range LIDAR or a camera, whose rays are lines of cells."""

import dataclasses
import functools
from typing import ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from mars_jax.core.sensor import Sensor
from mars_jax.core.state import EnvState
from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.bitmap.windows import Window
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.bounds import Bounds
from mars_jax.mapping.poses import Poses, in_view
from mars_jax.variants.waypoints import casting, fans

State = TypeVar("State", bound=EnvState)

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

    def reveal(
        self, state: State, way: Poses, scans: jax.Array, stride: int = 0
    ) -> tuple[State, Bounds]:
        """Scan from the [R, n] poses of the rovers that bool[R] `scans`.

        Args:
            stride: how far from its last pose a rover's others may lie.

        Returns:
            The state with all that they see explored, and a box round each rover's new cells.
        """
        around = jax.vmap(Window.around, (0, None, None))
        windows = around(way.positions[:, -1], self.reach + stride, state.explored_bits.shape)

        def look() -> jax.Array:
            squares = self._squares(state.obstacle_bits, way)
            sizes = scans[:, None] * state.size
            return jax.vmap(self._in_window)(windows, squares, way.positions, sizes)

        nothing = jnp.broadcast_to(0 * state.explored_bits[0, 0], (len(scans), *windows.block))
        seen = lax.cond(batching.anywhere(scans), look, lambda: nothing)
        state, new = lax.scan(lambda state, each: state.with_seen(*each), state, (windows, seen))
        corners = jax.vmap(lambda window: window.corner)(windows)
        return state, jax.vmap(Bounds.of)(stored(new), corners)

    def standing(self, state: EnvState, poses: Poses) -> jax.Array:
        """Add what R rovers see from where they stand to a state's packed explored cells."""
        once_each = Poses(*(part[:, None] for part in poses))
        state, _ = self.reveal(state, once_each, jnp.ones(len(poses.positions), bool))
        return state.explored_bits

    def _in_window(
        self, window: Window, squares: jax.Array, positions: jax.Array, size: jax.Array
    ) -> jax.Array:
        """Join the squares of one rover's scans, and leave out what lies past the map's size."""
        corners = positions - self.reach - window.corner
        each = jax.vmap(bitmap.place, (0, 0, None))(squares, corners, window.shape)
        padding = bitmap.padding(size - window.corner[::-1], window.shape)
        return bitmap.union(stored(each)) & ~padding

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        """Scan all round."""
        return bitmap.place(self._square(obstacles, position), position - self.reach, shape)

    def _squares(self, obstacles: jax.Array, way: Poses) -> jax.Array:
        """Find what is seen in the square round each of [R, n] poses: uint32[R, n, side, words]."""
        positions, headings = (lax.collapse(each, 0, 2) for each in way)
        fan, by_pose = _fan(self)
        if len(positions) == 1 and self.sees_all_round and by_pose is None:
            return self._square(obstacles, positions[0])[None, None]
        corners = positions - self.reach
        walls = stored(jax.vmap(lambda at: bitmap.crop(obstacles, at, fan.arrivals.shape))(corners))
        seen = casting.in_many(fan, walls, self._is_cast(positions, headings))
        return self._with_faces(seen, walls, headings).reshape(*way.headings.shape, *seen.shape[1:])

    def _square(self, obstacles: jax.Array, position: jax.Array) -> jax.Array:
        fan, _ = _fan(self)
        walls = stored(bitmap.crop(obstacles, position - self.reach, fan.arrivals.shape))
        return self._with_faces(casting.in_one(fan, walls, self.depth), walls)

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
