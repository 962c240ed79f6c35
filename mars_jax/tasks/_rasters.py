"""Elevation models, read with rasterio: GeoTIFF, Esri ASCII, PDS, ISIS and VICAR."""

import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax._host import checks
from mars_jax.tasks._extent import Extent
from mars_jax.tasks._heights import Heights, as_metres

SUFFIXES = (".asc", ".img", ".lbl", ".cub", ".vic")
# GDAL also has drivers that follow a file to other files or to the network, so each is named.
_DRIVERS = {
    "GTiff": rb"\AII[*+]\0|\AMM\0[*+]",
    "AAIGrid": rb"(?i)\A\s*n(cols|rows) +\d+\s+n(cols|rows)\s",
    "ISIS3": rb"Object\s*=\s*IsisCube",
    "ISIS2": rb"\^QUBE",
    "PDS": rb"PDS_VERSION_ID|ODL_VERSION_ID",
    "PDS4": rb"pds\.nasa\.gov/pds4",
    "VICAR": rb"\ALBLSIZE\s*=",
}
_METRES_IN = {"km": 1e3, "kilometer": 1e3, "kilometre": 1e3, "cm": 1e-2, "mm": 1e-3}
_METRES_IN |= {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us survey foot": 1200 / 3937}


def driver_of(head: bytes) -> str | None:
    """The GDAL driver for a file that begins so, if it is one of ours."""
    return next((name for name, sign in _DRIVERS.items() if re.search(sign, head)), None)


def read(path: Path, head: bytes, extent: Extent, no_data: float | None) -> Heights:
    """Only the window is read from the disk."""
    rasterio = checks.extra("rasterio", "geo")
    _check_companions(path, head)
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # A plain TIFF has no place on a planet.
            rasterio.Env(AAIGRID_DATATYPE="Float64", CPL_VSIL_CURL_ALLOWED_FILENAME="none"),
            path.open("rb") as file,
            # GDAL takes only names that are UTF-8.
            rasterio.open(
                path.resolve() if str(path.resolve()).isprintable() else file,
                driver=driver_of(head),
            ) as raster,
        ):
            kinds = [kind.name for kind in raster.colorinterp if kind.name != "alpha"]
            if len(kinds) != 1 or kinds == ["palette"] or "complex" in raster.dtypes[0]:
                raise ValueError(f"heights need one grey channel, but it has {', '.join(kinds)}")
            window = rasterio.windows.Window.from_slices(*extent.slices(*raster.shape))
            stored = raster.read(1, window=window)
            # A mask of the file's own hides its no-data value from `read_masks`.
            missing = (raster.read_masks(1, window=window) == 0) | np.isnan(
                as_metres(stored, raster.nodata)
            )
            values = as_metres(stored, no_data) * raster.scales[0] + raster.offsets[0]
            unit = _METRES_IN.get((raster.units[0] or "").lower().removesuffix("s"), 1)
            return Heights(np.where(missing, np.nan, unit * values), _spacing(raster))
    except rasterio.errors.RasterioError as error:
        raise ValueError(f"the raster is damaged ({error.__cause__ or error})") from None


def _check_companions(path: Path, head: bytes) -> None:
    """GDAL would open these with any driver at all."""
    if re.search(rb"(?i)Format\s*=\s*GeoTIFF|<TIFF|\.jp2", head) and driver_of(head) != "GTiff":
        raise ValueError("this label points to a TIFF or a JPEG 2000; give a GeoTIFF itself")
    for mask in path.parent.iterdir():
        if mask.name.lower() == f"{path.name.lower()}.msk":
            with mask.open("rb") as file:
                if driver_of(file.read(4)) != "GTiff":
                    raise ValueError(f"its mask {mask.name} is not a TIFF")


def _spacing(raster: Any) -> tuple[float, float] | str:
    if raster.transform.is_identity:
        return "the file does not give its cell size"
    across, down = raster.res
    if not raster.crs:
        left, bottom, right, top = map(abs, raster.bounds)
        if max(across, down) <= 1 and max(left, right) <= 361 and max(bottom, top) <= 91:
            return f"its cell size of {across:g} has no unit, and could be in degrees"
    elif raster.crs.is_geographic:
        return f"its cell size of {across:g} is in degrees"
    elif not math.isclose((unit := raster.crs.units_factor)[1], 1):
        return f"its cell size of {across:g} is in {checks.brief(unit[0])}"
    return down, across
