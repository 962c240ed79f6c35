"""A row says what was played, and reports go by that and never by a name."""

import csv
import json
import shlex

import jax
import numpy as np
import pytest
from helpers import SMALL, read_jsonl, ros_map

import mars_jax
from mars_jax import Results, agents
from mars_jax.agents.learner.recipe import Recipe, configure
from mars_jax.agents.networks import checkpoints
from mars_jax.tasks.setups import MapId

A, B = "a/map.yaml", "b/map.yaml"
TINY = "--steps=32 --ppo=num_envs=2 --ppo=rollout_steps=8 --ppo=minibatches=1 --ppo=hidden=2"


@pytest.fixture(autouse=True)
def two_maps_of_one_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ros_map(tmp_path / A, wall=5)
    ros_map(tmp_path / B, wall=9)


@pytest.fixture
def run(cli):
    """Run a command that must succeed, and return what it prints."""

    def run(command):
        status, out, err = cli(*shlex.split(command))
        assert status == 0, err
        return out

    return run


@pytest.fixture
def play(run):
    def play(options, out="rows.jsonl"):
        run(f"eval {options} --out {out}")
        return Results.load(out).rows()

    return play


def without_names(row):
    return {name: value for name, value in row.items() if name not in ("task", "level")}


def test_each_seed_has_other_starts_and_their_files_pool_as_repeats(run, play):
    rows = [play(f"--map {A} --start random --seed {i}", f"{i}.csv")[0] for i in range(3)]
    assert len({row["start"] for row in rows}) == 3
    run("table 0.csv 1.csv 2.csv --measure moves --out table.csv")
    with open("table.csv") as file:  # noqa: PTH123
        (line,) = csv.DictReader(file)
    assert float(line["mean"]) == pytest.approx(np.mean([row["steps"] for row in rows]))
    assert float(line["low"]) < float(line["high"])
    assert (line["episodes"], line["left_out"]) == ("3", "0")
    assert "n=3" in repr(mars_jax.aggregate(["0.csv", "1.csv", "2.csv"]))


@pytest.mark.slow
def test_adding_a_map_or_an_agent_changes_no_row_and_routes_draws_one(run, play, tmp_path):
    options = "--start random --episodes 3 --seed 4 --moves --agent frontier"
    alone = play(f"--map {A} {options}")
    together = play(f"--map {B} --map {A} --agent random {options}")
    assert list(map(without_names, together[-3:])) == list(map(without_names, alone))
    run(f"routes --map {A} --start random --seed 4 --out routes.svg")
    assert f"{alone[0]['path_m']:.1f} m" in (tmp_path / "routes.svg").read_text()


@pytest.mark.slow
def test_an_ablation_gets_a_column_a_line_and_a_curve_of_its_own(run, play):
    for reach in 4, 1:
        play(f"--tier small --per-tier 3 --set lidar_range={reach}", f"{reach}.csv")
    names = ["frontier (lidar_range=4)", "frontier (lidar_range=1)"]
    assert all(name in run("table 4.csv 1.csv").splitlines()[0] for name in names)
    figure = mars_jax.plot({"frontier": ["4.csv", "1.csv"]})
    assert [line.get_label() for line in figure.axes[0].lines][1:] == names
    assert "seeds" not in figure.get_supxlabel()
    summary = mars_jax.aggregate(["4.csv", "1.csv"]).summary()
    assert list(summary) == ["small (lidar_range=4)", "small (lidar_range=1)"]
    assert list(mars_jax.compare("4.csv", ["4.csv", "1.csv"])) == [
        "small (B: lidar_range=4)",
        "small (B: lidar_range=1)",
    ]


def test_two_protocols_and_two_splits_stay_apart():
    def row(task, **options):
        episode = mars_jax.TextEpisode(task, **options)
        episode.move("up")
        return episode.row() | {"agent": "model"}

    protocols = [row("mars_small_0000", view=view) for view in ("map", "changes")]
    assert mars_jax.table(protocols).agents == ["model (view=map)", "model (view=changes)"]
    splits = mars_jax.table([row("mars_small_0000"), row("mars_small_test_0000")], measures="moves")
    assert [line.label for line in splits.lines] == ["small (split=train)", "small (split=test)"]


