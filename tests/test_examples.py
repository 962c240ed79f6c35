"""Every example runs. Those that need a server or torch are run beside the tests of that."""

import runpy
import sys

import pytest
from helpers import BUILDING, ROOT, import_or_skip

from mars_jax import registry

EXAMPLES = ROOT / "examples"
CASES = {
    "quickstart": ([], "Step: 1/1000"),
    "text_tool": ([], "exploration_complete"),
    "observations": ([], "Wrote aperture.mp4"),
    "visualise": (["small"], "Wrote coverage.png"),
    "custom_terrain": ([], "MarsCraters-v0"),
    "train_rejax": (["2048"], "mean return"),
    "train_ppo": (["8192"], "seed 1"),
    "generalisation": (["8192"], "256 levels, unseen"),
    "level_replay": (["1"], "the hardest level is"),
    "text_step": ([], "seed 2: out_of_bounds"),
    "forager_film": (["30"], "Wrote forager.mp4"),
    "paper_scaling": (["1"], "Wrote scaling.png"),
    "tour_planner": (["small"], "100.0%"),
    "information_gain": (["2"], "mapped 99.6%, and is finished"),
    "tree_search": (["4"], "Against frontier"),
    "team_ippo": (["2"], "update 2"),
    "robot_sim": (["--agent=utility"], "seen and no collision"),
    "robot_bag": ([], "Wrote plans.png"),
    "forager_paper": (["--steps=10240", "--seeds=1", "--aperture=3"], "Wrote forager_paper.png"),
}
NEEDS = {
    "train_rejax": "rejax",
    "forager_paper": "rejax",
    "tree_search": "mctx",
    "team_ippo": "jaxmarl",
    "robot_sim": "irsim",
    "robot_bag": "rosbags",
}
LONGEST = {"forager_paper", "paper_scaling", "generalisation"}
RUN_ELSEWHERE = {"openreward_client", "mcp_client", "inspect_scripted", "train_grpo", "small_model"}
RUN_ELSEWHERE |= {"own_game", "own_sensor", "forager_life", "graph_attention", "own_reward"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "ENV_CONFIGS", dict(registry.ENV_CONFIGS))


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == set(CASES) | RUN_ELSEWHERE


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.sweep] * (x in LONGEST)) for x in CASES]
)
def test_script(name, monkeypatch, capsys):
    if name in NEEDS:
        import_or_skip(NEEDS[name])
    arguments, expected = CASES[name]
    run(name, monkeypatch, *arguments)
    assert expected in capsys.readouterr().out


def run(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


@pytest.mark.slow
@pytest.mark.sweep
def test_the_attention_network_learns_to_explore_alone(monkeypatch):
    results = run("graph_attention", monkeypatch, "8000")["results"]
    untrained, trained = (each.summary()[BUILDING] for each in results.values())
    assert "fallback_moves" not in trained and untrained["success"].mean == 0
    assert trained["coverage"].low > untrained["coverage"].high + 0.2


@pytest.mark.slow
@pytest.mark.sweep
def test_ppo_learns_the_wrappers_reward(monkeypatch, capsys, tmp_path):
    rewards = run("own_reward", monkeypatch, "5120")["metrics"]["reward"]
    assert rewards[-3:].mean() > rewards[:3].mean() + 0.3
    assert "path_m" in capsys.readouterr().out and (tmp_path / "route.png").exists()


@pytest.mark.slow
def test_a_life_is_drawn_beside_the_searches(tmp_path, monkeypatch):
    (tmp_path / "metrics.jsonl").write_text(
        '{"steps": 20, "reward": 0}\n{"steps": 40, "reward": 1}'
    )
    monkeypatch.setattr(sys, "argv", ["forager_life", ".", "MarsForager-TwoBiomeLarge-v0"])
    drawn = runpy.run_path(str(EXAMPLES / "forager_life.py"))["panel"].lines
    assert [list(line.get_xdata()) for line in drawn] == [[20, 40]] * 3
    assert (tmp_path / "life.png").exists()
