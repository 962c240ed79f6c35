"""The explorer's statuses, options and planners."""

import math

import numpy as np
import pytest
from robot_helpers import CELL, changed, clearances, drive, room, two_rooms
from test_compilations import compilations

import mars_jax
from mars_jax import Explorer, OccupancyGrid, agents

slow = pytest.mark.slow
CORRIDOR = OccupancyGrid(changed(room(20, 240), np.s_[:, 200:], -1), CELL)
HALL = changed(room(60, 240), np.s_[:, [*range(20), *range(220, 242)]], -1)


def statuses(explorer, grid, position, seconds):
    return [explorer.plan(grid, position, time=second).status for second in seconds]


@pytest.mark.parametrize("values", [np.full((9, 9), -1), np.zeros((0, 0), int), room(3, 3)])
def test_with_no_floor_it_waits_and_is_then_blocked(values):
    explorer = Explorer(agents.utility)
    grid = OccupancyGrid(values, CELL)
    assert statuses(explorer, grid, (0.1, 0.1), [0, 19, 20]) == ["waiting", "waiting", "blocked"]
    plan = explorer.plan(grid, (0.1, 0.1, 2), time=21)
    assert plan.goal == (0.1, 0.1) and plan.path.tolist() == [[0.1, 0.1]]
    assert plan.heading == 2 and not plan.finished


@slow
def test_a_scrap_of_floor_is_never_finished():
    assert drive(np.zeros((2, 2), int), (0.05, 0.05)).statuses[-1] == "blocked"


def test_it_waits_for_a_newer_map_before_it_is_finished():
    explorer = Explorer(agents.utility)
    grid = OccupancyGrid(room(30, 30), CELL)
    assert statuses(explorer, grid, (1, 1), [1e9, 1e9 + 5]) == ["waiting"] * 2
    assert explorer.plan(grid, (1, 1), time=1e9 + 6).finished
    opened = OccupancyGrid(room(30, 30)[:, :-1], CELL)
    assert explorer.plan(opened, (1, 1), time=1e9 + 7).status == "driving"


def test_the_time_is_the_monotonic_clocks_and_may_restart(monkeypatch):
    monkeypatch.setattr("mars_jax.robots.explorer.monotonic", iter([100, 104, 0, 2]).__next__)
    explorer = Explorer(agents.utility)
    grid = OccupancyGrid(room(30, 30), CELL)
    assert [explorer.plan(grid, (1, 1)).finished for _ in range(4)] == [False] * 3 + [True]


def test_at_a_frontier_it_waits_for_the_map_to_catch_up():
    explorer = Explorer(agents.utility)
    look = explorer.plan(CORRIDOR, (9.5, 0.55), time=0)
    assert look.goal[0] > 10
    assert statuses(explorer, CORRIDOR, look.goal, [2, 4]) == ["waiting"] * 2
    longer = OccupancyGrid(changed(room(20, 240), np.s_[:, 222:], -1), CELL)
    assert explorer.plan(longer, look.goal, time=5).goal[0] > 11


def rebuffed(explorer, position, seconds):
    """Give up each goal past x = 3.8 m, until the explorer is blocked."""
    for second in seconds:
        plan = explorer.plan(CORRIDOR, position, time=second)
        if plan.status in ("finished", "blocked"):
            break
        if plan.goal[0] > 3.8:
            explorer.give_up(plan.goal)
        else:
            position = plan.goal
    assert plan.status == "blocked"
    return position


@slow
def test_what_was_given_up_is_tried_again_three_times():
    explorer = Explorer(agents.utility)
    position = (1, 0.55)
    for later, expected in enumerate(["driving"] * 3 + ["blocked"], 1):
        position = rebuffed(explorer, position, range(600 * later - 599, 600 * later - 500))
        assert explorer.plan(CORRIDOR, position, time=600 * later).status == expected


@slow
def test_no_goal_lies_near_one_that_was_given_up():
    grid = OccupancyGrid(two_rooms(), CELL)
    explorer = Explorer(agents.utility)
    goal = explorer.plan(grid, (0.5, 0.5), time=0).goal
    explorer.give_up(goal)
    trip = drive(grid, (0.5, 0.5), explorer)
    assert trip.statuses[-1] == "finished"
    assert min(math.dist(plan.goal, goal) for plan in trip.plans) > 0.4


