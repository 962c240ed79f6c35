"""MarsWaypoints-Drones-v0 against a plain statement of its rules."""

import jax
import numpy as np
import pytest
from drone_oracle import Drones
from helpers import DRONES, KEY
from PIL import Image
from scipy import ndimage

import mars_jax


@pytest.mark.parametrize(
    "rules",
    [
        {},
        pytest.param({"num_rovers": 16, "field_of_view": 87}, marks=pytest.mark.slow),
        pytest.param({"num_rovers": 1, "lidar_range_m": 11}, marks=pytest.mark.slow),
        pytest.param({"num_rovers": 2, "field_of_view": 360}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_random_play_follows_the_rules_cell_for_cell(rules):
    env = mars_jax.make(DRONES, **rules)
    config = env.config
    random = np.random.default_rng(0)
    losers = empty_slots = 0
    for key in jax.random.split(KEY, 3):
        level = jax.device_get(env.sample_level(key))
        _, state = env.reset(key)
        start, starts = level.start.tolist(), state.positions.tolist()
        plain = Drones(level.obstacles, start, starts, config.field_of_view, config.lidar_range_m)
        for _ in range(12):
            np.testing.assert_array_equal(state.explored, plain.seen)
            moves = [[end or (-1, -1) for end in plain.moves(at)] for at in plain.positions]
            np.testing.assert_array_equal(env.move_targets(state).reshape(-1, 24, 2), moves)

            slots = random.integers(24, size=len(starts))
            faces = random.integers(36, size=len(starts))
            action = 36 * slots + faces
            if config.field_of_view == 360:
                action, faces = slots, np.full_like(faces, 27)
            has_empty = any(moves[i][slot][0] < 0 for i, slot in enumerate(slots))
            empty_slots += has_empty
            losers += plain.step(slots, 10 * faces)
            _, state, reward, _, _ = env.step_env(key, state, action.reshape(env.game.action_shape))

            assert (reward == -1) == has_empty
            np.testing.assert_array_equal(state.positions, plain.positions)
            np.testing.assert_array_equal(state.headings, plain.headings)
            np.testing.assert_allclose(0.4 * state.paths, plain.paths, rtol=1e-5)
    assert empty_slots and (losers or config.num_rovers < 4)


def cell_of(side):
    """A map that is all wall but for a square of floor, with its start in the corner."""
    walls = np.ones((250, 250), bool)
    walls[100 : 100 + side, 100 : 100 + side] = False
    return mars_jax.Level(walls, (100, 100))


def test_rovers_start_on_different_random_nodes_and_share_them_if_there_are_too_few():
    env = mars_jax.make(DRONES)
    drawn = set()
    for key in jax.random.split(KEY, 4):
        graphs, state = env.reset_level(cell_of(60), key=key)
        cells = set(map(tuple, state.positions.tolist()))
        assert len(cells) == 4 and all(np.hypot(x - 100, y - 100) < 25 for x, y in cells)
        assert (state.positions % 10 == 0).all() and (graphs.heading == 270).all()
        drawn.add(state.positions.tobytes())
    assert len(drawn) > 1

    narrow = cell_of(12).replace(start=(100, 105))
    first, second, third, fourth = env.reset_level(narrow)[1].positions.tolist()
    assert sorted([first, second]) == [[100, 105], [110, 105]]
    assert [third, fourth] == [first, second]


def test_a_loser_with_no_other_move_stays():
    env = mars_jax.make(DRONES)
    narrow = cell_of(12).replace(start=(100, 105))
    _, state = env.reset_level(narrow, starts=[(100, 105)] * 4)
    _, state, _, _, _ = env.step_env(KEY, state, env.action_mask(state).argmax(1))
    assert state.positions.tolist() == [[110, 105], [100, 105], [100, 105], [100, 105]]
    assert state.paths.tolist() == [10, 0, 0, 0]


def test_it_is_won_with_more_than_the_goal_and_not_with_just_that():
    walls = np.ones((250, 250), bool)
    walls[100:109, 100:111] = walls[5, 5] = False  # 99 cells of 100 are in sight.
    env = mars_jax.make(DRONES)
    for goal, wins in (0.99, False), (0.989, True):
        params = env.default_params.replace(coverage_goal=goal)
        _, state = env.reset_level(mars_jax.Level(walls, (100, 104)), params)
        _, state, _, done, _ = env.step_env(KEY, state, np.zeros(4, int), params)
        assert state.coverage == pytest.approx(0.99) and done == wins


@pytest.mark.parametrize("bad", [-1, 864])
def test_one_invalid_action_changes_nothing(bad):
    env = mars_jax.make(DRONES)
    _, state = env.reset(KEY)
    _, after, reward, _, info = env.step_env(KEY, state, np.array([0, 0, bad, 0]))
    assert info["invalid_action"] and reward == 0
    np.testing.assert_equal(*jax.device_get([jax.tree.leaves(x) for x in (after, state)]))


@pytest.mark.parametrize(
    ("starts", "cause"),
    [
        ([(100, 100)] * 3, "each of 4 rover"),
        ([(100.0, 100.0)] * 4, "in integers"),
        ([(100, 100)] * 3 + [(90, 100)], r"\(90, 100\) is an obstacle"),
        ([(100, 100)] * 3 + [(105, 100)], r"\(105, 100\) is no node"),
        ([(100, 100)] * 3 + [(100, 250)], "the start's y"),
    ],
)
def test_bad_starts_are_refused(starts, cause):
    with pytest.raises(ValueError, match=cause):
        mars_jax.make(DRONES).reset_level(cell_of(60), starts=starts)


@pytest.mark.slow
def test_traced_starts_that_are_bad_give_a_finished_episode():
    env = mars_jax.make(DRONES)
    starts = np.array([[(100, 100)] * 3 + [last] for last in [(110, 100), (105, 100), (90, 100)]])
    _, states = jax.vmap(lambda cells: env.reset_level(cell_of(60), starts=cells))(starts)
    assert states.outcome.tolist() == [0, *[mars_jax.Outcome.INVALID_RESET] * 2]
    assert states.explored_cells[1:].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"num_rovers": 17}, "num_rovers must be"),
        ({"field_of_view": 0}, "field_of_view must be"),
        ({"lidar_range_m": 3}, "lidar_range_m must be"),
        ({"spread": True}, "spread is for the tiers"),
        ({"levels": [cell_of(60).with_scale(0.1, 0.1)]}, "0.1 m, but those of the environment 0.4"),
    ],
)
def test_bad_keywords_are_refused(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        mars_jax.make(DRONES, **keywords)


@pytest.mark.slow
def test_a_batch_under_scan_plays_and_restarts_as_each_episode_does_alone():
    env = mars_jax.make(DRONES, max_steps=3)
    keys = jax.random.split(KEY, (5, 2))

    def advance(carry, key):
        graphs, state = carry
        graphs, state, _, done, _ = env.step(key, state, mars_jax.agents.random(key, graphs))
        return (graphs, state), (state.positions, state.explored_cells, done)

    def play(keys):
        return jax.lax.scan(advance, env.reset(keys[0]), keys)[1]

    together = jax.jit(jax.vmap(play, 1))(keys)
    assert together[2][0].tolist() == [False, False, True, False, False]
    for alone, batched in zip(jax.jit(play)(keys[:, 1]), together, strict=True):
        np.testing.assert_array_equal(alone, batched[1])


def test_generated_maps_are_connected_and_have_about_as_much_floor_as_marvels():
    levels = jax.vmap(mars_jax.make(DRONES).sample_level)(jax.random.split(KEY, 20))
    free = ~np.asarray(levels.obstacles)
    assert {ndimage.label(each)[1] for each in free} == {1}
    assert 24_000 < free.sum((1, 2)).mean() < 28_000  # Its training maps have 26,000 cells.
    np.testing.assert_allclose(levels.cell_metres, 0.4)


def test_an_image_is_read_with_the_least_of_each_four_greys(tmp_path):
    greys = np.full((500, 500), 127, np.uint8)
    greys[25:150, 75:200] = 195
    greys[75:100, 125:150] = 208
    Image.fromarray(greys).save(tmp_path / "1.png")
    level = mars_jax.load_map(tmp_path / "1.png", start="marvel", cell_size=2)
    least = greys.reshape(250, 2, 250, 2).min((1, 3))
    np.testing.assert_array_equal(level.obstacles, least == 127)
    assert level.start.tolist() == np.argwhere(least == 208)[10, ::-1].tolist() == [73, 38]

    Image.fromarray(np.minimum(greys, 195)).save(tmp_path / "2.png")
    with pytest.raises(ValueError, match="no block of grey 208"):
        mars_jax.load_map(tmp_path / "2.png", start="marvel", cell_size=2)
