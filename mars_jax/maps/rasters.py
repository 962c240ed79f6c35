"""Elevation models, read with rasterio: GeoTIFF, Esri ASCII, PDS, ISIS, VICAR and images."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax.host import checks
from mars_jax.maps import ground
from mars_jax.maps.extent import Extent
from mars_jax.maps.slopes import Heights, without_value

SUFFIXES = (".asc", ".img", ".lbl", ".cub", ".vic")
# GDAL also has drivers that follow a file to other files or to the network, so each is named.
_DRIVERS = {
    "GTiff": rb"\AII[*+]\0|\AMM\0[*+]",
    "AAIGrid": rb"(?i)\A\s*n(cols|rows)[ \t]+\d+\s+n(cols|rows)\s",
    "ISIS3": rb"Object\s*=\s*IsisCube",
    "ISIS2": rb"\^QUBE",
    "PDS": rb"PDS_VERSION_ID|ODL_VERSION_ID",
    "PDS4": rb"pds\.nasa\.gov/pds4",
    "VICAR": rb"\ALBLSIZE\s*=",
}
_IMAGE_DRIVERS = {"PNG": rb"\A\x89PNG", "PNM": rb"\AP5\s", "JPEG": rb"\A\xff\xd8\xff"}
_NOT_A_NUMBER = re.compile(rb"(?<!\S)(?![-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?(?!\S))\S+")


def driver_of(head: bytes, images: bool = False) -> str | None:
    """The GDAL driver for a file that begins so, if it is one of ours."""
    drivers = _DRIVERS | _IMAGE_DRIVERS if images else _DRIVERS
    return next((name for name, sign in drivers.items() if re.search(sign, head)), None)


def read(path: Path, head: bytes, extent: Extent, no_data: float | None) -> Heights:
    """Read the heights in a window, and no more from the disk."""
    rasterio = checks.extra("rasterio", "geo")
    _check_companions(path, head)
    if driver_of(head) == "AAIGrid":
        _check_numbers(path)
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # A plain TIFF has no place on a planet.
            rasterio.Env(AAIGRID_DATATYPE="Float64", CPL_VSIL_CURL_ALLOWED_FILENAME="none"),
            path.open("rb") as file,
            # GDAL takes only names that are UTF-8.
            rasterio.open(
                path.resolve() if str(path.resolve()).isprintable() else file,
                driver=driver_of(head, images=True),
            ) as raster,
        ):
            kinds = [kind.name for kind in raster.colorinterp if kind.name != "alpha"]
            if len(kinds) != 1 or kinds == ["palette"] or "complex" in raster.dtypes[0]:
                raise ValueError(f"heights need one grey channel, but it has {', '.join(kinds)}")
            rows, columns = extent.slices(*raster.shape)
            window = rasterio.windows.Window.from_slices(rows, columns)
            stored = raster.read(1, window=window)
            # A mask of the file's own hides its no-data value from `read_masks`.
            missing = raster.read_masks(1, window=window) == 0
            missing |= np.isnan(without_value(stored, raster.nodata))
            values = without_value(stored, no_data) * raster.scales[0] + raster.offsets[0]
            spacing = ground.spacing(raster, rows, columns)
            return Heights(np.where(missing, np.nan, values), _unit(raster, head), spacing)
    except rasterio.errors.RasterioError as error:
        raise ValueError(f"the raster is damaged ({error.__cause__ or error})") from None


def _check_companions(path: Path, head: bytes) -> None:
    """Check a raster's companion files, which GDAL would open with any driver at all."""
    if re.search(rb"(?i)Format\s*=\s*GeoTIFF|<TIFF|\.jp2", head) and driver_of(head) != "GTiff":
        raise ValueError("this label points to a TIFF or a JPEG 2000; give a GeoTIFF itself")
    for mask in path.parent.iterdir():
        if mask.name.lower() == f"{path.name.lower()}.msk":
            with mask.open("rb") as file:
                if driver_of(file.read(4)) != "GTiff":
                    raise ValueError(f"its mask {mask.name} is not a TIFF")


def _check_numbers(path: Path) -> None:
    """Refuse words in an Esri grid, which GDAL would read as heights of 0."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if re.match(rb"(?i)\s*(n(cols|rows)|[xy]ll\w+|cellsize|d[xy]|nodata_value)\s", line):
                continue
            if (word := _NOT_A_NUMBER.search(line)) and word[0].lower() not in (b"nan", b"\x1a"):
                raise ValueError(
                    f"line {number}: {checks.brief(word[0].decode(errors='replace'))} is not a "
                    "number; write missing ground as the header's NODATA_value"
                )


def _unit(raster: Any, head: bytes) -> str:
    """Find the unit of the heights. GDAL does not report the one in a PDS label."""
    label = re.search(rb"(?s)\bOBJECT\s*=\s*IMAGE\s(.*?)END_OBJECT", head)
    named = label and re.search(rb'(?m)^\s*UNIT\s*=\s*"?([^"\r\n/]+)', label[1])
    if named or raster.units[0]:
        return named[1].decode(errors="replace").strip() if named else raster.units[0]
    if not raster.crs:
        return "m"
    crs = checks.extra("pyproj", "geo").CRS(raster.crs.to_wkt())
    vertical = [axis.unit_name for axis in crs.axis_info if axis.direction == "up"]
    if vertical or crs.is_geographic or crs.axis_info[0].unit_conversion_factor == 1:
        return (vertical or ["m"])[0]
    return f"unstated, on a grid in {crs.axis_info[0].unit_name}"