@pytest.mark.slow
@pytest.mark.parametrize("other", [B, f"{A} --cell-size 2", "c/map.yaml"])
def test_different_maps_of_one_name_never_pair(run, play, mistake, tmp_path, other):
    ros_map(tmp_path / "c/map.yaml", wall=5, metres=0.1)
    ros_map(tmp_path / "hall.yaml", wall=11)
    play(f"--map {A} --map hall.yaml --agent one=frontier", "several.csv")
    play(f"--map {other} --agent two=frontier", "one.csv")
    results = {"one": "several.csv", "two": "one.csv"}
    for by in "level", "tier":
        table = mars_jax.table(results, by)
        assert not any(row["best"] for row in table.rows()) and table.caveats
    assert len(mars_jax.plot(results, by="level").axes) == 3
    assert "'map.yaml' is not the same map" in mistake("compare", "several.csv", "one.csv")


@pytest.mark.slow
def test_missing_episodes_show_in_every_format(play, tmp_path):
    play(f"--map {A} --map {B} --agent one=frontier", "both.csv")
    play(f"--map {A} --agent two=frontier", "one.csv")
    results = {"one": "both.csv", "two": "one.csv"}
    for by, note in ("tier", "1 task(s) are not in all"), ("level", "two has no episode on b/"):
        table = mars_jax.table(results, by)
        for suffix in ".tex", ".md", ".csv":
            table.save(path := tmp_path / f"table{suffix}")
            shown = [line for line in path.read_text().splitlines() if not line.startswith("%")]
            assert note in "".join(shown)
        assert note in repr(table) and note in mars_jax.plot(results, by=by).get_supxlabel()


@pytest.mark.slow
@pytest.mark.parametrize("levels", ["--levels 8 --set start=random", "--tasks"])
def test_a_run_is_scored_on_levels_that_it_has_not_seen_unless_asked(run, play, levels):
    suggested = run(f"train {levels} --set max_steps=5 {TINY} --out run").partition(
        "mars-jax eval"
    )[2]
    header = checkpoints.read("run").header
    recipe = Recipe(SMALL, header["overrides"], agents.Settings(), levels=header["levels"])
    seen = {MapId.of_level(level).fingerprint for level in configure(recipe, None).levels}
    rows = play(f"{suggested} --agent frontier")
    assert (
        seen.isdisjoint(row["map"] for row in rows) and not mars_jax.table(rows).lines[0].left_out
    )
    asked = play(f"{suggested} --split train")
    assert {row["map"] for row in asked if row.get("trained_on")} == seen
    assert f"trained on {len(seen)} of the maps" in repr(Results(asked))


@pytest.mark.slow
def test_a_run_on_maps_plays_those_says_so_and_takes_flags(run, play, tmp_path):
    ros_map(tmp_path / "small.yaml", shape=(28, 28))
    ros_map(tmp_path / "large.yaml", shape=(58, 62))
    run(f"train --map small.yaml --start random {TINY} --out run")
    assert "run trained on 1 of the maps" in run("eval --agent run --agent frontier")
    own, baseline = play("--agent run --agent frontier")
    assert (own["level"], own["start"]) == ("small.yaml", baseline["start"])
    assert play("--agent run --start 1,1")[0]["start"] == "x1 y1"
    assert play("--agent run --map small.yaml --start 1,1")[0]["start"] == "x1 y1"
    rows = play("--agent run --agent frontier --map large.yaml --start 1,1")
    assert rows[0]["rules"] == rows[1]["rules"] and rows[0]["steps"] == 3840
    assert "trained_on" not in rows[0]


@pytest.mark.slow
def test_other_agents_play_by_a_runs_rules_with_their_own_observations(run, play):
    run(f"train --set num_rovers=2 --set lidar_range=2 --set aperture_size=5 {TINY} --out run")
    for options in "--per-tier 1", "--tier medium --per-tier 1":
        own, other = play(f"--agent run --agent coordinated {options}")
        assert (other["rules"]["num_rovers"], other["rules"]["lidar_range"]) == (2, 2)
        assert own["rules"] == other["rules"] | {"aperture_size": [5, 5]}
    _, other = play("--agent run --agent coordinated --per-tier 1 --set lidar_range=4")
    assert other["rules"]["lidar_range"] == 4


@pytest.mark.slow
def test_a_runs_rules_hold_until_a_flag_overrides_them(run, play):
    run(f"train --set max_steps=15 --set num_obstacles=3 {TINY} --out run")
    for options in "--per-tier 3", "--per-tier 3 --tier small", "--episodes 3":
        rows = play(f"--agent run {options}")
        assert [row["rules"]["max_steps_in_episode"] for row in rows] == [15] * 3
        assert rows[0]["rules"]["num_obstacles"] == 3 and max(x["steps"] for x in rows) == 15
    (row,) = play("--agent run --tier medium --per-tier 1 --set max_steps_in_episode=7")
    assert (row["steps"], row["rules"]["num_obstacles"]) == (7, 12)


