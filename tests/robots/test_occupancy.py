"""Reading a robot's map from messages and files."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from robot_helpers import room

from mars_jax import OccupancyGrid

CELL = 0.1


def message(values, yaw=0.0, **changes):
    turn = SimpleNamespace(x=0.0, y=0.0, z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    origin = SimpleNamespace(position=SimpleNamespace(x=1.0, y=2.0), orientation=turn)
    height, width = values.shape
    info = {"resolution": CELL, "height": height, "width": width, "origin": origin} | changes
    return SimpleNamespace(info=SimpleNamespace(**info), data=values.ravel().tolist())


def test_a_message_is_read_as_ros_means_it():
    grid = OccupancyGrid.from_message(message(np.int8([[0, 25, 26], [64, 65, -1]]), math.pi / 2))
    assert grid.free.tolist() == [[True, True, False], [False] * 3]
    assert grid.occupied.tolist() == [[False] * 3, [False, True, False]]
    assert grid.frame.middle_of((2, 0)) == pytest.approx((0.95, 2.25))
    assert grid.frame.cell_of((0.95, 2.25)).tolist() == [2, 0]


def test_a_saved_map_keeps_its_unknown_ground_and_its_last_row_is_at_the_origin(tmp_path):
    Image.fromarray(np.uint8([[0, 205], [254, 254]])).save(tmp_path / "map.pgm")
    text = "image: map.pgm\nresolution: 0.05\nfree_thresh: 0.25\noccupied_thresh: 0.65\n"
    (tmp_path / "map.yaml").write_text(text + "origin: [-1e1, 2, 0.5]")
    grid = OccupancyGrid.load(tmp_path / "map.yaml")
    assert grid.values.tolist() == [[0, 0], [100, -1]]
    assert (grid.resolution, grid.origin) == (0.05, (-10, 2, 0.5))
    (tmp_path / "map.yaml").write_text(text)
    with pytest.raises(ValueError, match=r"map\.yaml.*an origin"):
        OccupancyGrid.load(tmp_path / "map.yaml")


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: OccupancyGrid.from_message(None), "no OccupancyGrid message"),
        (lambda: OccupancyGrid.from_message(message(room(38, 68), width=3)), "2,800 values"),
        (lambda: OccupancyGrid.from_message(message(room(38, 68), resolution=0)), "resolution"),
        (lambda: OccupancyGrid(np.full((4, 4), 255, np.uint8), CELL), "from -1 to 100"),
        (lambda: OccupancyGrid(np.zeros((4, 4)), CELL), "integers"),
        (lambda: OccupancyGrid(np.zeros((1, 8193), int), CELL), "width must be from 0 to 8192"),
        (lambda: OccupancyGrid(room(38, 68), CELL, (0, 0)), r"\(x, y, yaw\)"),
        (lambda: OccupancyGrid(room(38, 68), CELL, (0, math.nan, 0)), "finite"),
    ],
)
def test_a_bad_map_is_named(make, error):
    with pytest.raises(ValueError, match=error):
        make()


def test_a_message_may_have_no_cells():
    assert OccupancyGrid.from_message(message(np.zeros((0, 0), int))).values.shape == (0, 0)
