"""Tables, curves, figures and replays of the waypoint games tell what really happened."""

import json

import numpy as np
import pytest
from helpers import BUILDING, DUNGEON, KEY, hall_with_a_closet, small_building
from matplotlib.colors import to_rgb
from PIL import Image

import mars_jax
from mars_jax import Level, Results, agents, wrappers

slow = pytest.mark.slow
WALLS = hall_with_a_closet()
HALL = Level(WALLS, (100, 60)).with_scale(0.1, 0.1)
CLOSET = HALL.replace(start=(8, 8))
RULES = {"env_id": BUILDING, "lidar_range_m": 4}
RECORDED = {"curves": True, "milestones": [0.5, 0.9], "record_moves": True}


@pytest.fixture(scope="module")
def played():
    levels = {"hall": HALL, "closet": CLOSET}
    return mars_jax.evaluate(agents.utility, levels=levels, **RULES, **RECORDED).rows()


def made_up(hops, length, **more):
    """A dungeon's row, in which coverage grows evenly over so many equal moves."""
    row = {"task": "a", "tier": "maps", "return": 0, "termination": "exploration_complete"}
    row |= {"measures": "success path_cells moves coverage return", "step_limit": 128}
    row |= {"steps": hops, "path_cells": length, "coverage": 1}
    row |= {"moves_to_90": round(0.9 * hops), "path_cells_to_90": 0.9 * length}
    row |= {"curve": np.linspace(0, 1, hops + 1).tolist()}
    return Results([row | {"distances": np.linspace(0, length, hops + 1).tolist()} | more])


def best_of(table):
    return {line.measure: line.best for line in table.lines}


def curves_of(figure):
    return {x.get_label(): x.get_xydata() for x in figure.axes[0].lines}


def test_long_hops_do_not_lead_a_table_or_a_plot():
    sides = {"leaper": made_up(10, 900), "walker": made_up(30, 600)}
    assert best_of(mars_jax.table(sides)) == {
        "success": [],
        "path_cells": ["walker"],
        "path_cells_to_90": ["walker"],
        "reached_90": [],
    }
    assert not any(best_of(mars_jax.table(sides, measures=["moves", "moves_to_90"])).values())

    figure = mars_jax.plot(sides)
    assert figure.axes[0].get_xlabel() == "distance driven (cells)"
    lines = curves_of(figure)
    assert np.interp(300, *lines["leaper"].T) == pytest.approx(1 / 3)
    assert np.interp(300, *lines["walker"].T) == pytest.approx(1 / 2)
    assert curves_of(mars_jax.plot(sides, against="moves"))["leaper"][5].tolist() == [5, 0.5]


def test_giving_up_early_does_not_lead_at_a_milestone():
    lost = {"moves_to_90": None, "path_cells_to_90": None, "termination": "nothing_left"}
    table = mars_jax.table({"quitter": made_up(2, 50, **lost), "walker": made_up(30, 600)})
    assert best_of(table)["path_cells_to_90"] == ["walker"] and "whole path" in repr(table)


def test_where_nobody_wins_coverage_is_shown_and_no_tie_is_marked():
    sides = {
        name: made_up(10, 100, termination="max_path", coverage=coverage)
        for name, coverage in {"a": 0.4, "b": 0.6}.items()
    }
    best = best_of(mars_jax.table(sides))
    assert (best["success"], best["coverage"], best["path_cells"]) == ([], ["b"], [])


@pytest.mark.parametrize("older", [False, True])
def test_a_row_of_no_coverage_leaves_the_other_curves_whole(older):
    def in_metres(results, area):
        (row,) = results.rows()
        areas = {} if older else {"areas": [area * share for share in row["curve"]]}
        return Results([row | {"path_m": row["path_cells"], "area_m2": area} | areas])

    stuck = in_metres(made_up(1, 0, coverage=0, curve=[0, 0]), 0)
    figure = mars_jax.plot({"stuck": stuck, "walker": in_metres(made_up(30, 60), 80)}, metres=True)
    assert curves_of(figure)["walker"][-1] == pytest.approx([66, 80], rel=0.01)
    assert ("counts for coverage" in figure.axes[0].get_ylabel()) == older


def test_milestones_come_back_from_a_file_of_mixed_rows(tmp_path):
    (reached,) = made_up(10, 900, path_m=90, path_m_to_90=81.5).rows()
    (short,) = made_up(2, 50, task="b", moves_to_90=None, path_cells_to_90=None).rows()
    older = {name: x for name, x in reached.items() if "path" not in name or "_to_" not in name}
    rows = [reached, short, older | {"task": "c"}]
    Results(rows).save(tmp_path / "rows.csv")
    assert Results.load(tmp_path / "rows.csv").rows() == rows


@slow
def test_a_milestone_has_the_length_driven_to_it(played):
    hall, _ = played
    for percent in 50, 90:
        metres = hall["distances"][hall[f"moves_to_{percent}"]]
        assert 0 < hall[f"path_m_to_{percent}"] == pytest.approx(metres)
        assert hall[f"path_cells_to_{percent}"] == pytest.approx(10 * metres)