@pytest.mark.slow
def test_a_network_of_whole_maps_plays_them_padded_as_it_was_trained(run, play, mistake, tmp_path):
    ros_map(tmp_path / "small.yaml", wall=3, shape=(6, 6))
    run(f"train --map {A} --network gru --set max_steps=9 {TINY.rpartition(' ')[0]} --out run")
    (row,) = play("--agent run --map small.yaml --moves")
    assert row["rules"]["padded_to"] == [14, 16] and row["map"].startswith("8x8")
    assert "0 of 1 claimed" in run("replay rows.jsonl --map small.yaml")
    ros_map(tmp_path / "large.yaml", shape=(20, 20))
    assert "larger than the 14×16" in mistake("eval", "--agent=run", "--map=large.yaml")


@pytest.mark.parametrize("team", [{}, pytest.param({"num_rovers": 2}, marks=pytest.mark.slow)])
def test_blocked_moves_are_counted(team):
    def up(key, observation):
        return np.zeros(tuple(team.values()), np.int32)

    results = mars_jax.evaluate(up, tiers="small", num_tasks=2, crash="block", max_steps=7, **team)
    summary = results.summary()["small"]
    assert summary["collisions"].mean == 7 * team.get("num_rovers", 1)
    assert summary["crash"].mean == 1 and "collisions" in repr(results)
    episode = mars_jax.TextEpisode("mars_small_0000", crash="block")
    episode.drive("URULL")
    assert episode.row()["collisions"] == 3


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("eval --set lidar_range=2 --set lidar_range=3", "'lidar_range' is given twice"),
        ("train --steps 64 --ppo total_steps=128", "--steps or --ppo total_steps"),
        ("train --ppo clip=0.1 --ppo clip=0.2", "'clip' is given twice"),
        ("eval --agent a=frontier --agent a=utility", "named twice"),
        (f"eval --map {A} --cell-size 0", "--cell-size must be from 1"),
        (f"eval --map {A} --cell-size 20", "a side must be"),
        (f"eval --map {A} --no-data 0", "--no-data is for heights, which need --max-slope"),
        (f"eval --map {A} --episodes 0", "--episodes must be from 1"),
        (f"eval --map {A} --tier small", "--tier or --map"),
        (f"eval --map {A} --split test", "--split has no effect"),
        (f"eval --env {SMALL} --per-tier 2", "--per-tier or --env"),
        ("eval --private 3 --per-tier 2", "--private or --per-tier"),
        ("eval --milestone 0.99", "--set coverage_goal=0.99"),
        ("eval --milestone 2", "--milestone must be"),
        ("eval --tier huge", "for --tier"),
        ("train --steps 0", "--steps must be"),
        ("train --levels 0", "--levels must be"),
    ],
)
def test_a_mistake_names_its_flag(mistake, command, cause):
    assert cause in mistake(*command.split())


def test_a_later_agents_exception_loses_no_row(cli, tmp_path):
    (tmp_path / "bad.py").write_text("def act(observation): raise KeyError('lost')")
    options = "--tier=small", "--per-tier=2", "--out=rows.jsonl"
    status, _, err = cli("eval", "--agent=frontier", "--agent=bad.py:act", *options)
    assert status == 2 and "KeyError" in err
    assert [row["agent"] for row in read_jsonl(tmp_path / "rows.jsonl")] == ["frontier"] * 2


def test_an_agent_can_be_named_and_a_path_that_exists_is_never_split(play, tmp_path):
    (tmp_path / "rate=1.py").write_text("def act(observation): return 0")
    both = "--agent rate=1.py:act --agent mine=rate=1.py:act"
    rows = play(f"{both} --tier small --per-tier 1")
    assert [row["agent"] for row in rows] == ["rate=1.py:act", "mine"]


