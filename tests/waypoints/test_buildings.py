"""The game in metres."""

import re

import chex
import jax
import numpy as np
import pytest
from helpers import (
    BUILDING,
    DUNGEON,
    KEY,
    rooms_with_a_tight_passage,
    ros_map,
    small_building,
    whole_graph,
)
from scipy import ndimage
from test_compilations import compilations
from waypoint_oracle import line

import mars_jax
from mars_jax import Outcome, agents
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import morphology
from mars_jax.variants.waypoints.scanner import Scanner

slow = pytest.mark.slow


def with_room(free, radius):
    return ndimage.distance_transform_edt(np.pad(free, 1))[1:-1, 1:-1] > radius


def play(env, state, agent=agents.utility):
    """Each state after the first, to the end."""
    while not state.done:
        _, state, *_ = env.step_env(KEY, state, agent(KEY, state.graph))
        yield state


@pytest.mark.parametrize("radius", [0, 1, 1.5, 2.9, 4, 7])
def test_erosion_is_by_a_true_disc(radius):
    free = np.random.default_rng(0).random((50, 70)) > 0.004
    eroded = morphology.erode_by_disc(bitmap.pack(free), radius)
    np.testing.assert_array_equal(bitmap.unpack(eroded, 70), with_room(free, radius))


def test_the_rays_leave_no_gap_and_stop_at_the_first_cell_of_a_wall():
    walls = np.zeros((150, 150), bool)
    walls[:, 100:] = True
    seen = jax.jit(Scanner(60), static_argnums=2)(
        bitmap.pack(walls), np.int32([70, 50]), (150, 150)
    )
    seen = np.asarray(bitmap.unpack(seen, 150))
    y, x = np.indices(walls.shape)
    in_range = np.hypot(x - 70, y - 50) <= 60
    np.testing.assert_array_equal(seen, in_range & (x <= 100))


@slow
@pytest.mark.parametrize("seed", [0, 1, "tight"])
def test_utility_wins_keeps_its_radius_clear_and_sees_the_whole_maps_graph(seed):
    env = small_building()
    is_tight = seed == "tight"
    level = rooms_with_a_tight_passage() if is_tight else env.sample_level(jax.random.key(seed))
    _, before = env.reset_level(level)
    passable = with_room(~np.asarray(level.obstacles), 2)

    whole = jax.jit(lambda state: whole_graph(env.game.layout, state, state.position))
    stones = 0
    for state in play(env, before):
        known = with_room(np.asarray(env.known_map(before)) == mars_jax.Cell.FREE, 2)
        assert all(known[y, x] for x, y in line(before.position.tolist(), state.position.tolist()))
        chex.assert_trees_all_equal(whole(state), state.graph)
        stones += state.graph.known[env.game.layout.stone]
        before = state
    assert stones or not is_tight
    assert state.outcome == Outcome.EXPLORATION_COMPLETE
    regions, _ = ndimage.label(passable)
    reachable = regions == regions[level.start[1], level.start[0]]
    assert state.coverage == pytest.approx(np.asarray(state.explored)[reachable].mean())


@slow
@pytest.mark.parametrize("name", ["frontier", "tour", "scout"])
@pytest.mark.in_ci("scout")
def test_every_planner_gets_through_a_tight_passage(name):
    levels = [rooms_with_a_tight_passage()]
    (row,) = mars_jax.evaluate(getattr(agents, name), env=small_building(), levels=levels).rows()
    assert row["termination"] == "exploration_complete"


@slow
def test_a_corner_is_left_and_a_crack_is_not_started_in():
    env = small_building()
    walls = np.ones(env.game.shape, bool)
    walls[40:90, 10:110] = walls[5:40, 50] = False
    corner, crack = (mars_jax.Level(walls, at).with_scale(0.1, 0.1) for at in [(10, 40), (50, 5)])
    _, state = env.reset_level(corner)
    assert state.position.tolist() == [10, 40]
    assert list(play(env, state))[-1].outcome == Outcome.EXPLORATION_COMPLETE
    _, state = env.reset_level(crack)
    assert state.position[1] in (41, 42) and env.action_mask(state).any()


@slow
def test_it_ends_when_nothing_is_left_to_see_or_the_budget_is_spent():
    env = small_building()
    _, first = env.reset_level(env.sample_level(KEY))
    sealed = first.replace(counted_bits=bitmap.pack(np.ones(env.game.shape, bool)))
    *_, last = play(env, sealed)
    assert last.outcome == Outcome.NOTHING_LEFT and last.terminated

    (row,) = mars_jax.evaluate(agents.utility, env=small_building(max_path_m=5), episodes=1).rows()
    assert row["termination"] == "max_path" and 2 < row["path_m"] <= 5
    assert row["path_m"] == pytest.approx(row["path_cells"] / 10)


