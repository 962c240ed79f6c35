"""Elevation models, with the geo extra and without it."""

import contextlib
import itertools
import sys

import numpy as np
import pytest
from helpers import DATA

from mars_jax import load_map, load_maps

INPUTS = DATA / "inputs"
HILL = np.random.default_rng(0).integers(20, 32, (18, 20))
pytestmark = pytest.mark.filterwarnings(
    "ignore:Dataset has no geo", "ignore::PendingDeprecationWarning"
)


@pytest.fixture
def rasterio():
    return pytest.importorskip("rasterio")


@contextlib.contextmanager
def no_extra():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "rasterio", None)
        yield


def walls(path, **options):
    return load_map(path, **{"max_slope": 20, "metres_per_cell": 10} | options).obstacles


def steep(heights, *spacing):
    slopes = np.degrees(np.arctan(np.hypot(*np.gradient(heights, *spacing or [10]))))
    return ~(slopes <= 20) | np.isnan(heights)


def write(rasterio, path, values, mask=None, scale=1, cell=(10, 10), **options):
    options = {
        "driver": "GTiff",
        "transform": rasterio.Affine(cell[0], 0, 0, 0, -cell[1], 0),
    } | options
    shape = dict(zip(("height", "width"), values.shape, strict=True))
    with rasterio.open(path, "w", count=1, dtype=values.dtype, **shape, **options) as raster:
        raster.write(values, 1)
        if scale != 1:
            raster.scales = [scale]
        if mask is not None:
            raster.write_mask(mask)
    return path


@pytest.mark.parametrize(
    ("name", "count"),
    [(f"{name}.tif", 24) for name in ("big_endian", "band_interleaved", "scaled", "float64")]
    + [("masked.tif", 84), ("no_data_uint32.tif", 84)],
)
def test_tiffs_that_pillow_misreads(rasterio, name, count):
    assert walls(INPUTS / name).sum() == count
    with no_extra(), pytest.raises(ModuleNotFoundError, match="'geo' extra"):
        walls(INPUTS / name)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"])
def test_every_tiff_reads_right_or_names_the_extra(rasterio, tmp_path, dtype):
    limits = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    filler, hole = limits.max if dtype[0] == "u" else limits.min, np.indices(HILL.shape).sum(0) < 5
    for order, compress, layout, missing in itertools.product(
        ["little", "big"], ["none", "lzw", "deflate"], ["pixel", "band"], [None, "value", "mask"]
    ):
        path = write(
            rasterio,
            tmp_path / "a.tif",
            np.where(hole & (missing == "value"), np.array(filler, dtype), HILL.astype(dtype)),
            ~hole if missing == "mask" else None,
            nodata=filler if missing == "value" else None,
            endianness=order,
            compress=compress,
            interleave=layout,
        )
        truth = np.where(hole & bool(missing), np.nan, HILL)
        np.testing.assert_array_equal(walls(path), steep(truth))
    with no_extra(), pytest.raises(ModuleNotFoundError, match="'geo' extra"):
        walls(path)


@pytest.mark.parametrize(
    ("driver", "name"),
    [("GTiff", "a.tif"), ("ISIS3", "a.cub"), ("VICAR", "a.vic"), ("PDS4", "a.xml")],
)
def test_the_cell_size_comes_from_the_file(rasterio, tmp_path, driver, name):
    crs = "+proj=eqc +R=3396190 +units=m"
    path = write(rasterio, tmp_path / name, HILL.astype("f4"), driver=driver, crs=crs, cell=(8, 8))
    np.testing.assert_array_equal(walls(path, metres_per_cell=None), steep(HILL * 1.0, 8))
    np.testing.assert_array_equal(walls(path, window=(3, 2, 9, 7)), steep(HILL[2:9, 3:12] * 1.0))


def test_a_pds_label_gives_the_scale_and_the_missing_value(rasterio, tmp_path):
    stored = np.where(HILL == 20, -32768, 4 * HILL)
    (tmp_path / "a.img").write_bytes(stored.astype(">i2").tobytes())
    label = """PDS_VERSION_ID = PDS3|RECORD_TYPE = FIXED_LENGTH|RECORD_BYTES = 40|^IMAGE = "a.img"
    OBJECT = IMAGE|LINES = 18|LINE_SAMPLES = 20|SAMPLE_TYPE = MSB_INTEGER|SAMPLE_BITS = 16
    SCALING_FACTOR = 0.25|MISSING_CONSTANT = -32768|END_OBJECT = IMAGE|END|"""
    (tmp_path / "a.lbl").write_text(label.replace("|", "\r\n"))
    (found,) = load_maps(tmp_path, max_slope=20, metres_per_cell=10).values()
    np.testing.assert_array_equal(found.obstacles, steep(np.where(HILL == 20, np.nan, HILL)))


def test_oblong_cells_count_and_degrees_get_a_question(rasterio, tmp_path):
    path = write(rasterio, tmp_path / "a.tif", HILL.astype("f4"), cell=(5, 20), crs="EPSG:32633")
    np.testing.assert_array_equal(walls(path, metres_per_cell=None), steep(HILL * 1.0, 20, 5))
    write(rasterio, path, HILL.astype("f4"), cell=(0.01, 0.01), crs=None)
    with pytest.raises(ValueError, match=r"metres_per_cell.*in degrees"):
        walls(path, metres_per_cell=None)


def test_a_window_of_a_model_past_the_limits_is_read_alone(rasterio, tmp_path):
    size = {"width": 60_000, "height": 60_000, "count": 1, "dtype": "float32", "nodata": -1}
    with rasterio.open(tmp_path / "a.tif", "w", tiled=True, sparse_ok=True, **size) as raster:
        raster.write(HILL.astype("f4"), 1, window=((50_000, 50_018), (40_000, 40_020)))
    found = walls(tmp_path / "a.tif", window=(40_000, 50_000, 20, 18))
    np.testing.assert_array_equal(found, steep(HILL * 1.0))
    with pytest.raises(ValueError, match="window="):
        walls(tmp_path / "a.tif")


def test_missing_ground_in_text_is_declared_or_asked_about(rasterio):
    assert walls(INPUTS / "no_data.asc").sum() == 84
    with pytest.raises(ValueError, match="no_data=-9999"):
        walls(INPUTS / "sentinel_heights.csv")
    assert walls(INPUTS / "sentinel_heights.csv", no_data=-9999).sum() == 84


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((INPUTS / "xyz.csv").read_text(), "list of points"),
        ("0 0 5\n1 0 6\n0 1 5\n1 1 7\n", "list of points"),
        ("north: 20\nsouth: 0\nrows: 2\ncols: 3\n1 2 3\n4 5 6\n7 8 9\n1 1 1\n2 2 2\n", "line 1"),
        ("scale 0.1\n1 2 3\n4 5 6\n", "line 1: the header 'scale 0.1'"),
        ('<VRTDataset rasterXSize="2" rasterYSize="2"></VRTDataset>', "no line looks like"),
    ],
)
def test_what_is_no_grid_of_heights_is_refused(tmp_path, content, cause):
    (tmp_path / "a.tif").write_text(content)
    with pytest.raises(ValueError, match=cause):
        walls(tmp_path / "a.tif")
