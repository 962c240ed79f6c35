"""An occupancy grid as ROS has it, and the frame that places it in the world."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mars_jax.host import checks, reading
from mars_jax.host.files import StrPath
from mars_jax.maps import formats

MAX_SIDE = 8192
UNKNOWN = -1

Point = tuple[float, float]

# As ROS's map saver has them. They suit a finished map, and `Explorer` has its own.
_FREE_UP_TO = 25
_OCCUPIED_FROM = 65
_MOST_TILT = 0.01


class Pose(NamedTuple):
    position: Point
    yaw: float


class Frame(NamedTuple):
    """A frame has the corner of cell (0, 0), the way that its rows run, and the side of a cell."""

    x: float
    y: float
    yaw: float
    resolution: float

    def to_cells(self, points: Any) -> np.ndarray:
        """Convert float[..., 2] metres in the map's frame to float[..., 2] columns and rows."""
        return np.subtract(points, (self.x, self.y)) @ self._rotation / self.resolution

    def cell_of(self, points: Any) -> np.ndarray:
        return np.floor(self.to_cells(points)).astype(np.int64)

    def middle_of(self, cells: Any) -> np.ndarray:
        """Convert int[..., 2] columns and rows to the float[..., 2] metres of their middles."""
        return (np.add(cells, 0.5) * self.resolution) @ self._rotation.T + (self.x, self.y)

    def point_of(self, cell: Any) -> Point:
        """The middle of one int[2] cell, in plain floats."""
        x, y = self.middle_of(cell).tolist()
        return x, y

    def moved(self, cell: Any) -> "Frame":
        """The frame whose cell (0, 0) is this int[2] cell."""
        x, y = self.point_of(np.subtract(cell, 0.5))
        return self._replace(x=x, y=y)

    @property
    def offset(self) -> np.ndarray:
        """The int[2] cells from the map's (0, 0) to this corner. Counted so, cells stay put."""
        return -np.floor(self.to_cells((0, 0)) + 0.499).astype(np.int64)

    @property
    def _rotation(self) -> np.ndarray:
        cosine = math.cos(self.yaw)
        sine = math.sin(self.yaw)
        return np.array([[cosine, -sine], [sine, cosine]])


@dataclasses.dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """A robot's map, of up to 8,192 cells a side.

    Attributes:
        values: int8[H, W], with row 0 at the origin. −1 is unknown, and 0 to 100 is the chance in
            percent that a cell is occupied.
        resolution: metres to a cell's side.
        origin: the (x, y, yaw) of the corner of cell (0, 0), in metres and radians.
    """

    values: np.ndarray
    resolution: float
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", _checked_values(self.values))
        object.__setattr__(self, "resolution", checks.number("resolution", self.resolution, 1e-6))
        object.__setattr__(self, "origin", numbers("origin", self.origin, "x, y, yaw"))

    @classmethod
    def from_message(cls, message: Any) -> "OccupancyGrid":
        """Make a grid from anything with the fields of a `nav_msgs/OccupancyGrid`."""
        try:
            info = message.info
            position = info.origin.position
            turn = info.origin.orientation
            origin = position.x, position.y, yaw_of((turn.x, turn.y, turn.z, turn.w))
            height = checks.integer("the map's height", info.height, 0, MAX_SIDE)
            width = checks.integer("the map's width", info.width, 0, MAX_SIDE)
            resolution = info.resolution
            data = message.data
        except AttributeError as error:
            raise ValueError(f"this is no OccupancyGrid message: {error}") from None
        values = np.frombuffer(data, np.int8) if isinstance(data, bytes) else np.asarray(data)
        if values.size != height * width:
            raise ValueError(
                f"the message has {values.size:,} values, but its {height}×{width} cells need "
                f"{height * width:,}"
            )
        return cls(values.reshape(height, width), resolution, origin)

    @classmethod
    def load(cls, path: StrPath) -> "OccupancyGrid":
        """Read a grid from the YAML of a saved map. Its unknown ground stays unknown."""
        with reading.blaming(path):
            values, ros = formats.read_occupancy(Path(path).expanduser())
            if ros.metres_per_pixel is None or ros.origin is None:
                raise ValueError("the YAML must give a resolution and an origin")
            origin = [reading.to_number("origin", part) for part in np.ravel(ros.origin).tolist()]
            return cls(values[::-1], ros.metres_per_pixel, numbers("origin", origin, "x, y, yaw"))

    @property
    def frame(self) -> Frame:
        return Frame(*self.origin, self.resolution)

    @property
    def free(self) -> np.ndarray:
        """The cells that a saved map would show as free, as bool[H, W]."""
        return (self.values >= 0) & (self.values <= _FREE_UP_TO)

    @property
    def occupied(self) -> np.ndarray:
        """The cells that a saved map would show as occupied, as bool[H, W]."""
        return self.values >= _OCCUPIED_FROM


def yaw_of(quaternion: Any) -> float:
    """Convert a quaternion (x, y, z, w) to radians.

    All zeros, as in a message whose pose was never set, give 0.
    """
    x, y, z, w = numbers("the origin's orientation", quaternion, "x, y, z, w")
    if math.hypot(x, y) > _MOST_TILT * math.hypot(z, w):
        raise ValueError("the map's origin is tilted, but a map must lie flat in its frame")
    return math.atan2(2 * w * z, w * w - z * z)


def numbers(name: str, given: Any, parts: str) -> Any:
    """A tuple of finite floats, one for each of the parts that are named."""
    count = len(parts.split(","))
    if (not isinstance(given, list | tuple) and np.shape(given) != (count,)) or len(given) != count:
        raise ValueError(f"{name} must be ({parts}), not {checks.brief(given)}")
    return tuple(checks.number(name, part) for part in given)


def _checked_values(given: Any) -> np.ndarray:
    values = np.asarray(given)
    if values.ndim != 2 or (values.size and values.dtype.kind not in "iu"):
        raise ValueError(
            f"a grid's values are integers of shape [H, W], not {values.dtype}{list(values.shape)}"
        )
    for name, side in zip(("height", "width"), values.shape, strict=True):
        checks.integer(f"the map's {name}", side, 0, MAX_SIDE)
    if values.min(initial=0) < UNKNOWN or values.max(initial=0) > 100:
        raise ValueError(
            f"a grid's values are from -1 to 100, but these go from {values.min()} to "
            f"{values.max()}; a cost map or an image is not an occupancy grid"
        )
    return values.astype(np.int8)
