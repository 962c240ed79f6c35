"""Slopes are measured on the ground, whatever the projection, the planet and the units."""

import numpy as np
import pytest
from helpers import DATA

from mars_jax import TextEpisode, load_map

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


@pytest.mark.parametrize(
    ("name", "cell"),
    [("dem_sinusoidal_northwest.tif", 100), ("dem_mercator_ocentric.tif", 94.9)],
)
def test_planes_of_15_degrees_in_awkward_projections(name, cell):
    level = load_map(INPUTS / name, max_slope=15.3)
    assert not level.obstacles.any()
    assert level.cell_metres.prod() == pytest.approx(cell**2, rel=2e-3)
    assert level.cell_metres == pytest.approx([cell, cell], rel=0.01)
    with pytest.raises(ValueError, match="no free cell"):
        load_map(INPUTS / name, max_slope=14.7)


def test_a_sheared_cell_has_its_true_area_and_its_true_sides():
    path = INPUTS / "dem_sinusoidal_northwest.tif"
    with rasterio.open(path) as raster:
        crs = pyproj.CRS(raster.crs.to_wkt())
        to_angles = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform
        down = crs.get_geod().inv(*to_angles(*raster.xy(0, 0)), *to_angles(*raster.xy(1, 0)))[2]
    episode = TextEpisode(load_map(path, max_slope=16), lidar_range=1)
    episode.drive("RD")
    row = episode.row()
    assert down > 140 and row["path_m"] == pytest.approx(100 + down, rel=0.01)
    assert row["area_m2"] == pytest.approx(3 * 3 * 10_000, rel=1e-3)


def assert_reads_a_plane(path, code, place, bearing):
    """A plane of 20°, laid out in the planet's own Cartesian frame, which PROJ supplies."""
    crs = pyproj.CRS(f"IAU_2015:{code}")
    geodetic, ellipsoid = crs.geodetic_crs, crs.ellipsoid
    cell = ellipsoid.semi_minor_metre / 1e5
    if crs.is_projected:
        project = pyproj.Transformer.from_crs(geodetic, crs)
        x, y = project.transform(*place[::-1])
        if not np.isfinite([x, y]).all():  # The place is on the far side of an orthographic map.
            return
        back = project.transform(x, y, direction="INVERSE")
        is_conformal = crs.name.endswith(("Polar", "Mercator"))
        if is_conformal and not np.allclose(back, place[::-1], atol=0.1):
            # PROJ's series fail on much flattened bodies, which leaves nothing to compare with.
            assert ellipsoid.inverse_flattening < 25
            return
    else:
        x, y, cell = *place, 1e-3
    rows, columns = np.indices((5, 5)) + 0.5
    longitude, latitude = x + cell * columns, y - cell * rows
    if crs.is_projected:
        latitude, longitude = project.transform(longitude, latitude, direction="INVERSE")
    shape = f"+a={ellipsoid.semi_major_metre} +b={ellipsoid.semi_minor_metre}"
    centric = f"+step +inv +proj=geoc {shape}" if "Ocentric" in geodetic.name else ""
    to_space = pyproj.Transformer.from_pipeline(
        f"+proj=pipeline {centric} +step +proj=cart {shape}"
    )
    points = np.stack(to_space.transform(longitude, latitude, 0 * rows), -1)
    along = points[2, 3] - points[2, 1]
    aside = np.cross(np.cross(along, points[3, 2] - points[1, 2]), along)
    uphill = np.cos(bearing) * along / np.linalg.norm(along)
    uphill += np.sin(bearing) * aside / np.linalg.norm(aside)

    frame = {"crs": f"IAU_2015:{code}", "transform": rasterio.Affine(cell, 0, x, 0, -cell, y)}
    with rasterio.open(path, "w", "GTiff", 5, 5, 1, dtype="float64", **frame) as raster:
        raster.write((points - points[2, 2]) @ uphill * np.tan(np.radians(20)), 1)
    assert not load_map(path, max_slope=20.2).obstacles.any(), crs.name
    with pytest.raises(ValueError, match="no free cell"):
        load_map(path, max_slope=19.8)


def test_planetocentric_degrees_are_read_as_such_on_a_flattened_planet(tmp_path):
    assert_reads_a_plane(tmp_path / "saturn.tif", 69902, (40, 10), bearing=np.pi / 2)


def planetary_systems(*bodies):
    codes = sorted(map(int, pyproj.database.get_codes("IAU_2015", "CRS")))
    return [code for code in codes if not bodies or code // 100 in bodies]


@pytest.mark.parametrize(
    "bodies",
    [(499,), pytest.param((), marks=[pytest.mark.slow, pytest.mark.sweep])],
    ids=["Mars", "all"],
)
def test_a_tilted_plane_has_its_slope_in_every_planetary_system(tmp_path, bodies):
    places = [(40, 52), (-70, -33), (150, 21), (10, -67)]
    for number, code in enumerate(planetary_systems(*bodies)):
        for turn in range(2 if bodies else 1):
            place = places[(number + turn) % len(places)]
            assert_reads_a_plane(tmp_path / f"{code}.tif", code, place, bearing=number + 2 * turn)