@slow
def test_each_map_is_played_at_its_own_scale(tmp_path):
    levels = {
        name: mars_jax.load_map(ros_map(tmp_path / f"{name}.yaml", 30, metres, (40, 60)))
        for name, metres in {"fine": 0.1, "coarse": 0.2}.items()
    }
    results = mars_jax.evaluate(agents.utility, env_id=BUILDING, levels=levels, curves=True)
    for row, metres in zip(results.rows(), (0.1, 0.2), strict=True):
        assert row["termination"] == "exploration_complete"
        assert row["path_m"] == pytest.approx(metres * row["path_cells"])
        assert row["distances"][-1] == pytest.approx(row["path_m"])
    assert list(results.summary()) == ["levels"]


@slow
@pytest.mark.parametrize("name", ["frontier", "utility", "tour", "scout"])
@pytest.mark.in_ci("tour", "scout")
def test_maps_of_many_sizes_share_a_loop_and_each_plays_as_it_does_alone(name):
    random = np.random.default_rng(0)
    shapes = {"open": (61, 103), "tall": (125, 40), "wide": (30, 127)}
    levels = {
        label: mars_jax.Level(random.random(shape) < 0.004).with_scale(0.1, 0.1)
        for label, shape in shapes.items()
    }

    def rows_of(levels):
        options = {"episodes": 3, "record_moves": True, "start": "random", "lidar_range_m": 3}
        return mars_jax.evaluate(
            getattr(agents, name), env_id=BUILDING, levels=levels, **options
        ).rows()

    with compilations() as compiled:
        together = rows_of(levels)
    assert sum("_play_chunk" in each for each in compiled) == 1
    assert together[:3] == rows_of({"open": levels["open"]})
    assert min(row["steps"] for row in together) > 5


@pytest.mark.parametrize("env_id", [BUILDING, DUNGEON])
def test_the_grids_keywords_are_none_of_theirs(env_id):
    assert not hasattr(mars_jax.make(env_id).config, "aperture_size")
    with pytest.raises(ValueError, match="unknown keyword 'aperture_size'"):
        mars_jax.make(env_id, aperture_size=5)


def test_a_map_needs_a_scale_and_the_envs_own(tmp_path):
    bare = mars_jax.Level(np.zeros((50, 50)))
    with pytest.raises(ValueError, match=r"no scale.*metres_per_cell"):
        mars_jax.evaluate(agents.utility, env_id=BUILDING, levels=[bare])
    with pytest.raises(ValueError, match="no scale"):
        mars_jax.make(BUILDING).reset_level(bare)
    with pytest.raises(ValueError, match=r"are 0.05 m, but those of the environment 0.1 m"):
        mars_jax.make(BUILDING).reset_level(bare.with_scale(0.05, 0.05))
    with pytest.raises(ValueError, match="square cells"):
        mars_jax.make(BUILDING, levels=[bare.with_scale(0.05, 0.1)])
    (tmp_path / "a.txt").write_text("..\n..")
    level = mars_jax.load_map(tmp_path / "a.txt", metres_per_cell=0.05)
    assert mars_jax.make(BUILDING, levels=[level]).game.sensor.reach == 200
    assert mars_jax.make(BUILDING, levels=[bare], metres_per_cell=0.2).game.sensor.reach == 50


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lidar_range_m": 50}, "lidar_range_m must be from 20 to 400 cells"),
        ({"radius_m": 4}, "radius_m must be from 0 to 32 cells"),
        ({"spacing_m": 0.2, "grid_size": 2048}, "1,048,576 nodes"),
        ({"grid_size": 2049}, "from 2 to 2048"),
        ({"spacing_m": 6}, "see no node"),
    ],
)
def test_what_lies_past_the_limits_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        mars_jax.make(BUILDING, **keywords)


@pytest.mark.parametrize("env_id", [BUILDING, DUNGEON, "MarsExplorer-Rooms-v0"])
def test_a_wrong_keyword_is_offered_only_those_that_work(env_id):
    with pytest.raises(ValueError, match="unknown keyword 'slipp'") as error:
        mars_jax.make(env_id, slipp=0.1)
    offered = set(re.findall(r"\w+", str(error.value).removeprefix("unknown keyword")))
    assert "coverage_goal" in offered
    assert offered.isdisjoint(mars_jax.make(env_id).config.idle_keywords())
    assert ("slip" in offered) == (env_id not in (BUILDING, DUNGEON))