@pytest.mark.slow
def test_compare_by_level_has_ratios(run, play):
    options = f"--map {A} --map {B} --start random --episodes 4"
    first = play(f"{options} --set lidar_range=2", "a.csv")
    second = play(options, "b.csv")
    comparison = mars_jax.compare("a.csv", "b.csv", by="level")
    a, b = (sum(row["path_m"] for row in rows[:4]) for rows in (first, second))
    ratio = comparison.ratios[A]["path_m"]
    assert list(comparison) == [A, B] and ratio.mean == pytest.approx(b / a)
    assert ratio.low < ratio.mean < ratio.high < 1
    assert f"{b / a:.3f}" in run("compare a.csv b.csv --by level")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        f"--map {A} --map {B} --start random --episodes 2",
        f"--map {A} --start 2,3 --set slip=0.2 --set crash=block --set max_steps=30",
        f"--map {A} --set num_rovers=2 --set spread=True --set ray_dropout=0.4",
        "--tier small --private 7 --set start=random --set reward=coverage",
        "--env MarsExplorer-Maze-v0 --episodes 2 --set terrain=None --set grid_size=9",
        "--env MarsExplorer-Classic-v0 --episodes 2 --set level=3 --split test",
        "--env MarsForager-TwoBiome-v0 --episodes 2 --agent greedy --set max_steps=60",
    ],
)
def test_any_row_with_moves_replays_to_itself(run, play, options):
    rows = play(f"{options} --seed 3 --moves --no-curves", "rows.csv")
    maps = f"--map {B} --map {A}" if "--map" in options else ""
    run(f"replay rows.csv {maps} --out again.csv")
    again = Results.load("again.csv").rows()
    assert [new | {"moves": row["moves"]} for new, row in zip(again, rows, strict=True)] == rows


@pytest.mark.slow
def test_a_row_replays_as_text_or_as_a_film_on_its_own_map_alone(run, play, mistake, tmp_path):
    rows = play(f"--map {A} --start random --episodes 2 --moves")
    screens = run(f"replay rows.jsonl --map {A} --row 2 --text").split("Step: ")[1:]
    assert len(screens) == rows[1]["steps"] + 1
    assert "({}, {})".format(*(part[1:] for part in rows[1]["start"].split())) in screens[0]
    run(f"replay rows.jsonl --map {A} --row 2 --out film.gif")
    assert (tmp_path / "film.gif").read_bytes().startswith(b"GIF")
    ros_map(tmp_path / "c/map.yaml", wall=5, metres=0.1)
    assert "give it with --map" in mistake("replay", "rows.jsonl")
    assert "none of those given" in mistake("replay", "rows.jsonl", "--map", B)
    assert "another scale" in mistake("replay", "rows.jsonl", "--map", "c/map.yaml")
    assert "--row" in mistake("replay", "rows.jsonl", "--map", A, "--out", "film.gif")


def test_rows_come_back_from_pandas_and_from_a_spreadsheet(run, play, mistake, tmp_path):
    rows = play(f"--map {A} --start random --episodes 2") + play("--tier small --per-tier 2")
    Results(rows).to_frame().to_csv("pandas.csv")
    assert Results.load("pandas.csv").rows() == rows
    cut = json.dumps([0.123456789] * 4000)[:32_767]
    Results([rows[0] | {"curve": cut}, *rows[1:]]).save("cut.csv")
    assert run("table cut.csv") == run("table pandas.csv")
    assert "a spreadsheet has cut" in mistake("plot", "cut.csv", "--out", "plot.png")


def test_rows_keep_their_rules_through_pandas_reader_of_json(run, play):
    import pandas

    rows = play(f"--map {A} --metres-per-cell 0.3 --set slip=0.123456789012 --moves")
    rows += play("--tier small --per-tier 2 --moves")
    Results(rows).save("first.jsonl")
    pandas.read_json("first.jsonl", lines=True).to_csv("again.csv")
    again = Results.load("again.csv")
    assert again.rows()[-1]["rules"]["coverage_goal"] != 0.95
    comparison = mars_jax.compare("first.jsonl", again)
    assert comparison.notes == [] and list(comparison) == ["maps", "small"]
    assert repr(Results([*rows, *again.rows()])) == repr(again) == repr(Results(rows))
    assert "0 of 3 claimed" in run(f"replay again.csv --map {A} --metres-per-cell 0.3")


@pytest.mark.parametrize("key", [jax.random.key(7), jax.random.fold_in(jax.random.key(0), 1)])
def test_a_row_records_any_key(key, tmp_path):
    results = mars_jax.evaluate(agents.random, key, tiers="small", num_tasks=2)
    results.save(tmp_path / "rows.csv")
    seed = Results.load(tmp_path / "rows.csv").rows()[0]["seed"]
    assert mars_jax.tasks.setups.key_of(seed) == key
