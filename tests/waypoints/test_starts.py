"""Where the rover starts in a building, and how much of the map then counts."""

import jax
import numpy as np
import pytest
from helpers import BUILDING, KEY, hall_with_a_closet, small_building
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import mars_jax
from mars_jax import Level, Outcome, agents

pytestmark = pytest.mark.slow

SIDE = 132


def loaded(folder, walls, **options):
    """As a user gets it: from a picture, which names no start."""
    Image.fromarray(~walls).save(folder / "plan.png")
    return mars_jax.load_map(folder / "plan.png", metres_per_cell=0.1, **options)


def start_on(level):
    return small_building().reset_level(level.padded_to((96, 132)))[1].position.tolist()


def test_a_default_start_leaves_a_closet_and_a_given_one_stays(tmp_path):
    walls = hall_with_a_closet()
    level = loaded(tmp_path, walls)
    assert level.start.tolist() == [2, 2]
    for same in level, mars_jax.stack_levels([level])[0], level.replace(obstacles=walls):
        assert start_on(same)[0] > 19
    for given_start in level.replace(start=(2, 2)), loaded(tmp_path, walls, start=(2, 2)):
        assert start_on(given_start) == [2, 2]

    drawn = np.where(walls, "#", ".")
    drawn[2, 2] = "@"
    (tmp_path / "plan.txt").write_text("\n".join(map("".join, drawn)))
    assert start_on(mars_jax.load_map(tmp_path / "plan.txt", metres_per_cell=0.1)) == [2, 2]


def test_a_start_that_is_given_to_make_stays_too(tmp_path):
    levels = [loaded(tmp_path, hall_with_a_closet())]
    assert small_building(levels=levels, start=(8, 8)).reset(KEY)[1].position.tolist() == [8, 8]


def test_a_default_start_that_leads_into_the_largest_region_stays(tmp_path):
    assert start_on(loaded(tmp_path, hall_with_a_closet(door=8))) == [2, 2]


def test_the_largest_free_region_is_passed_over_if_the_rover_does_not_fit_in_it(tmp_path):
    walls = np.ones((96, 132), bool)
    walls[1:95:4, 1:90] = walls[2:95:4, 1:90] = walls[1:95, 1] = False  # A comb of cracks.
    walls[30:60, 100:130] = False
    level = loaded(tmp_path, walls)
    assert level.start.tolist() == [1, 1] and start_on(level)[0] >= 100
    assert small_building(levels=[level], start="random").reset(KEY)[1].position[0] >= 100


def test_a_level_without_a_start_begins_inside_its_building():
    walls = np.pad(np.pad(np.zeros((50, 60), bool), 2, constant_values=True), 20)
    x, y = start_on(Level(walls).with_scale(0.1, 0.1))
    assert 22 <= x < 82 and 22 <= y < 72


def test_the_hall_is_explored_and_the_map_keeps_its_fingerprint(tmp_path):
    level = loaded(tmp_path, hall_with_a_closet())
    levels = {"default": level, "closet": level.replace(start=(8, 8))}
    hall, closet = mars_jax.evaluate(agents.utility, env=small_building(), levels=levels).rows()
    assert hall["termination"] == "exploration_complete" and hall["area_m2"] > 90
    assert closet["start"] == "x8 y8" and closet["area_m2"] < 2
    assert hall["map"] == closet["map"]


def rough_building(random):
    """Rooms and doors with ragged walls, and cracks and closets where a first free cell falls."""
    walls = np.ones((100, 110), bool)
    walls[16:96, 4:106] = False
    row, column = random.integers(45, 70), random.integers(35, 75)
    walls[row : row + 3] = walls[:, column : column + 3] = True
    for x in random.integers(6, column - 16), random.integers(column + 5, 90):
        walls[row : row + 3, x : x + 14] = False
    y = random.integers(18, row - 16)
    walls[y : y + 14, column : column + 3] = False
    for _ in range(3):
        x, y = random.integers(3, 95), random.integers(1, 4)
        walls[y : y + random.integers(2, 11), x : x + random.integers(2, 12)] = False
        walls[y:17, x : x + random.integers(1, 3)] = False
    beside_a_wall = ndimage.binary_dilation(walls) & ndimage.binary_dilation(~walls)
    walls ^= beside_a_wall & (random.random(walls.shape) < 0.25)
    return np.pad(walls, 1, constant_values=True)


def variants_of(walls, random):
    """Turned and mirrored in all eight ways, and some padded with wall or with open ground."""
    for number in range(8):
        turned = np.rot90(walls[::-1] if number > 3 else walls, number)
        margins = random.integers(1, 10, (2, 2)) * (number % 3 > 0)
        yield np.pad(turned, margins, constant_values=number % 3 == 1)


@pytest.mark.parametrize("radius_m", [0.1, 0.2, 0.35])
def test_utility_wins_a_rough_building_however_it_lies(tmp_path, radius_m):
    env = mars_jax.make(BUILDING, grid_size=SIDE, lidar_range_m=4, radius_m=radius_m)

    @jax.jit
    def played(state):
        def move(state):
            return env.step_env(KEY, state, agents.utility(KEY, state.graph))[1]

        return jax.lax.while_loop(lambda state: ~state.done, move, state)

    @settings(max_examples=12, phases=[Phase.generate])
    @given(st.integers(0, 2**32))
    def check(seed):
        random = np.random.default_rng(seed)
        floors = []
        for walls in variants_of(rough_building(random), random):
            level = loaded(tmp_path, walls).padded_to(env.game.shape)  # One shape compiles once.
            last = played(env.reset_level(level)[1])
            assert last.outcome == Outcome.EXPLORATION_COMPLETE
            floors.append(int(last.progress()[0]))
        assert 3000 < 0.98 * max(floors) <= min(floors)

    check()