@slow
def test_the_place_of_a_waiting_robot_cannot_be_given_up():
    explorer = Explorer(agents.utility)
    explorer.give_up(explorer.plan(OccupancyGrid(np.full((9, 9), -1), CELL), (0.3, 0.3)).goal)
    explorer.give_up(explorer.plan(OccupancyGrid(np.full((90, 90), -1), CELL), (3, 0.55)).goal)
    assert drive(CORRIDOR, (1, 0.55), explorer).statuses[-1] == "finished"


@slow
@pytest.mark.parametrize("values", [two_rooms(), np.zeros((16, 16), int)])
def test_a_robot_that_never_moves_is_blocked(values):
    assert drive(values, (0.4, 0.4), stride=0).statuses[-1] == "blocked"


@slow
def test_a_long_pause_between_plans_gives_no_goal_up():
    explorer = Explorer(agents.utility)
    goals = {explorer.plan(CORRIDOR, (1, 0.55), time=second).goal for second in (0, 60, 61)}
    assert len(goals) == 1


@slow
def test_a_robot_that_is_taken_far_from_its_goal_gets_another():
    explorer = Explorer(agents.utility)
    grid = OccupancyGrid(HALL, CELL)
    explorer.plan(grid, (2.5, 1.5), time=0)
    assert explorer.plan(grid, (9.8, 1.5), time=1).goal[0] > 9


@slow
def test_the_tolerance_says_when_the_robot_has_arrived():
    for tolerance, has_arrived in (0.1, False), (0.3, True):
        explorer = Explorer(agents.utility, goal_tolerance_m=tolerance)
        x, y = explorer.plan(CORRIDOR, (1, 0.55), time=0).goal
        assert (explorer.plan(CORRIDOR, (x - 0.2, y), time=1).goal != (x, y)) == has_arrived


@slow
@pytest.mark.parametrize(
    ("value", "keywords", "end"),
    [
        (40, {}, 1),
        (40, {"free_thresh": 0.25}, 5),
        (60, {}, 1),
        (60, {"occupied_thresh": 0.65}, 5),
    ],
)
def test_what_lies_between_the_thresholds_is_unknown(value, keywords, end):
    values = changed(room(20, 140), np.s_[1:-1, 100:-1], value)
    trip = drive(values, (1, 0.55), Explorer(agents.utility, **keywords))
    assert int(trip.places[:, 0].max()) == end


@slow
@pytest.mark.parametrize("map_yaw", [0, 2])
def test_with_a_field_of_view_it_turns_to_a_frontier_before_it_drives_there(map_yaw):
    grid = OccupancyGrid(CORRIDOR.values, CELL, (0, 0, map_yaw))
    position = grid.frame.point_of((190, 11))
    explorer = Explorer(agents.utility, field_of_view=87)
    turn = explorer.plan(grid, (*position, map_yaw + 3), time=0)
    assert turn.goal == pytest.approx(position) and math.cos(turn.heading - map_yaw) > 0.9
    assert explorer.plan(grid, (*position, map_yaw + 2), time=1).goal == turn.goal
    look = explorer.plan(grid, (*position, turn.heading), time=2)
    assert math.dist(look.goal, position) > 0.75


@slow
def test_the_heading_at_a_goal_faces_the_frontiers_in_sight():
    values = changed(room(60, 100), np.s_[50:, 60:], -1)
    explorer = Explorer(mars_jax.PythonPolicy(towards(+1)), field_of_view=60)
    plan = explorer.plan(OccupancyGrid(values, CELL), (2, 0.5, 0))
    x, y = np.subtract((4, 2.5), plan.goal)
    assert math.cos(plan.heading - math.atan2(y, x)) > 0.85


