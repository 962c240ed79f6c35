"""From a folder of maps to a table and two figures."""

import csv

import numpy as np
import pytest
from helpers import ROOT, read_jsonl, ros_map

import mars_jax
from mars_jax import Results, agents

PLANNER = f"{ROOT / 'examples' / 'tour_planner.py'}:TourPlanner"


def results_of(*steps, ending="exploration_complete", level="lab"):
    row = {"tier": "maps", "level": level, "return": 1.0, "coverage": 1.0, "termination": ending}
    return Results(
        [row | {"task": f"{level}/{i}", "repeat": i, "steps": n} for i, n in enumerate(steps)]
    )


def test_a_table_has_intervals_and_marks_the_best_but_never_a_short_crash():
    sides = {
        "slow": results_of(20, 22, 24),
        "quick": results_of(10, 11, 12),
        "crasher": results_of(1, 1, 1, ending="collision"),
    }
    rows = mars_jax.table(sides, by="level", measures=["moves"]).rows()
    assert [(row["agent"], row["mean"], row["best"]) for row in rows] == [
        ("slow", 22, False),
        ("quick", 11, True),
        ("crasher", 1, False),
    ]
    assert rows[1]["high"] == pytest.approx(11 + 4.3027 / np.sqrt(3), abs=1e-3)


def test_a_table_scores_all_agents_on_the_same_tasks():
    whole = Results([*results_of(10).episodes, *results_of(90, level="hall").episodes])
    table = mars_jax.table({"a": whole, "b": results_of(20)}, measures="moves")
    assert [row["mean"] for row in table.rows()] == [10, 20] and "left out" in repr(table)


def test_names_stay_text_in_every_format(tmp_path):
    name = "=a_b|50%\\x"
    table = mars_jax.table(
        {name: results_of(5, level="[x]"), "b": results_of(6, level="[x]")}, "level"
    )
    for suffix in ".tex", ".md", ".csv":
        table.save(tmp_path / f"table{suffix}")
    latex = (tmp_path / "table.tex").read_text()
    assert r"=a\_b\textbar{}50\%\textbackslash{}x" in latex and "\n{[}x]" in latex
    assert r"=a\_b\|50%\\x" in (tmp_path / "table.md").read_text()
    assert (
        next(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))["agent"]
        == f"'{name}"
    )


@pytest.fixture
def folder(tmp_path):
    """Two ROS maps, with cells of 0.5 m and of 0.25 m."""
    ros_map(tmp_path / "hall.yaml", metres=0.5)
    ros_map(tmp_path / "lab.yaml", wall=8, metres=0.25)
    return tmp_path


@pytest.mark.slow
def test_four_commands_make_a_table_and_two_figures(cli, folder, monkeypatch):
    monkeypatch.chdir(folder)
    both = "--agent", "frontier", "--agent", PLANNER
    status, out, _ = cli("eval", *both, "--map", ".", "--episodes", 2, "--out", "../rows.csv")
    assert status == 0 and "frontier" in out and "path_m" in out
    results = Results.load("../rows.csv")
    assert set(results.by_agent()) == {"frontier", PLANNER}
    for row in results.rows():
        metres = {"hall.yaml": 0.5, "lab.yaml": 0.25}[row["level"]]
        assert row["path_m"] == row["distances"][-1] == metres * row["steps"]
        assert row["area_m2"] == pytest.approx(row["coverage"] * (12 * 14 - 7) * metres**2)
    assert cli("table", "../rows.csv", "--by", "level", "--out", "table.tex")[0] == 0
    assert (folder / "table.tex").read_text().count(r"path\_m") == 2
    assert cli("plot", "../rows.csv", "--by", "level", "--metres", "--out", "curves.svg")[0] == 0
    assert "distance driven (m)" in (folder / "curves.svg").read_text()
    assert cli("routes", *both, "--map", "lab.yaml", "--out", "routes.pdf")[0] == 0
    assert (folder / "routes.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_a_route_is_drawn_for_each_rover_and_is_as_long_as_its_title_says(folder):
    level = mars_jax.load_map(folder / "lab.yaml")
    figure = mars_jax.plot_routes({"team": agents.minpos}, level, num_rovers=2)
    (panel,) = figure.axes
    routes = [line.get_xydata() for line in panel.lines if len(line.get_xydata()) > 1]
    metres = 0.25 * sum(abs(np.diff(route, axis=0)).sum() for route in routes)
    assert len(routes) == 2 and panel.get_title() == f"team\n{metres:.1f} m"


@pytest.mark.slow
def test_a_plot_of_seeds_has_a_band_over_them(cli, tmp_path):
    for seed in 0, 1:
        options = "--agent=random", "--tier=small", "--per-tier=3", f"--seed={seed}"
        assert cli("eval", *options, "--out", tmp_path / f"{seed}.jsonl")[0] == 0
    assert len(read_jsonl(tmp_path / "0.jsonl")) == 3
    figure = mars_jax.plot({"random": [tmp_path / "0.jsonl", tmp_path / "1.jsonl"]})
    assert "mean of 2 seeds" in figure.get_supxlabel() and figure.axes[0].collections


def test_rules_that_differ_only_between_tiers_get_no_note():
    (row,) = results_of(5).episodes
    both = Results([row, row | {"tier": "slippery", "rules": {"slip": 0.1}}])
    assert "differ" not in repr(mars_jax.table({"a": both, "b": both}))
