"""The script that trains scout for buildings."""

import numpy as np
import pytest
from click.testing import CliRunner

from mars_jax.agents.waypoints.viewpoints import planner
from training import buildings


def test_each_change_shifts_the_scores_alike_however_the_measures_are_scaled():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(buildings.COUNT, 2 * buildings.COUNT))
    mixing *= rng.uniform(2, 50, (buildings.COUNT, 1))
    spread = mixing @ mixing.T
    changes = buildings.directions(rng, spread)
    np.testing.assert_allclose(changes @ spread @ changes.T, np.eye(buildings.COUNT), atol=0.01)


def test_the_shorter_path_and_the_fewer_moves_of_the_fallback_have_the_advantage():
    metres = np.array([[100, 120], [100, 100], [100, 100], [900, 100]])
    fallback_moves = np.array([[0, 0], [5, 0], [0, 0], [0, 0]])
    found = buildings.advantages(buildings.Episode(metres, None, fallback_moves, None, None))
    assert np.sign(found).tolist() == [1, -1, 0, -1] and found[-1] == -buildings.MOST_ADVANTAGE


@pytest.mark.slow
@pytest.mark.sweep
def test_an_update_writes_weights_for_the_planner(tmp_path, monkeypatch):
    monkeypatch.setattr(buildings, "MOST_MOVES", 10)
    out = tmp_path / "weights.json"
    done = CliRunner().invoke(buildings.main, [str(out), "--updates", "1", "--maps", "3"])
    assert done.exit_code == 0, done.exception
    weights = planner.load(out)
    assert weights.shape == planner.WEIGHTS_SHAPE and np.isfinite(weights).all()
    assert np.count_nonzero(weights) > buildings.COUNT / 2
