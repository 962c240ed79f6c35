"""Saving an explorer, and going on from its files."""

import json
import pickle

import numpy as np
import pytest
from helpers import DATA
from robot_helpers import CELL, drive, room, two_rooms

from mars_jax import Explorer, OccupancyGrid, agents


def resaved(path, tmp_path):
    explorer = Explorer(agents.utility)
    explorer.restore(path)
    explorer.save(tmp_path / "again.json")
    return json.loads((tmp_path / "again.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("stop", [3, 12])
def test_a_restored_or_pickled_explorer_goes_on_as_it_would_have(stop, tmp_path):
    whole = drive(two_rooms(), (1, 1))
    first = Explorer(agents.utility)
    half = drive(two_rooms(), (1, 1), first, seconds=range(stop))
    first.save(tmp_path / "state.json")
    second = Explorer(agents.utility)
    second.restore(tmp_path / "state.json")
    for explorer in second, pickle.loads(pickle.dumps(first)):
        rest = drive(two_rooms(), half.places[-1], explorer, seconds=range(stop, 600))
        assert rest.statuses[-1] == "finished"
        assert half.metres + rest.metres == pytest.approx(whole.metres)


@pytest.mark.parametrize("clock", [0, 1e9])
def test_a_file_holds_ages_so_the_clock_may_restart(clock, tmp_path):
    grid = OccupancyGrid(room(30, 30), CELL)
    explorer = Explorer(agents.utility)
    for second in 500, 504:
        explorer.plan(grid, (1, 1), time=second)
    explorer.save(tmp_path / "state.json")
    explorer.restore(tmp_path / "state.json")
    ends = [explorer.plan(grid, (1, 1), time=clock + second).finished for second in range(3)]
    assert ends == [False, False, True]


def test_version_1_opens_whole(tmp_path):
    now = resaved(DATA / "explorer_v1.json", tmp_path)
    frame = OccupancyGrid(room(1, 1), 0.05, (-1.5, 2, 0.25)).frame
    np.testing.assert_allclose(now["visited"], frame.middle_of([[3, 4], [-2, 9]]))
    assert (now["given_up"], now["goal"][0], now["decisions"]) == ([[1, 2.5]], [0.5, 3.25], 7)


def test_version_2_opens_whole(tmp_path):
    path = DATA / "explorer_v2.json"
    assert resaved(path, tmp_path) == json.loads(path.read_text())


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"version": 3}, "has version 3"),
        ({"format": "other"}, "is not an explorer's state"),
        ({"visited": [[1, 2, 3]]}, "visited must be"),
        ({"goal": [[1, 2], 0, "dance"]}, "damaged"),
        ({"idle_s": -1}, "idle_s"),
    ],
)
def test_a_damaged_file_is_named(change, error, tmp_path):
    stored = json.loads((DATA / "explorer_v2.json").read_text())
    (tmp_path / "bad.json").write_text(json.dumps(stored | change))
    with pytest.raises(ValueError, match=error):
        resaved(tmp_path / "bad.json", tmp_path)


def test_a_file_that_is_cut_off_is_named(tmp_path):
    (tmp_path / "cut.json").write_text((DATA / "explorer_v1.json").read_text()[:50])
    with pytest.raises(ValueError, match=r"cut\.json is damaged"):
        resaved(tmp_path / "cut.json", tmp_path)
