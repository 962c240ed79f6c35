"""A reader never drops or reinterprets a row, a column or a cell. It knows, or it asks."""

import contextlib

import numpy as np
import pandas
import pytest
from helpers import DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mars_jax import load_map
from mars_jax.host import reading
from mars_jax.maps import text_grids
from mars_jax.maps.extent import Extent
from mars_jax.variants.forager import load_series

INPUTS = DATA / "inputs"
SLOPES = {"max_slope": 20, "metres_per_cell": 10}


@pytest.mark.parametrize(
    ("name", "asks", "labels", "shape", "walls"),
    [
        ("heights_nodata_row.csv", None, None, (6, 5), 15),
        ("heights_nodata_col.csv", "the first column is empty", "none", (4, 6), 8),
        ("heights_ramp.csv", None, None, (6, 6), 0),
        ("heights_axes.csv", 'labels="both"', "both", (5, 5), 0),
    ],
)
def test_tables_of_heights(name, asks, labels, shape, walls):
    if asks:
        with pytest.raises(ValueError, match=asks):
            load_map(INPUTS / name, **SLOPES)
    found = load_map(INPUTS / name, labels=labels, **SLOPES).obstacles
    assert (found.shape, found.sum()) == (shape, walls)


def test_an_empty_row_inside_a_map_asks_and_an_outer_column_is_margin():
    with pytest.raises(ValueError, match="line 2, column 1: the cell is empty"):
        load_map(INPUTS / "map_empty_row.csv")
    assert load_map(INPUTS / "map_empty_last_col.csv").shape == (3, 2)


def test_a_floor_plan_with_a_margin_starts_inside():
    level = load_map(INPUTS / "floorplan_margin.txt")
    (x, y), walls = level.start, np.asarray(level.obstacles)
    assert all(side.any() for side in (walls[:y, x], walls[y:, x], walls[y, :x], walls[y, x:]))


def test_a_text_map_far_past_the_limit_is_refused_before_its_cells_are_read(tmp_path):
    (tmp_path / "huge.txt").write_text("?" + ("." * 3500 + "\n") * 3500)
    with pytest.raises(ValueError, match=r"2,?048"):
        load_map(tmp_path / "huge.txt")


@pytest.mark.parametrize(
    ("name", "asks"),
    [
        ("weather_units.csv", "line 2"),
        ("weather_percent.csv", "line 2"),
        ("weather_empty.csv", "'temp' has no values"),
        ("weather_filler.csv", "no_data=-9999"),
    ],
)
def test_a_series_never_falls_back_on_its_dates_or_its_fillers(name, asks):
    with pytest.raises(ValueError, match=asks):
        load_series(INPUTS / name)


@pytest.mark.parametrize("column", [4, "Tg", None])
def test_a_quality_flag_holds_however_the_column_is_named(column):
    expected = load_series(INPUTS / "weather_eca.txt", "TG")
    assert load_series(INPUTS / "weather_eca.txt", column) == expected
    assert len(expected.values) == 7


SHAPES = array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=6)
WRITERS = st.fixed_dictionaries(
    {"header": st.booleans(), "index": st.booleans(), "sep": st.sampled_from(",;\t")}
)


def written(values, options):
    if options is None:
        return [" ".join(f"{x:.18e}" for x in row) for row in values]  # As `np.savetxt` does.
    return reading.lines_of(pandas.DataFrame(values).to_csv(**options).encode(), "table")


def assert_equal_or_refused(read, values, options):
    header, index = (options["header"], options["index"]) if options else (False, False)
    for labels in None, text_grids.LABELS[header + 2 * index]:
        with contextlib.suppress(ValueError):
            found = read(written(values, options), Extent(1, None), labels)
            np.testing.assert_array_equal(found, values)


@settings(max_examples=300)
@given(arrays(np.uint8, SHAPES, elements=st.integers(0, 1)), st.none() | WRITERS)
def test_maps_from_pandas_or_numpy_come_back_equal_or_are_refused(values, options):
    assert_equal_or_refused(text_grids.read_kinds, values, options)


@settings(max_examples=300)
@given(
    arrays(float, SHAPES, elements=st.sampled_from([0, 1, 2, 3, 10, 20, -4.5, 7.25, np.nan])),
    st.none() | WRITERS,
)
def test_heights_from_pandas_or_numpy_come_back_equal_or_are_refused(values, options):
    assert_equal_or_refused(text_grids.read_heights, values, options)
