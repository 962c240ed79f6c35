"""How far apart a raster's cells are on the ground, whatever its projection and its planet."""

from typing import Any

import numpy as np

from mars_jax.host import checks

# A projection's scale changes slowly, so it is measured at so many places a side, and interpolated.
_SAMPLES = 257


def spacing(raster: Any, rows: slice, columns: slice) -> tuple[Any, Any] | str:
    """What `Heights.spacing` holds, for a part of a rasterio dataset."""
    if raster.transform.is_identity:
        return "the file does not give its cell size"
    across, down = raster.res
    if not raster.crs:
        left, bottom, right, top = map(abs, raster.bounds)
        if max(across, down) <= 1 and max(left, right) <= 361 and max(bottom, top) <= 91:
            return f"its cell size of {across:g} has no unit, and could be in degrees"
        return down, across
    pyproj = checks.extra("pyproj", "geo")
    crs = pyproj.CRS(raster.crs.to_wkt()).to_2d()
    if crs.geodetic_crs is None:  # A local grid, which is flat.
        metres = crs.axis_info[0].unit_conversion_factor
        return down * metres, across * metres
    if not (crs.is_projected or crs.is_geographic):
        return f"its coordinate system, {checks.brief(crs.name)}, is not a map's"
    to_angles = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    to_degrees = np.degrees(crs.geodetic_crs.axis_info[0].unit_conversion_factor)
    shape = rows.stop - rows.start, columns.stop - columns.start
    places = (
        np.linspace(x.start, x.stop - 1, min(_SAMPLES, x.stop - x.start)) for x in (rows, columns)
    )
    y, x = np.meshgrid(*places, indexing="ij")

    def angles(dx: float, dy: float) -> tuple[np.ndarray, np.ndarray]:
        a, b, c, d, e, f = raster.transform[:6]
        column, row = x + 0.5 + dx, y + 0.5 + dy
        east, north = a * column + b * row + c, d * column + e * row + f
        longitude, latitude = to_angles.transform(east, north)
        return longitude * to_degrees, np.clip(latitude * to_degrees, -90, 90)

    def between_edges(dx: float, dy: float) -> np.ndarray:
        from scipy import ndimage

        metres = crs.get_geod().inv(*angles(-dx, -dy), *angles(dx, dy))[2]
        return ndimage.zoom(metres, np.divide(shape, metres.shape), order=1, mode="nearest")

    return between_edges(0, 0.5), between_edges(0.5, 0)
