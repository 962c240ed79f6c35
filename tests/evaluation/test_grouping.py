"""Properties of rows and of the figures that are made from them."""

import dataclasses
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mars_jax
from mars_jax import Level, Results, TextEpisode, registry
from mars_jax.cli import cli as commands
from mars_jax.evaluation import comparison, grouping
from mars_jax.evaluation.playing.choice import Choice
from mars_jax.tasks import setups, sources
from mars_jax.tasks.setups import MapId

WALLS = np.eye(6, 7, 2, bool)
CHANGES = {
    "map": {"walls": np.eye(6, 7, 3, bool)},
    "size": {"walls": np.eye(6, 8, 2, bool)},
    "scale": {"metres": 0.1},
    "start": {"start": (0, 3)},
    "seed": {"seed": 9},
    "range": {"lidar_range": 2},
    "limit": {"max_steps": 50},
    "goal": {"coverage_goal": 0.5},
    "slip": {"slip": 0.5},
    "view": {"protocol": {"view": "changes"}},
}


def row_of(name="lab", walls=WALLS, metres=0.5, start=(0, 0), seed=0, protocol=None, **rules):
    """A row with a real setup, and an outcome that follows from that alone."""
    level = Level(walls, start).with_scale(metres, metres)
    setup = sources.set_up(level, seed, **rules).setup.replace(protocol=protocol or {})
    steps = setups.digest(repr(setup)) % 100
    ending = "exploration_complete" if steps % 3 else "collision"
    outcome = {"return": -steps, "steps": steps, "coverage": 0.5, "termination": ending}
    return {"task": name, "level": name, "tier": "maps", **outcome, **setup.columns()}


@settings(max_examples=60)
@given(st.sets(st.sampled_from(sorted(CHANGES))), st.sampled_from(sorted(CHANGES)))
def test_changing_one_thing_makes_another_episode(others, change):
    base = {
        k: v for name in sorted(others - {change, "map", "size"}) for k, v in CHANGES[name].items()
    }
    first, second = row_of(**base), row_of(**base | CHANGES[change])
    assert setups.Setup.from_columns(first) != setups.Setup.from_columns(second)

    groups = grouping.group({"agent": [first, second]}, "level")
    shape = len(groups), len(groups[0].series), *np.shape(groups[0].series[0].rows)
    runs = len(groups[0].series[0].runs)
    if change in ("map", "size", "scale"):
        assert shape == (2, 1, 1)
    elif change in ("start", "seed"):
        assert shape == (1, 1, 2) and runs == (2 if change == "seed" else 1)
    else:
        assert shape == (1, 2, 1)


@pytest.fixture(scope="module")
def study():
    """Two agents, an ablation, three seeds, repeats and a missing episode."""
    rows = []
    for agent, reach in ("a", 3), ("a", 4), ("b", 4):
        for wall in range(1, 4):
            for seed in range(3):
                for repeat in range(2):
                    walls = np.eye(6, 7, wall, bool)
                    row = row_of(
                        f"map{wall}", walls, start=(0, repeat), seed=seed, lidar_range=reach
                    )
                    extra = ord(agent) * wall % 7
                    rows.append(
                        row | {"agent": agent, "repeat": repeat, "steps": row["steps"] + extra}
                    )
    return rows[1:]


def figures(paths):
    results = comparison.join_files(map(str, paths))
    found = []
    for by in "tier", "level":
        rows = mars_jax.table(results, by, ["success", "moves", "return"]).rows()
        found += sorted(repr(list(row.values())[1:]) for row in rows)
    sides = results.by_agent()
    gains = mars_jax.compare(sides["a"], sides["b"])
    return found, dict(gains), gains.ratios, gains.left_out, sides["a"].summary()


@settings(max_examples=15)
@given(st.data())
def test_renaming_reordering_splitting_or_joining_changes_no_figure(study, tmp_path, data):
    Results(study).save(tmp_path / "whole.jsonl")
    rows = data.draw(st.permutations(study))
    cuts = sorted(data.draw(st.sets(st.integers(1, len(rows) - 1), max_size=3)))
    paths = []
    for first, last in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        names = data.draw(st.permutations(["map1", "map2", "map3", "x"]))
        renamed = [
            row | dict.fromkeys(["task", "level"], names[int(row["level"][-1])])
            for row in rows[first:last]
        ]
        paths.append(tmp_path / f"{first}{data.draw(st.sampled_from(['.csv', '.jsonl']))}")
        Results(renamed).save(paths[-1])
    overlap = paths[: data.draw(st.integers(0, 1))]
    assert figures(paths + overlap) == figures([tmp_path / "whole.jsonl"])


