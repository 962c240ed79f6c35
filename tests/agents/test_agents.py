"""The shipped agents: their published scores, and that scout cannot circle."""

import functools
import hashlib
import json
import re

import jax
import numpy as np
import pytest
from helpers import KEY, ROOT, SMALL
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import mars_jax
from mars_jax import Level, agents
from mars_jax.agents import scouting
from mars_jax.agents.navigation.bare import usual_sensor
from mars_jax.kernels import bitmap

CLASSIC = "MarsExplorer-Classic-v0"
FAMILIES = ("Maze", "Rooms", "Caves", "Mixed")


def published(agent, place):
    """Success and moves, from the lines for `place` in the leaderboard."""
    page = (ROOT / "docs" / "leaderboard.md").read_text(encoding="utf-8")
    rows = [
        [cell.strip() for cell in line.split("|")[1:]] for line in page.splitlines() if "|" in line
    ]
    first = [row[0] for row in rows].index(place)
    success, moves = (
        re.search(r"[\d.]+", row[rows[0].index(agent)].replace(",", ""))[0]
        for row in rows[first : first + 2]
    )
    return float(success) / 100, float(moves)


@pytest.mark.parametrize("agent", ["frontier", "utility", "ppo", "scout"])
def test_the_readme_has_the_manuals_scores(agent):
    (row,) = re.findall(rf"^\| `{agent}`.*", (ROOT / "README.md").read_text(encoding="utf-8"), re.M)
    scores = [(float(a) / 100, float(b)) for a, b in re.findall(r"([\d.]+)%, ([\d.]+)", row)]
    assert scores == [published(agent, f"{tier}, train") for tier in ("small", "medium", "large")]


def assert_as_published(agent, place, found):
    # A network's close calls, and so its moves, can differ between processors.
    success, moves = published(agent, place)
    assert found["success"].mean >= success - (0.01 if agent == "ppo" else 0)
    spread = {"ppo": 0.03, "scout": 0.01}.get(agent, 0)
    assert found["moves"].mean == pytest.approx(moves, rel=spread, abs=0.051)


@pytest.mark.parametrize(
    "tier", ["small", *(pytest.param(x, marks=pytest.mark.slow) for x in ("medium", "large"))]
)
@pytest.mark.parametrize("agent", ["frontier", "utility", "ppo", "scout"])
def test_scores_on_the_tasks(agent, tier):
    results = mars_jax.evaluate(getattr(agents, agent), tiers=tier, record_moves=True)
    assert_as_published(agent, f"{tier}, train", results.summary()[tier])
    digests = json.loads((ROOT / "tests" / "data" / "planner_moves.json").read_text())
    if agent in digests:
        moves = " ".join(row["moves"] for row in results.rows())
        assert hashlib.sha256(moves.encode()).hexdigest()[:24] == digests[agent][tier]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.sweep
def test_scouts_scores_on_the_families(family):
    results = mars_jax.evaluate(agents.scout, env_id=f"MarsExplorer-{family}-v0")
    (found,) = results.summary().values()
    assert_as_published("scout", family, found)


@pytest.mark.slow
@pytest.mark.sweep
@pytest.mark.parametrize("coverage_of", ["reachable", "all"])
def test_scout_sees_all_that_can_be_seen_whatever_its_weights(coverage_of):
    random = np.random.default_rng(0)
    maps = random.random((48, 14, 35)) < random.uniform(0.1, 0.4, (48, 1, 1))
    maps[:, 7, 17] = False
    levels = [Level(walls, (17, 7)) for walls in maps]
    weights = jax.tree.map(
        lambda x: np.float32(random.normal(size=x.shape)), scouting.weights_for((14, 35))
    )
    rules = {"coverage_of": coverage_of, "coverage_goal": 1, "max_steps": 3000}
    policy = jax.tree_util.Partial(scouting.act, weights, sensor=usual_sensor((14, 35)))
    with pytest.warns(UserWarning, match="no safe move in level/37,"):
        rows = mars_jax.evaluate(policy, levels=levels, **rules).rows()
    best = [1 if coverage_of == "reachable" else level.attainable_coverage() for level in levels]
    assert [row["coverage"] for row in rows] == pytest.approx(best)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keywords",
    [{"lidar_range": 1, "observation_type": "rgb"}, {"start": "random", "lidar_channels": 64}],
    ids=str,
)
@pytest.mark.sweep
def test_scout_wins_with_a_sensor_that_it_is_or_is_not_told_of(keywords):
    env = mars_jax.make(SMALL, coverage_of="reachable", max_steps=1000, **keywords)
    for policy in agents.scout, functools.partial(agents.scout):
        (found,) = mars_jax.evaluate(policy, KEY, env=env, episodes=32).summary().values()
        assert found["success"].mean == 1


def test_scouts_weights_take_under_3_mb():
    assert 0 < sum(path.stat().st_size for path in scouting.WEIGHTS.glob("scout-*")) < 3e6


@pytest.mark.slow
@settings(max_examples=5)
@given(st.sampled_from([SMALL, CLASSIC]), st.integers(1, 6), st.integers(1, 12), st.integers(0, 99))
@example(SMALL, 4, 3, 0)
@example(CLASSIC, 6, 7, 0)
def test_scout_sees_all_that_any_sensor_can_safely_show(env_id, reach, rays, seed):
    sensor = {"lidar_range": reach, "lidar_channels": rays}
    env = mars_jax.make(
        env_id, grid_size=12, coverage_goal=1, max_steps=2000, crash="block", **sensor
    )
    maps = np.random.default_rng(seed).random((16, 12, 12)) < 0.15
    maps[:, 5:8, 5:8] = False
    levels = mars_jax.Level(maps, (6, 6))
    rows = mars_jax.evaluate(agents.scout, env=env, levels=levels).rows()
    places = np.indices((12, 12), np.int32)[::-1].reshape(2, -1).T
    scan_all = jax.jit(jax.vmap(lambda bits, at: env.game.sensor(bits, at, (12, 12)), (None, 0)))
    for level, row in zip(levels, rows, strict=True):
        scans = bitmap.unpack(np.asarray(scan_all(level.bits, places)), 12)
        visited = (places == 6).all(1).reshape(12, 12)
        for _ in range(144):  # Drive only onto cells that are known to be free.
            seen = scans[visited.ravel()].any(0)
            visited |= ndimage.binary_dilation(visited) & seen & ~level.obstacles
        assert row["coverage"] >= seen.mean() - 1e-9
