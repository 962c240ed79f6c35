"""Planning on a robot's map."""

import itertools
import math
import pickle

import numpy as np
import pytest
from helpers import DATA, KEY, rooms_with_a_tight_passage, small_building
from scipy import ndimage
from test_compilations import compilations

import mars_jax
from mars_jax import Explorer, OccupancyGrid, agents
from mars_jax.core.policy import bind

slow = pytest.mark.slow
CELL = 0.1


def two_rooms(open_to_the_right=True):
    """A door at x = 3 m leads to a room whose far side is unknown."""
    values = np.zeros((40, 70), np.int8)
    values[[0, -1]] = values[:, [0, 30]] = 100
    values[16:24, 30] = 0
    values[:, 66:] = -1 if open_to_the_right else 100
    return values


def explorer_of(planner=agents.utility):
    return Explorer(planner, lidar_range_m=4)


def drive(explorer, grid, position, steps=40):
    """The goals of a robot that reaches each, on a map that stays as it is."""
    goals = []
    for _ in range(steps):
        plan = explorer.plan(grid, position)
        if plan.finished:
            break
        position = plan.goal
        goals.append(position)
    return goals


@slow
@pytest.mark.parametrize("name", ["utility", "scout"])
@pytest.mark.parametrize("is_tight", [False, True])
def test_on_the_games_known_map_it_makes_the_games_moves(name, is_tight):
    env = small_building()
    policy = bind(getattr(agents, name), env.game)
    explorer = explorer_of(getattr(agents, name))
    level = rooms_with_a_tight_passage() if is_tight else env.sample_level(KEY)
    seen, state = env.reset_level(level)
    memory = policy.memory
    while not state.done:
        grid = OccupancyGrid(np.int8([-1, 0, 100])[np.asarray(env.known_map(state))], CELL)
        plan = explorer.plan(grid, (np.asarray(state.position) + 0.5) * CELL)
        action, memory = policy.step(KEY, seen, memory)
        seen, state, *_ = env.step_env(KEY, state, action)
        assert plan.goal == pytest.approx(tuple((np.asarray(state.position) + 0.5) * CELL))
    assert state.time > 10


@slow
@pytest.mark.parametrize("yaw", [0, 2])
def test_the_goal_holds_on_the_way_and_the_path_keeps_clear_as_the_map_shifts(yaw):
    values = two_rooms()
    frame = OccupancyGrid(values, CELL, (5, -3, yaw)).frame
    clearance = ndimage.distance_transform_edt(values == 0)
    explorer = explorer_of()
    random = np.random.default_rng(0)
    position = frame.middle_of((8, 6))
    explorer.plan(OccupancyGrid(values, CELL, (5, -3, yaw)), position)
    goals = []
    for step in range(400):
        top, left = random.integers(0, 60, 2)
        grown = np.pad(values, ((top, 3), (left, 9)), constant_values=-1)
        origin = *frame.middle_of((-left - 0.5, -top - 0.5)), yaw
        with compilations() as compiled:
            plan = explorer.plan(OccupancyGrid(grown, CELL, origin), position)
        assert step < 30 or len(compiled) < 2
        if plan.finished:
            break
        if goals and plan.goal != pytest.approx(goals[-1]):
            assert math.dist(position, goals[-1]) <= 0.2
        goals.append(plan.goal)
        for start, end in itertools.pairwise(plan.path):
            x, y = frame.cell_of(np.linspace(start, end, 20)).T
            assert clearance[y, x].min() >= 2
        ahead = plan.path[1] - position
        position = position + ahead * min(1, 0.15 / max(1e-9, math.hypot(*ahead)))
    assert plan.finished and frame.to_cells(goals)[:, 0].max() > 55


@slow
def test_it_gives_up_finishes_and_survives_bad_calls():
    grid = OccupancyGrid(two_rooms(), CELL)
    explorer = explorer_of()
    goal = explorer.plan(grid, (0.15, 0.15)).goal  # Too near two walls.
    for bad, error in [((-1, 1), "off the map"), ((1, math.inf), "finite"), ((1, 1, 1), "x, y")]:
        with pytest.raises(ValueError, match=error):
            explorer.plan(grid, bad)
    with pytest.raises(ValueError, match="lidar_range_m must be"):
        explorer.plan(OccupancyGrid(two_rooms(), 1.0), (1, 1))
    assert explorer.plan(grid, (0.15, 0.15)).goal == goal

    explorer.give_up(goal)
    assert all(math.dist(other, goal) > 0.4 for other in drive(explorer, grid, (0.15, 0.15)))
    plan = explorer_of().plan(OccupancyGrid(two_rooms(open_to_the_right=False), CELL), (1, 1))
    assert plan.finished and plan.goal == (1, 1) and plan.path.tolist() == [[1, 1]]


@slow
def test_free_ground_at_the_grids_edge_is_a_frontier():
    cropped = two_rooms()[:, :66][:, ::-1]
    assert min(drive(explorer_of(), OccupancyGrid(cropped, CELL), (6, 1)))[0] < 2


@slow
def test_a_restored_explorer_goes_on_and_a_planner_may_be_plain_python(tmp_path):
    grid = OccupancyGrid(two_rooms(), CELL)
    whole = drive(explorer_of(), grid, (1, 1))
    first = explorer_of()
    half = drive(first, grid, (1, 1), 5)
    first.save(tmp_path / "state.json")
    second = explorer_of()
    second.restore(tmp_path / "state.json")
    for explorer in second, pickle.loads(pickle.dumps(first)):
        assert half + drive(explorer, grid, half[-1]) == whole

    def rightmost(graph):
        return np.where(graph.moves >= 0, graph.nodes[graph.moves, 0], -1).argmax()

    assert explorer_of(mars_jax.PythonPolicy(rightmost)).plan(grid, (1, 1)).goal[0] > 2


def test_a_stored_state_opens_and_a_damaged_one_is_named(tmp_path):
    explorer = explorer_of()
    explorer.restore(DATA / "explorer_v1.json")
    explorer.save(tmp_path / "again.json")
    text = (DATA / "explorer_v1.json").read_text()
    assert (tmp_path / "again.json").read_text() == text
    (tmp_path / "cut.json").write_text(text[:50])
    with pytest.raises(ValueError, match=r"cut\.json is damaged"):
        explorer.restore(tmp_path / "cut.json")
