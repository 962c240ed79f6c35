"""A team's rows, tables, figures and replays go by its longest path."""

import numpy as np
import pytest
from helpers import DRONES, KEY, small_building
from PIL import Image

import mars_jax
from mars_jax import Results, agents
from mars_jax.evaluation.playing import letters
from mars_jax.variants.rovers.drawing import COLORS

slow = pytest.mark.slow


def test_an_action_is_two_letters_if_there_are_too_many_for_one():
    game = mars_jax.make(DRONES, num_rovers=2).game
    actions = np.array([[0, 37], [863, 10]])
    assert letters.as_letters(actions, game) == "UUnz/DDUa"
    np.testing.assert_array_equal(letters.as_actions("UUnz/DDUa", game), actions)
    assert letters.count("UUnz/DDUa", game) == 2
    for bad in "UUn/DDU", "oU/UU", "U!/UU", "Ué/UU":
        with pytest.raises(ValueError, match="pairs of one of"):
            letters.as_actions(bad, game)


def test_a_table_ranks_by_the_longest_path_and_not_by_the_sum():
    def made_up(longest, total):
        row = {"task": "a", "tier": "maps", "return": 0, "termination": "exploration_complete"}
        row |= {"measures": "success longest_path_cells path_cells moves coverage return"}
        row |= {"longest_path_cells": longest, "longest_path_m": longest, "steps": 9}
        return Results([row | {"path_cells": total, "path_m": total, "coverage": 1}])

    table = mars_jax.table({"even": made_up(30, 60), "uneven": made_up(40, 50)})
    assert {x.measure: x.best for x in table.lines} == {"success": [], "longest_path_m": ["even"]}


@pytest.fixture
def image(tmp_path):
    greys = np.full((500, 500), 127, np.uint8)
    greys[25:150, 75:400] = greys[25:300, 350:400] = 195
    greys[75:100, 125:150] = 208
    Image.fromarray(greys).save(tmp_path / "1.png")
    return tmp_path / "1.png"


@slow
def test_the_commands_go_from_an_image_to_rows_figures_and_a_replay(cli, image, tmp_path):
    game = "--env", DRONES, "--map", image, "--agent", "coordinated"
    path = tmp_path / "rows.csv"
    status, _, error = cli(
        "eval", *game, "--milestone", 0.9, "--episodes", 2, "--moves", "--out", path
    )
    assert status == 0, error
    results = Results.load(path)
    for row in results.rows():
        assert (row["start"], row["cell_metres"]) == ("x73 y38", [0.4, 0.4])
        assert row["path_m"] / 4 <= row["longest_path_m"] < row["path_m"] / 2
        assert row["longest_path_m"] == pytest.approx(0.4 * row["longest_path_cells"])
        assert row["distances"][-1] == pytest.approx(row["longest_path_m"])
        assert row["distances"][row["moves_to_90"]] == pytest.approx(row["longest_path_m_to_90"])
    assert len({row["moves"] for row in results.rows()}) == 2
    assert mars_jax.plot(results).axes[0].get_xlabel() == "longest path (m)"

    status, _, error = cli("replay", path, "--map", image)
    assert status == 0, error
    Results([row | {"longest_path_m": 1} for row in results.rows()]).save(path)
    status, out, _ = cli("replay", path, "--map", image)
    assert status == 1 and "as its longest_path_m" in out

    for command, name in ("routes", "routes.png"), ("record", "film.gif"):
        status, _, error = cli(command, *game, "--out", tmp_path / name)
        assert status == 0, error
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames > 5


@slow
@pytest.mark.parametrize("rules", [{"num_rovers": 2}, {"field_of_view": 90}], ids=str)
def test_rows_of_a_building_replay(cli, rules, tmp_path):
    env = small_building(max_steps=12, **rules)
    options = {"episodes": 2, "record_moves": True, "curves": True}
    mars_jax.evaluate(agents.utility, env=env, **options).save(tmp_path / "rows.jsonl")
    status, out, error = cli("replay", tmp_path / "rows.jsonl")
    assert status == 0 and "longest_path_m" in out, error


@slow
def test_a_picture_shows_each_rovers_cone():
    env = mars_jax.make(DRONES)
    level = mars_jax.Level(np.zeros((250, 250), bool), (50, 50))
    _, state = env.reset_level(level, starts=[(50, 50), (200, 50), (50, 200), (200, 200)])
    picture = env.render(state, render_mode="world", scale=2)
    for (x, y), color in zip(2 * np.array(state.positions), COLORS, strict=False):
        has_color = (picture == color).all(2)
        assert has_color[y - 52 : y - 46, x].any() and not has_color[y + 15 : y + 52, x].any()
    assert env.render(state).count("@") == 4 and "Facing: 270°" in env.render(env.reset(KEY)[1])
