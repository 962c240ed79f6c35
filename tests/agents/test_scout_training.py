import jax
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import KEY, SMALL

import mars_jax
from mars_jax.agents import scouting
from training import scout


@pytest.mark.slow
def test_two_updates_write_weights_that_scout_can_play_with(tmp_path):
    levels = mars_jax.tasks.levels(tiers="small")[:8].padded_to((14, 14))
    parts = {f"tiny.{part}": getattr(levels, part) for part in ("bits", "start", "size")}
    np.savez(tmp_path / "levels.npz", **parts)
    paths = [str(tmp_path / name) for name in ("levels.npz", "out.npz")]
    done = CliRunner().invoke(scout.main, ["small", *paths, "--envs", "8", "--steps", "768"])
    assert done.exit_code == 0 and "768 steps" in done.output, done.exception
    weights, shipped = scouting.load_weights(paths[1]), scouting.weights_for((11, 11))
    assert jax.tree.map(np.shape, weights) == jax.tree.map(np.shape, shipped)
    assert np.abs(weights["params"]["Dense_3"]["kernel"]).max() > 0  # The value head began at zero.
    env = mars_jax.make(SMALL)
    assert scouting.act(weights, KEY, env.reset_task(0)[0], env.game.sensor) in (1, 3)
