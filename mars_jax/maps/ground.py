"""How far apart a raster's cells are on the ground, whatever its projection and its planet."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mars_jax.host import checks

# A projection's scale changes slowly, so it is measured at so many places a side, and interpolated.
_SAMPLES = 257
# A share of a cell's height. Less than this changes no distance by a millionth.
_LEAST_SKEW = 1e-3


class Spacing(NamedTuple):
    """A cell on the ground. Each is a number, or float[H, W].

    Attributes:
        down: the metres from one row to the next.
        across: the metres from one column to the next.
        cosine: of the angle between those two ways, which is 0 where a cell is a rectangle.
    """

    down: Any
    across: Any
    cosine: Any = 0.0

    @classmethod
    def of_steps(cls, down: np.ndarray, across: np.ndarray) -> "Spacing":
        """Make the spacing from the float[axes, ...] steps to the next row and column."""
        lengths = np.linalg.norm([down, across], axis=1)
        with np.errstate(invalid="ignore"):  # At a pole a cell has no width.
            cosine = (down * across).sum(0) / lengths.prod(0)
        return cls(lengths[0], lengths[1], cosine)

    @property
    def sine(self) -> Any:
        return np.sqrt(1 - np.square(self.cosine))

    def mean_cell(self) -> tuple[float, float, float]:
        """A parallelogram's height and width, and how far its lower side is shifted."""
        height = np.nanmean(self.down * self.sine)
        skew = np.nanmean(self.down * np.abs(self.cosine))
        return height, np.nanmean(self.across), skew if skew > _LEAST_SKEW * height else 0.0


def spacing(raster: Any, rows: slice, columns: slice) -> Spacing | str:
    """Find the spacing in a part of a rasterio dataset, or else why the file does not tell."""
    grid = raster.transform
    if grid.is_identity:
        return "the file does not give its cell size"
    if not raster.crs:
        left, bottom, right, top = map(abs, raster.bounds)
        if max(raster.res) <= 1 and max(left, right) <= 361 and max(bottom, top) <= 91:
            return f"its cell size of {raster.res[0]:g} has no unit, and could be in degrees"
        return _on_a_plane(grid, metres=1)
    crs = checks.extra("pyproj", "geo").CRS(raster.crs.to_wkt(version="WKT2_2019")).to_2d()
    if crs.geodetic_crs is None:
        return _on_a_plane(grid, crs.axis_info[0].unit_conversion_factor)
    if not crs.is_projected and not _has_angles(crs):
        return f"its coordinate system, {checks.brief(crs.name)}, is not a map's"
    return _on_a_planet(crs, grid, rows, columns)


def _on_a_plane(grid: Any, metres: float) -> Spacing:
    return Spacing.of_steps(
        np.array([grid.b, grid.e]) * metres, np.array([grid.a, grid.d]) * metres
    )


def _on_a_planet(crs: Any, grid: Any, rows: slice, columns: slice) -> Spacing:
    from scipy import ndimage

    def samples(part: slice) -> np.ndarray:
        return 0.5 + np.linspace(part.start, part.stop - 1, min(_SAMPLES, part.stop - part.start))

    row, column = np.meshgrid(samples(rows), samples(columns), indexing="ij")
    to_angles = _to_angles(crs)

    def point(right: float, below: float) -> np.ndarray:
        x = grid.a * (column + right) + grid.b * (row + below) + grid.c
        y = grid.d * (column + right) + grid.e * (row + below) + grid.f
        return _in_space(crs, *to_angles(x, y))

    sampled = Spacing.of_steps(point(0, 0.5) - point(0, -0.5), point(0.5, 0) - point(-0.5, 0))
    zoom = np.divide((rows.stop - rows.start, columns.stop - columns.start), row.shape)
    return Spacing(*(ndimage.zoom(part, zoom, order=1, mode="nearest") for part in sampled))


def _has_angles(crs: Any) -> bool:
    return any(axis.direction in ("north", "south") for axis in crs.axis_info)


def _to_angles(crs: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    """Convert a raster's x and y to longitude and latitude, in the units of the geodetic system."""
    if not crs.is_projected:
        return lambda x, y: (x, y)
    pyproj = checks.extra("pyproj", "geo")
    transformer = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    # `always_xy` leaves the planetocentric and west-positive systems with latitude first.
    latitude_first = transformer.target_crs.axis_info[0].direction in ("north", "south")
    return lambda x, y: transformer.transform(x, y)[:: -1 if latitude_first else 1]


def _is_planetocentric(crs: Any) -> bool:
    """A GeoTIFF in degrees cannot store that, and keeps only the IAU's name for its system."""
    is_so_named = not crs.is_projected and crs.name.endswith("/ Ocentric")
    return is_so_named or crs.geodetic_crs.coordinate_system.name == "spherical"


def _in_space(crs: Any, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """Metres from the planet's centre, as float[3, ...]. Off a projection's edge they are NaN."""
    geodetic = crs.geodetic_crs
    radians = geodetic.axis_info[0].unit_conversion_factor
    longitude = np.where(np.isfinite(longitude), longitude * radians, np.nan)
    latitude = np.clip(latitude * radians, -np.pi / 2, np.pi / 2)
    equator = geodetic.ellipsoid.semi_major_metre
    pole = geodetic.ellipsoid.semi_minor_metre

    stretch = equator / pole if _is_planetocentric(crs) else pole / equator
    parametric = np.arctan2(stretch * np.sin(latitude), np.cos(latitude))
    outwards = equator * np.cos(parametric)
    upwards = pole * np.sin(parametric)
    return np.stack([outwards * np.cos(longitude), outwards * np.sin(longitude), upwards])
