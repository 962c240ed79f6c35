"""Tours through stops on a line, whose best order is plain."""

import jax
import numpy as np

from mars_jax.agents.waypoints.ordering import nearest_first, short_tour


def test_reversals_mend_the_zigzag_of_going_to_the_nearest():
    places = np.float32([1, -2, 6, -30, 0.5])
    problem = jax.device_put((abs(places), abs(places[:, None] - places), np.arange(5) < 4))
    order, length = nearest_first(*problem)
    assert (order.tolist(), length) == ([0, 1, 2, 3, 4], 48)
    order, length = short_tour(*problem)
    assert (order.tolist(), length) == ([0, 2, 1, 3, 4], 42)
