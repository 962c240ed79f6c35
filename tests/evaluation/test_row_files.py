"""Whatever is saved loads equal, and a retyped file reads as the clean one."""

import pytest
from helpers import DATA
from hypothesis import given, settings
from hypothesis import strategies as st

import mars_jax
from mars_jax import Results

INPUTS = DATA / "inputs"
ROW = {
    "task": "a",
    "tier": "maps",
    "return": 1.5,
    "steps": 3,
    "coverage": 0.25,
    "termination": "collision",
}
NAMES = st.text("#{[=-+@'\",; \t\n\\a1é", min_size=1, max_size=6)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@settings(max_examples=150)
@given(names=st.lists(NAMES, min_size=1, max_size=3, unique=True))
def test_any_names_come_back(tmp_path, suffix, names):
    results = Results([ROW | {"task": name, "agent": name, "level": name} for name in names])
    results.save(path := tmp_path / f"rows{suffix}")
    assert Results.load(path).rows() == results.rows()


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_long_moves_curves_and_rules_come_back(tmp_path, suffix):
    more = {"moves": "UD" * 500_000, "curve": [0.1, 1 / 3], "rules": {"slip": 0.1}, "goal": 0.95}
    Results([ROW | more]).save(path := tmp_path / f"rows{suffix}")
    assert Results.load(path).rows() == [ROW | more]


@pytest.mark.slow
def test_a_transcript_of_100_mb_comes_back(tmp_path):
    row = ROW | {"messages": [{"role": "user", "content": "?" * 10**6}] * 100}
    Results([row]).save(tmp_path / "rows.jsonl")
    assert Results.load(tmp_path / "rows.jsonl").rows() == [row]


def test_names_that_look_like_comments_or_json():
    assert "#1 lab.txt" in Results.load(INPUTS / "rows_hash_name.csv").to_frame()["task"].values
    assert len(Results.load(INPUTS / "rows_hash_name.csv").rows()) == 3
    assert len(Results.load(INPUTS / "rows_brace_name.csv").rows()) == 1


@pytest.mark.parametrize("name", ["rows_retyped_header.csv", "rows_retyped_ending.csv"])
def test_a_retyped_file_reads_as_the_clean_one(name):
    assert Results.load(INPUTS / name).rows() == Results.load(INPUTS / "rows.csv").rows()


def test_a_foragers_retyped_header():
    (found,) = Results.load(INPUTS / "forager_retyped_header.csv").summary().values()
    assert set(found) == {"reward_per_step", "return"}


def test_a_comparison_counts_what_it_left_out():
    comparison = mars_jax.compare(INPUTS / "rows.csv", INPUTS / "rows_partial.csv")
    assert comparison.left_out == 4 and "4 task(s)" in repr(comparison)
