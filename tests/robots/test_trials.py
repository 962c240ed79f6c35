"""Whole explorations of generated buildings, by the rules of real SLAMs and of Nav2."""

import pytest

from benchmarks.robot_trials import generated_building, trial
from benchmarks.slams import SENSORS, SLAMS
from mars_jax import agents

IN_CI = [("slam_toolbox", "short"), ("cartographer", "camera")]
CASES = [
    pytest.param(slam, sensor, marks=[] if (slam, sensor) in IN_CI else [pytest.mark.sweep])
    for slam in SLAMS
    for sensor in SENSORS
]


@pytest.mark.slow
@pytest.mark.parametrize(("slam", "sensor"), CASES)
def test_the_robot_finishes_its_map(slam, sensor):
    result = trial(generated_building(0), SLAMS[slam], SENSORS[sensor], agents.utility, seed=0)
    assert result.end == "finished" and result.mapped >= 0.98 and result.metres < 120
