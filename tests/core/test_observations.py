import jax
import numpy as np
import pytest
from helpers import KEY, LARGE, SMALL, drawn, map_in, walk

import mars_jax
from mars_jax.core import observations
from mars_jax.core.observations import OBSERVATION_TYPES

EXPECTED = {
    "grid": np.arange(5),
    "gray": np.float32([[0], [0.3], [1], [0.6], [0.8]]),
    "object": np.eye(5),
    "color": np.eye(5),
    "rgb": np.float32(np.array(observations.COLORS) / 255),
    "image": np.uint8(observations.COLORS),
}


@pytest.fixture(scope="module")
def states():
    """In a corner, and at the far edge of a map that is two words wide."""
    rows = ["@..#" + "." * 31, ".#" + "." * 30 + "#..", "..#" + "." * 32]
    env, first = drawn(*rows)
    return env, [first, walk(env, first, "RR")[0], env.reset_map(first.obstacles, start=(34, 2))[1]]


@pytest.mark.parametrize("aperture", [-1, 1, 5, (3, 71)])
@pytest.mark.parametrize("kind", OBSERVATION_TYPES)
def test_each_observation_agrees_with_the_text_and_leaks_nothing(states, kind, aperture):
    plain, examples = states
    env = mars_jax.make(SMALL, grid_size=(3, 35), observation_type=kind, aperture_size=aperture)
    space = env.observation_space()
    for state in examples:
        cells = np.array(
            [["?.#@".index(symbol) for symbol in row] for row in map_in(plain.render(state))]
        )
        if aperture != -1:
            (height, width), (x, y) = np.broadcast_to(aperture, 2), state.position.tolist()
            padded = np.pad(cells, [(height // 2,) * 2, (width // 2,) * 2], constant_values=4)
            cells = padded[y : y + height, x : x + width]
        if kind == "image":
            scale = -(-36 // min(cells.shape))
            cells = cells.repeat(scale, 0).repeat(scale, 1)
        expected = EXPECTED[kind][cells]
        if aperture == -1 and kind in ("object", "color"):
            expected = expected[..., :4]
        observation = env.get_obs(state)
        np.testing.assert_array_equal(observation, expected)
        assert (observation.shape, observation.dtype) == (space.shape, space.dtype)
        assert space.low <= expected.min() and expected.max() <= space.high
        np.testing.assert_array_equal(jax.jit(env.game.view.decode)(observation), cells)
        other_secrets = state.replace(obstacle_bits=state.obstacle_bits ^ ~state.explored_bits)
        np.testing.assert_array_equal(env.get_obs(other_secrets), observation)


def test_an_aperture_never_unpacks_the_map():
    env = mars_jax.make(LARGE, grid_size=1024, aperture_size=5, observation_type="rgb")
    compiled = jax.jit(env.get_obs).lower(jax.eval_shape(env.reset, KEY)[1]).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4096
    assert compiled.cost_analysis()["flops"] < 20_000
