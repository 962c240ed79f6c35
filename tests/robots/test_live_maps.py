"""Maps as SLAMs really make them: sparse, uncertain, large and never quite complete."""

import math

import numpy as np
import pytest
from robot_helpers import CELL, changed, clearances, drive, room, two_rooms
from scipy import ndimage

from mars_jax import Explorer, OccupancyGrid, agents

pytestmark = pytest.mark.slow

Y, X = np.indices((120, 120)) - 60
FAR = np.hypot(X, Y) * CELL
ANGLE = np.degrees(abs(np.arctan2(Y, X)))
MIDDLE = 3.025, 3.025
DISC = np.where(FAR < 2.5, 0, -1)

HOUSE = np.pad(room(158, 238), 10, constant_values=100)
HOUSE[:, 90:93] = HOUSE[:, 170:173] = 100
HOUSE[120:138, 170:173] = HOUSE[30:48, 90:93] = 0
HOUSE[90:170, 10:50] = -1

FIRST_SCANS = {
    "fan of 60": (changed(DISC, ANGLE > 30, -1), {"field_of_view": 60}),
    "fan of 87": (changed(DISC, ANGLE > 43.5, -1), {"field_of_view": 87}),
    "fan of 120": (changed(DISC, ANGLE > 60, -1), {"field_of_view": 120}),
    "fan with no field of view": (changed(DISC, ANGLE > 45, -1), {}),
    "blind spot": (changed(DISC, FAR < 0.3, -1), {}),
    "small bubble": (changed(DISC, FAR > 0.3, -1), {}),
    "inside a wall": (changed(DISC, (X < 3) & (X > -8), 100), {}),
    "in unknown ground": (changed(DISC, X < 8, -1), {}),
    "under a blob": (changed(DISC, FAR < 0.08, 100), {}),
    "floor at 49": (changed(DISC, DISC == 0, 49), {}),
    "long range": (DISC, {"lidar_range_m": 25}),
    "short range": (changed(DISC, FAR > 0.8, -1), {"lidar_range_m": 0.8}),
}


def sets_off(grid, start, **keywords):
    def is_away(place):
        return math.dist(place, start) > 0.45

    return is_away(
        drive(grid, start, Explorer(agents.utility, **keywords), until=is_away).places[-1]
    )


def reaches_the_far_room(start, **manner):
    return drive(HOUSE, start, until=lambda place: place[0] < 4, **manner).places[-1, 0] < 4


@pytest.mark.parametrize("name", FIRST_SCANS)
def test_it_sets_off_from_a_first_scan(name):
    values, keywords = FIRST_SCANS[name]
    assert sets_off(values, MIDDLE, **keywords)


def test_it_sets_off_from_just_off_a_map_that_is_cut_to_what_was_seen():
    assert sets_off(OccupancyGrid(DISC[:, 66:], CELL, (3.3, 0, 0)), MIDDLE)


def test_it_leaves_a_wall_by_the_side_that_it_is_on():
    values = changed(DISC, X == -2, 100)
    assert drive(values, MIDDLE, seconds=range(3)).places[:, 0].min() >= MIDDLE[0]


def test_a_wide_unknown_margin_is_cut_away():
    assert sets_off(np.pad(DISC, 1940, constant_values=-1), (100.025, 100.025))


def test_a_long_map_is_not_refused():
    assert sets_off(OccupancyGrid(changed(room(58, 1298), np.s_[:, 1200:], -1), 0.1), (115, 3))


@pytest.mark.parametrize("parts", [2, 5])
def test_fine_cells_lead_through_a_door(parts):
    grid = OccupancyGrid(np.kron(two_rooms(), np.ones((parts, parts), int)), CELL / parts)
    explorer = Explorer(agents.utility, lidar_range_m=12)
    assert drive(grid, (1, 1), explorer, until=lambda place: place[0] > 5).places[-1, 0] > 5


@pytest.mark.parametrize("cell", [0.2, 0.4])
def test_coarse_cells_have_frontiers_too(cell):
    trip = drive(OccupancyGrid(changed(room(12, 40), np.s_[:, 30:], -1), cell), (1.1, 1.1))
    assert trip.statuses[-1] == "finished" and trip.places[:, 0].max() > 30 * cell


@pytest.mark.parametrize("share", [1e-4, 0.002, 0.05])
@pytest.mark.parametrize("cell", [0.05, 0.1])
def test_undecided_cells_cost_no_driving(share, cell):
    values = changed(
        room(200, 200), np.pad(np.random.default_rng(0).random((200, 200)) < share, 1), 50
    )
    values[100, 100] = 50
    trip = drive(OccupancyGrid(values, cell), (1, 1))
    assert trip.statuses == ["waiting", "finished"] and trip.metres == 0