@slow
@pytest.mark.parametrize("yaw", [0, 2])
def test_the_goal_holds_on_the_way_and_the_path_keeps_clear_as_the_map_shifts(yaw):
    values = two_rooms()
    frame = OccupancyGrid(values, CELL, (5, -3, yaw)).frame
    explorer = Explorer(agents.utility)
    random = np.random.default_rng(0)
    position = frame.middle_of((16, 12))
    goals = []
    for step in range(400):
        top, left = random.integers(0, 60, 2)
        grown = np.pad(values, ((top, 3), (left, 9)), constant_values=-1)
        grid = OccupancyGrid(grown, CELL, frame.moved((-left, -top))[:3])
        with compilations() as compiled:
            plan = explorer.plan(grid, position, time=step)
        assert step == 0 or not compiled
        if frame.to_cells(position)[0] > 110:
            break
        if goals and plan.goal != goals[-1]:
            assert math.dist(position, goals[-1]) <= 0.3
        goals.append(plan.goal)
        assert clearances(grid, plan.path).min() >= 0.19
        ahead = plan.path[1] - position
        position = position + ahead * min(1, 0.15 / math.hypot(*ahead))
    assert step < 60


def towards(side):
    def planner(graph):
        return np.where(graph.moves >= 0, side * graph.nodes[graph.moves, 0], -9999).argmax()

    return planner


@slow
@pytest.mark.parametrize("side", [-1, 1])
def test_a_planner_in_python_chooses_the_way(side):
    explorer = Explorer(mars_jax.PythonPolicy(towards(side)))
    assert side * (drive(HALL, (6, 1.5), explorer, seconds=range(2)).places[-1, 0] - 6) > 2


@slow
@pytest.mark.parametrize("name", ["frontier", "tour", "scout"])
def test_the_shipped_planners_finish(name):
    trip = drive(HALL, (5, 1.5), Explorer(getattr(agents, name)))
    assert trip.statuses[-1] == "finished" and trip.metres < 35
    assert trip.places[:, 0].min() < 1 and trip.places[:, 0].max() > 11


@slow
def test_a_planner_sees_the_live_frontiers_alone():
    graphs = []

    def watching(graph):
        graphs.append(graph)
        return graph.towards(graph.utility.argmax())

    specked = changed(HALL, np.s_[20:28, 100:108], -1)
    Explorer(mars_jax.PythonPolicy(watching)).plan(OccupancyGrid(specked, CELL), (6, 1.5))
    graph = graphs[0]
    columns = np.nonzero(graph.blocks == 3)[1] * graph.block
    metres = (columns - graph.nodes[graph.current, 0]) * CELL
    assert abs(abs(metres) - 5).max() < 0.5 and metres.min() < 0 < metres.max()


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"field_of_view": 0}, "field_of_view"),
        ({"goal_tolerance_m": -1}, "goal_tolerance_m"),
        ({"free_thresh": 25}, "free_thresh must be from 0 to 1"),
        ({"occupied_thresh": 0.3}, "must not be above occupied_thresh"),
    ],
)
def test_a_bad_option_is_named(keywords, error):
    with pytest.raises(ValueError, match=error):
        Explorer(agents.utility, **keywords)


@pytest.mark.parametrize(
    ("grid", "position", "time", "error"),
    [
        (CORRIDOR, (-3, 1, 0), 1, "off the map"),
        (CORRIDOR, (1, math.inf, 0), 1, "finite"),
        (CORRIDOR, (1, 1, 1, 1), 1, "x, y, yaw"),
        (CORRIDOR, (1, 0.5), 1, "must have a yaw"),
        (CORRIDOR, (1, 0.5, 0), math.nan, "time must be"),
        (CORRIDOR.values, (1, 0.5, 0), 1, "must be a mars_jax.OccupancyGrid"),
        (OccupancyGrid(room(9, 9), 1.0), (1, 1, 0), 1, "spacing_m must be"),
        (OccupancyGrid(room(9, 9), 1e-6), (0, 0, 0), 1, "resolution must be"),
        (OccupancyGrid(room(9, 5000), CELL), (1, 0.2, 0), 1, "the most is 4,096 cells"),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(grid, position, time, error, tmp_path):
    explorer = Explorer(agents.utility, field_of_view=87)
    explorer.plan(CORRIDOR, (9.5, 0.55, 0), time=0)
    explorer.save(tmp_path / "before")
    with pytest.raises(ValueError, match=error):
        explorer.plan(grid, position, time)
    explorer.save(tmp_path / "after")
    assert (tmp_path / "before").read_text() == (tmp_path / "after").read_text()
