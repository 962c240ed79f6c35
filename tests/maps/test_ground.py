"""Slopes are measured on the ground, whatever the projection, the planet and the units."""

import numpy as np
import pytest
from helpers import DATA

from mars_jax import load_map

rasterio = pytest.importorskip("rasterio")
pyproj = pytest.importorskip("pyproj")
pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

INPUTS = DATA / "inputs"
MOON = "+R=1737400"


@pytest.mark.parametrize(
    ("name", "walls"),
    [
        ("dem_utm.tif", 128),
        ("dem_mars_60N.tif", 128),
        ("dem_mercator_60N.tif", 128),
        ("dem_centimetres.tif", 0),
        ("kilometres.lbl", 48),
    ],
)
def test_samples(name, walls):
    assert load_map(INPUTS / name, max_slope=20).obstacles.sum() == walls


@pytest.mark.parametrize(
    ("name", "asks"), [("kilometres.img", "kilometres.lbl"), ("dem_missing.asc", "'NA' is not")]
)
def test_samples_that_ask(name, asks):
    with pytest.raises(ValueError, match=asks):
        load_map(INPUTS / name, max_slope=20)


def write_ramp(path, crs, place, cell, unit="m", metres=1.0):
    """A cone of 30° whose tip is some way off, so that the slope is alike in every cell."""
    crs, side = pyproj.CRS(crs), 8
    x, y = pyproj.Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True).transform(*place)
    rows, columns = np.indices((side, side)) + 0.5
    to_angles = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform
    tip = [np.full(rows.shape, angle) for angle in to_angles(x - 90 * cell, y + 60 * cell)]
    distances = crs.get_geod().inv(*tip, *to_angles(x + cell * columns, y - cell * rows))[2]
    frame = {"crs": crs.to_wkt(), "transform": rasterio.Affine(cell, 0, x, 0, -cell, y)}
    with rasterio.open(path, "w", "GTiff", side, side, 1, dtype="float64", **frame) as raster:
        raster.write(distances * np.tan(np.radians(30)) / metres, 1)
        raster.units = [unit]
    return path


@pytest.mark.parametrize(
    ("crs", "place", "cell"),
    [
        (f"+proj=eqc {MOON}", (20, -80), 100),
        (f"+proj=stere +lat_0=-90 {MOON}", (20, -50), 100),
        (f"+proj=longlat {MOON}", (200, -70), 0.001),
        ("+proj=merc +R=3396190 +units=km", (10, 70), 0.1),
        ("EPSG:4326", (8, 46), 0.0003),
        ("EPSG:2263", (-74, 40.7), 30),  # In survey feet.
    ],
)
def test_a_slope_is_the_same_in_any_projection(tmp_path, crs, place, cell):
    path = write_ramp(tmp_path / "ramp.tif", crs, place, cell)
    assert not load_map(path, max_slope=31).obstacles.any()
    with pytest.raises(ValueError, match="no free cell"):
        load_map(path, max_slope=29)


@pytest.mark.parametrize(
    ("unit", "metres"), [("Foot_US", 0.3048), ("ftUS", 0.3048), ("KILOMETERS", 1e3), ("mm", 1e-3)]
)
def test_units_of_height(tmp_path, unit, metres):
    path = write_ramp(tmp_path / "ramp.tif", "EPSG:32632", (9, 46), 10, unit, metres)
    level = load_map(path, max_slope=31)
    assert not level.obstacles.any() and level.cell_metres == pytest.approx([10, 10], rel=1e-3)
    with pytest.raises(ValueError, match="no free cell"):
        load_map(path, max_slope=29)


def test_an_unknown_unit_asks(tmp_path):
    path = write_ramp(tmp_path / "ramp.tif", "EPSG:32632", (9, 46), 10, "DN", 0.01)
    with pytest.raises(ValueError, match="'DN', is not known; give height_unit="):
        load_map(path, max_slope=31)
    assert not load_map(path, max_slope=31, height_unit="cm").obstacles.any()


def test_an_esri_grid_with_tabs_reads_as_one_with_spaces(tmp_path):
    (tmp_path / "tabs.asc").write_text((INPUTS / "no_data.asc").read_text().replace(" ", "\t"))
    spaces, tabs = (
        load_map(x, max_slope=20) for x in (INPUTS / "no_data.asc", tmp_path / "tabs.asc")
    )
    assert repr(tabs) == repr(spaces)
