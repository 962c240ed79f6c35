"""The step's parts work on several rovers and on headings, though no game has either."""

import jax
import numpy as np
import pytest
from helpers import KEY, small_building

from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.mapping import joining, roadmap
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.poses import Poses
from mars_jax.variants.waypoints import driving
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


@pytest.mark.slow
def test_two_rovers_drive_apart_and_update_one_roadmap_as_a_whole_build_would():
    env = small_building()
    layout, sensor = env.game.layout, env.game.sensor
    graph, state = env.reset(KEY)
    offered = np.flatnonzero(graph.moves >= 0)[[0, -1]]

    @jax.jit
    def step(state):
        moves = driving.choose(jax.vmap(lambda _: state.graph)(offered), offered)
        both = np.ones(2, bool)
        poses = driving.drive(Poses.at(state.position + np.zeros((2, 2), np.int32)), moves, both)
        way = pytree.take(poses, np.s_[:, None])
        seen = bitmap.union(sensor.scan(state.obstacle_bits, way, layout.shape, state.size))
        known = KnownMap.of_state(state.replace(explored_bits=state.explored_bits | seen))
        cached = state.cache.roadmap(layout, state.size)
        revealed = seen & ~state.explored_bits
        updated = roadmap.update(layout, cached, known, revealed, poses.positions)
        whole = roadmap.build(layout, known, state.size, state.position)
        graphs = [
            jax.vmap(lambda at, made=made: joining.join(layout, made, known, at, state.trail_bits))(
                poses.positions
            )
            for made in (updated, whole)
        ]
        return poses, *graphs

    poses, updated, whole = step(state)
    np.testing.assert_equal(*jax.device_get((updated, whole)))
    for rover, slot in enumerate(offered):
        end = graph.nodes[graph.moves[slot]]
        own = pytree.take(updated, rover)
        assert own.nodes[own.current].tolist() == poses.positions[rover].tolist() == end.tolist()
        dx, dy = end - state.position
        assert poses.headings[rover] == pytest.approx(np.degrees(np.arctan2(dy, dx)) % 360)