def test_a_pocket_with_room_for_the_robot_is_no_speck():
    trip = drive(changed(room(200, 200), np.s_[150:166, 150:166], -1), (1, 1))
    assert trip.statuses[-1] == "finished" and math.dist(trip.places[-1], (7.9, 7.9)) < 0.6


def test_narrow_gaps_are_filled_if_they_make_up_much_of_the_floor():
    stripe = np.s_[20:80, 70:76]
    assert drive(changed(room(100, 100), stripe, -1), (1, 1)).metres > 2
    assert drive(changed(room(300, 300), stripe, -1), (1, 1)).metres == 0


def test_a_frontier_that_no_look_clears_is_retired():
    trip = drive(room(120, 160)[:, :-1], (1, 1))
    assert trip.statuses[-1] == "finished" and trip.metres <= 20
    assert 8.05 < trip.places[:, 0].max() <= 8.05 + 0.65


@pytest.mark.parametrize("short", [0.25, 0.6])
def test_a_robot_that_stops_short_goes_on(short):
    assert reaches_the_far_room((11, 2), short=short)


def test_a_robot_that_plans_every_ten_centimetres_gets_through_a_door():
    assert reaches_the_far_room((8.525, 6.325), stride=0.1)


@pytest.mark.parametrize(("door", "is_passed"), [(7, False), (9, True), (10, True)])
def test_a_door_counts_if_the_robot_fits(door, is_passed):
    trip = drive(two_rooms(door), (1, 1), stride=0.2)
    assert trip.statuses[-1] == "finished" and (trip.places[:, 0].max() > 6) == is_passed


@pytest.mark.parametrize(("door", "end"), [(8, "finished"), (5, "blocked")])
def test_a_door_that_narrows_behind_the_robot_never_hides_a_frontier(door, end):
    explorer = Explorer(agents.utility)
    inside = drive(two_rooms(), (1, 1), explorer, until=lambda place: place[0] > 4).places[-1]
    values = changed(two_rooms(door), np.s_[:, 132:], 100)
    values[60:, :20] = -1
    assert drive(values, inside, explorer, seconds=range(100, 300)).statuses[-1] == end


def test_from_a_gap_that_is_too_narrow_it_goes_back():
    explorer = Explorer(agents.utility)
    values = changed(two_rooms(door=6), np.s_[60:, :20], -1)
    grid = OccupancyGrid(values, CELL)
    for second, x in enumerate(np.arange(1.5, 3.2, 0.2)):
        plan = explorer.plan(grid, (x, 1.75), time=second)
    assert plan.status == "driving" and plan.path[1:, 0].max() <= x


def test_a_robot_with_room_never_squeezes_back_through_a_gap():
    explorer = Explorer(agents.utility)
    values = changed(two_rooms(door=6), np.s_[:, 72:], 100)
    values[:29, 62:] = values[41:, 62:] = 100
    values[60:, :20] = -1
    for second, x in enumerate(np.arange(1.5, 3.4, 0.2)):
        plan = explorer.plan(OccupancyGrid(values, CELL), (x + 0.04, 1.76), time=second)
    assert plan.status == "waiting"
    assert explorer.plan(OccupancyGrid(values, CELL), plan.goal, time=60).status == "blocked"


def test_a_path_keeps_its_radius_from_unknown_ground_until_it_is_near_the_frontier():
    trip = drive(HOUSE, (11, 2), until=lambda place: place[0] < 4)
    all_but_floor = OccupancyGrid(np.where(HOUSE, 100, 0), CELL)
    assert min(clearances(all_but_floor, plan.path).min() for plan in trip.plans[:-1]) >= 0.19


def test_a_costmap_is_refused_by_name():
    gap = ndimage.distance_transform_edt(HOUSE != 100) * CELL
    slope = 98 * np.exp(-3 * (gap - 0.22))
    costs = np.select([HOUSE == 100, gap <= 0.22, HOUSE < 0, gap <= 0.7], [100, 99, -1, slope], 0)
    with pytest.raises(ValueError, match="costmap"):
        drive(costs.astype(int), (11, 2))


def test_walls_that_read_99_or_100_are_no_costmap():
    values = changed(two_rooms(), np.s_[0, ::2], 99)
    assert sets_off(values, (1, 1))