def test_two_policies_under_one_name_are_seeds_even_where_they_tie():
    first = [row_of(f"map{i}", np.eye(6, 7, i, bool)) for i in (1, 2)]
    second = [first[0], first[1] | {"steps": 500}]
    (group,) = grouping.group({"ppo": first + second})
    assert [len(run) for run in group.series[0].runs] == [2, 2]


OTHER_VALUES = {
    "observation_type": "object",
    "aperture_size": 3,
    "step_api": "terminated_truncated",
    "grid_size": 31,
    "obstacle_size": (1, 1),
    "reward": "coverage",
    "coverage_of": "all",
    "crash": "block",
    "terrain": "caves",
    "start": "random",
    "contact": "block",
    "timing": "foragax",
    "hint": (2, 9),
    "biomes": (),
    "coverage_goal": 0.5,
    **dict.fromkeys(["slip", "obstacle_share", "ray_dropout"], 0.5),
}


@pytest.mark.parametrize("on_map", [False, True])
@pytest.mark.parametrize(
    "env_id", ["MarsExplorer-Maze-v0", "MarsExplorer-Classic-v0", "MarsForager-TwoBiome-v0"]
)
def test_every_keyword_shows_in_the_row_or_is_refused(env_id, on_map):
    def described(**overrides):
        levels = [Level(np.zeros((15, 15), bool))] if on_map else None
        (suite,) = Choice(env_id=env_id, levels=levels, overrides=overrides).suites()
        return suite.rules_of(suite.episodes[0])

    config = registry.configure(env_id)
    changes_no_episode = {"step_api", "num_tasks", "levels", "level_weights", "_digest"}
    for name in {field.name for field in dataclasses.fields(config)} - changes_no_episode:
        usual = getattr(config, name)
        value = OTHER_VALUES.get(name, not usual if isinstance(usual, bool) else 3)
        if value == usual:
            continue
        try:
            rules = described(**{name: value})
        except ValueError:
            continue
        assert rules != described(), name


def test_every_option_that_reads_a_map_shows_in_the_row(tmp_path):
    heights = np.random.default_rng(0).integers(0, 9, (12, 12))
    np.savetxt(tmp_path / "heights.csv", heights, "%d", ",")
    np.save(tmp_path / "greys.npy", heights + 200)
    usual = {"max_slope": 40, "metres_per_cell": 4}
    changes = {
        "cell_size": 2,
        "max_slope": 30,
        "metres_per_cell": 4.01,
        "window": (0, 0, 9, 9),
        "no_data": 3,
        "height_unit": "ft",
        "labels": "header",
    }
    with warnings.catch_warnings(action="ignore"):  # Larger cells close passages.
        levels = [
            mars_jax.load_map(tmp_path / "heights.csv", **usual | {name: value})
            for name, value in [("cell_size", 1), *changes.items()]
        ]
    levels += [mars_jax.load_map(tmp_path / "greys.npy", threshold=x) for x in (201, 202)]
    assert len(set(map(MapId.of_level, levels))) == len(levels)
    options = {option.name for option in commands.commands["show"].params}
    not_of_reading = {"task", "paths", "start", "overrides", "layout", "reveal"}
    assert options - not_of_reading == {*changes, "threshold"}


@pytest.mark.parametrize(
    "option", [{"layout": "hosted"}, {"view": "window"}, {"drive": True}, {"patience": 2}]
)
def test_every_option_of_the_text_tool_shows_in_the_row(option):
    assert TextEpisode("mars_small_0000", **option).row()["protocol"].items() >= option.items()


def test_reports_name_the_starts_that_keep_rows_from_pairing():
    a, b = row_of(), row_of("the same map", start=(0, 3), lidar_range=2)
    starts = "'lab' was played from x0 y0 in A, x0 y3 in B"
    with pytest.raises(ValueError, match=starts):
        mars_jax.compare([a], [b])
    hall = row_of("hall", np.eye(6, 7, 3, bool))
    partly = mars_jax.compare([a, hall], [row_of(start=(0, 3)), hall])
    assert starts in repr(partly) and starts in repr(mars_jax.table({"A": [a], "B": [b]}))