@slow
def test_a_dungeon_needs_no_scale_for_its_lengths(cli, tmp_path):
    rows = tmp_path / "rows.csv"
    assert cli("eval", "--env", DUNGEON, "--episodes=1", "--milestone=0.9", "--out", rows)[0] == 0
    (row,) = Results.load(rows).rows()
    assert row["path_cells_to_90"] == pytest.approx(row["distances"][row["moves_to_90"]])
    assert "path_cells_to_90" in cli("table", rows)[1] and "path_m_to_90" not in row
    for options, label in ([], "distance driven (cells)"), (["--against=moves"], "moves"):
        assert cli("plot", rows, *options, "--out", tmp_path / "plot.svg")[0] == 0
        assert f"<!-- {label} -->" in (tmp_path / "plot.svg").read_text(encoding="utf-8")


@slow
def test_the_area_is_all_the_floor_that_was_seen(played):
    hall, _ = played
    env = small_building()
    seen, state = env.reset_level(HALL)
    while not state.done:
        seen, state, *_ = env.step_env(KEY, state, agents.utility(KEY, seen))
    floor = (env.known_map(state) == mars_jax.Cell.FREE).sum() / 100
    assert hall["mapped_m2"] == pytest.approx(floor) and floor > 1.05 * hall["area_m2"]
    curve = curves_of(mars_jax.plot(Results([hall]), metres=True))["policy"]
    assert curve[-1, 1] == pytest.approx(floor)


@slow
def test_every_report_says_how_little_of_the_map_counted(played):
    hall, closet = (Results([row]) for row in played)
    assert played[1]["termination"] == "exploration_complete"
    assert played[1]["counted_share"] == pytest.approx(120 / (120 + 88 * 106), rel=0.05)
    note = "only 1.3% of closet counted"
    caption = mars_jax.plot(closet).get_supxlabel()
    for report in closet, mars_jax.table(closet), mars_jax.compare(closet, closet), caption:
        assert note in " ".join(str(report).split())
    assert "counted" not in repr(hall)


def test_so_do_the_grid_and_the_text_tool():
    walls = np.zeros((6, 10), bool)
    walls[:, 2] = True
    level = Level(walls, (0, 0))
    results = mars_jax.evaluate(agents.frontier, levels={"cell": level})
    assert "only 22.2% of cell counted" in repr(results)
    assert mars_jax.TextEpisode(level).row()["counted_share"] == results.rows()[0]["counted_share"]


@slow
def test_replay_checks_every_score(played, cli, tmp_path):
    Image.fromarray(~WALLS).save(tmp_path / "plan.png")
    hall, _ = played
    edits = {
        "termination": "max_path",
        "path_m": 0.5,
        "path_cells": 5,
        "coverage": 0.5,
        "steps": 99,
    }
    edits |= {"area_m2": 1, "mapped_m2": 1, "moves_to_90": 99, "path_m_to_90": 0.5}
    edits |= {name: hall[name][::-1] for name in ("curve", "distances", "areas")}
    rows = [*played, *(hall | {name: value} for name, value in edits.items())]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    plan = "--map", tmp_path / "plan.png", "--metres-per-cell=0.1"
    status, out, _ = cli("replay", tmp_path / "rows.jsonl", *plan)
    assert status == 1 and out.endswith("12 of 14 claimed results differ.\n")
    for line, name in zip(out.splitlines()[-13:-1], edits, strict=True):
        assert name in line.partition("claims")[2] and ";" not in line


def shades_in(figure):
    pixels = np.asarray(figure.axes[0].images[0].get_array())
    legend = figure.legends[0]
    return {
        label.get_text(): np.isclose(pixels, to_rgb(patch.get_facecolor())).all(-1).sum()
        for label, patch in zip(legend.get_texts()[2:], legend.legend_handles[2:], strict=True)
    }


@slow
def test_a_figure_of_routes_plays_the_game_and_shows_direction_end_and_missed_floor(played):
    hall, _ = played
    figure = mars_jax.plot_routes({"utility": agents.utility}, HALL, **RULES)
    (panel,) = figure.axes
    assert panel.get_title() == f"utility\n{hall['path_m']:.1f} m"
    route, end, start = (line.get_xydata() for line in panel.lines)
    assert (start == [100, 60]).all() and (end == route[-1]).all()
    (arrows,) = panel.collections
    middles = (route[:-1] + route[1:]) / 2
    for place, *direction in zip(arrows.get_offsets(), arrows.U, arrows.V, strict=True):
        move = np.diff(route, axis=0)[(middles == place).all(1).argmax()]
        assert direction == pytest.approx(move / np.hypot(*move))

    env = wrappers.TransformReward(small_building(max_steps=1), lambda *_: 0)
    cut_short = mars_jax.plot_routes({"utility": agents.utility}, HALL, env=env)
    shades = shades_in(cut_short)
    assert shades["missed"] > 3000 and shades["out of reach"] == pytest.approx(14 * 16, abs=10)


@slow
def test_two_radii_that_move_the_default_start_are_told_so(tmp_path):
    Image.fromarray(~hall_with_a_closet(door=6)).save(tmp_path / "plan.png")
    levels = mars_jax.load_maps(tmp_path, metres_per_cell=0.1)
    sides = [
        mars_jax.evaluate(agents.utility, levels=levels, radius_m=x, **RULES) for x in (0.2, 0.35)
    ]
    with pytest.raises(ValueError, match=r"from x2 y2 in A, x2\d y\d+ in B"):
        mars_jax.compare(*sides)
