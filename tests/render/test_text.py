import jax
import numpy as np
import pytest
from helpers import KEY, SMALL, walk

import mars_jax

DOCUMENTED = """\
Step: 3/150 | Position: (2, 1) | Explored: 31.4% (38/121)

    01234567890
 0  .......????
 1  ..@...#????
 2  ......#????
 3  ......?????
 4  ......?????
 5  .....??????
 6  ???????????
 7  ???????????
 8  ???????????
 9  ???????????
10  ???????????

Legend: @ = rover, # = obstacle, . = explored, ? = unexplored"""


def map_lines(shape, layout):
    env = mars_jax.make(SMALL, grid_size=shape, lidar_range=1)
    return env.render(env.reset_map(np.zeros(shape))[1], layout=layout).split("\n")[2:-2]


def test_the_documented_layout():
    env = mars_jax.make(SMALL)
    state, *_ = walk(env, env.reset_task(0)[1], "RRD")
    assert env.render(state, env.default_params, render_mode="ascii") == DOCUMENTED


def test_the_hosted_layout_has_two_rulers():
    assert map_lines((2, 22), "hosted") == [
        "             111111111122",
        "   0123456789012345678901",
        " 0 @.????????????????????",
        " 1 ..????????????????????",
    ]


def test_the_hosted_layout_drops_rulers_and_labels_past_50_columns():
    assert len(map_lines((2, 50), "hosted")) == 4
    assert map_lines((2, 51), "hosted") == ["@." + "?" * 49, ".." + "?" * 49]


def test_tall_maps_stay_aligned():
    assert {len(line) for line in map_lines((101, 3), "documented")} == {8}


def test_bad_requests_are_named():
    env = mars_jax.make(SMALL)
    with pytest.raises(ValueError, match="unknown render_mode 'asci'; the nearest is 'ascii'"):
        env.render(env.reset(KEY)[1], render_mode="asci")
    with pytest.raises(ValueError, match="unknown layout"):
        env.render(env.reset(KEY)[1], layout="wide")
    with pytest.raises(ValueError, match="one episode"):
        env.render(jax.vmap(env.reset)(jax.random.split(KEY))[1])
