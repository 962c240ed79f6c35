"""A scanner with a field of view, and with many poses."""

import jax
import numpy as np
import pytest

from mars_jax.kernels import bitmap
from mars_jax.mapping.poses import Poses
from mars_jax.variants.waypoints.scanner import Scanner


def test_each_rover_scans_its_field_of_view():
    shape = 70, 150
    positions = np.int32([(25, 30), (75, 30)])
    poses = Poses(positions[:, None], np.float32([[0], [270]]))
    scan = jax.jit(Scanner(20, field_of_view=90).scan, static_argnums=2)
    empty = bitmap.pack(np.zeros(shape, bool))
    seen = bitmap.union(scan(empty, poses, shape, np.int32(shape)))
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
    at_once = jax.jit(scanner.scan, static_argnums=2)(walls, poses, shape, np.int32(shape))
    alone = jax.lax.map(lambda position: scanner(walls, position, shape), positions)
    np.testing.assert_array_equal(at_once, alone)
