"""A scanner with a field of view, and with many poses."""

import jax
import numpy as np
import pytest

from mars_jax.core.state import EnvState
from mars_jax.kernels import bitmap
from mars_jax.mapping.poses import Poses
from mars_jax.variants.waypoints.scanner import Scanner


def blind(walls, shape):
    zero = np.int32(0)
    place = np.zeros(2, np.int32)
    return EnvState(walls, 0 * walls, place, zero, zero, shape[1], size=np.int32(shape), level=zero)


def test_each_rover_scans_its_field_of_view():
    shape = 70, 150
    positions = np.int32([(25, 30), (75, 30)])
    poses = Poses(positions, np.float32([0, 270]))
    empty = bitmap.pack(np.zeros(shape, bool))
    seen = jax.jit(Scanner(20, field_of_view=90).standing)(blind(empty, shape), poses)
    seen = np.asarray(bitmap.unpack(seen, shape[1]))

    y, x = np.indices(shape)

    def cones(slack):
        right = (abs(y - 30) <= x - 25 + slack) & (np.hypot(x - 25, y - 30) <= 20)
        up = (abs(x - 75) <= 30 - y + slack) & (np.hypot(x - 75, y - 30) <= 20)
        return right | up

    assert seen[cones(0)].all() and not seen[~cones(1)].any()


@pytest.mark.parametrize("scanner", [Scanner(22), Scanner(25, rays=720)], ids=["gapless", "rays"])
def test_many_scans_at_once_show_what_each_does_alone(scanner):
    shape = 70, 100
    random = np.random.default_rng(0)
    walls = bitmap.pack(random.random(shape) < 0.03)
    positions = random.integers((100, 70), size=(35, 2), dtype=np.int32)
    poses = Poses(positions[:, None], np.zeros((35, 1), np.float32))
    reveal = jax.jit(lambda scans: scanner.reveal(blind(walls, shape), poses, scans))
    at_once = [reveal(scans)[0].explored_bits for scans in np.eye(35, dtype=bool)]
    alone = jax.lax.map(lambda position: scanner(walls, position, shape), positions)
    np.testing.assert_array_equal(at_once, alone)
