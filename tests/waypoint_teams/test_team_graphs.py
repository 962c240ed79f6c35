"""What rovers with teammates or cameras observe, in both games."""

import itertools

import jax
import numpy as np
import pytest
from helpers import DRONES, KEY, small_building, whole_roadmap
from waypoint_oracle import line

import mars_jax
from mars_jax import Level, agents
from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.mapping.blocks import Block
from mars_jax.variants.waypoints import Graph, TeamGraph

pytestmark = pytest.mark.slow

ENVS = {"drones": mars_jax.make(DRONES), "building": small_building(num_rovers=3, field_of_view=90)}
both = pytest.mark.parametrize("env", ENVS.values(), ids=ENVS)


def played(env, steps, first=None):
    graphs, state = first or env.reset(KEY)
    for _ in range(steps):
        yield graphs, state
        graphs, state, _, _, _ = env.step_env(KEY, state, agents.coordinated(KEY, graphs))


@both
def test_each_rover_sees_itself_and_the_others(env):
    *_, (graphs, state) = jax.device_get(list(played(env, 5)))
    for name, box in env.observation_space().spaces.items():
        part = getattr(graphs, name)
        assert (part.shape, part.dtype) == (box.shape, box.dtype) and box.contains(part), name
    for rover, position in enumerate(state.positions):
        graph = pytree.take(graphs, rover)
        others = np.arange(len(state.positions)) != rover
        assert isinstance(graph, Graph) and isinstance(graph, TeamGraph)
        assert graph.nodes[graph.current].tolist() == position.tolist()
        assert (graph.heading, graph.path) == (state.headings[rover], state.paths[rover])
        np.testing.assert_array_equal(graph.teammates, state.positions[others])
        np.testing.assert_array_equal(graph.teammate_headings, state.headings[others])
        np.testing.assert_array_equal(graph.teammate_paths, state.paths[others])
        np.testing.assert_array_equal(graph.known_map(), env.known_map(state))
        np.testing.assert_array_equal(graph.directions.sum(1), graph.utility)


def test_directions_count_the_frontiers_in_sight_but_for_those_that_a_visitor_had_in_view():
    faced = {}
    kept_by_visited = 0
    for graphs, state in jax.device_get(list(played(ENVS["drones"], 8))):
        for place, heading in zip(state.positions.tolist(), state.headings, strict=True):
            sectors = {int(heading + turn) % 360 // 10 for turn in range(-50, 51, 10)}
            faced.setdefault(tuple(place), set()).update(sectors)
        graph = pytree.take(graphs, 0)
        frontiers = np.argwhere(graph.blocks == Block.FRONTIER)[:, ::-1]
        for node in np.flatnonzero(graph.known):
            here = graph.nodes[node] // 2
            counts = np.zeros(36, int)
            for dx, dy in frontiers - here:
                between = list(line(here, here + np.array([dx, dy])))[1:]
                if np.hypot(dx, dy) < 11.5 and all(graph.blocks[y, x] % 2 for x, y in between):
                    # On a diagonal, the bearing goes to the sector that is nearer to the x axis.
                    counts[round(np.degrees(np.arctan2(dy, dx * 1.000001)) / 10) % 36] += 1
            counts[list(faced.get(tuple(graph.nodes[node]), ()))] = 0
            np.testing.assert_array_equal(graph.directions[node], counts)
        kept_by_visited += graph.utility[graph.visited].sum()
    assert kept_by_visited


@both
def test_updates_near_the_rovers_give_what_a_whole_build_would(env):
    @jax.jit
    def whole(state):
        return whole_roadmap(env.game.layout, state, state.origin, by_bearing=True)

    for _, state in played(env, 25):
        nodes, visited, rows, _, _ = jax.device_get(whole(state))
        cache = jax.device_get(state.cache)
        known = nodes.known
        np.testing.assert_array_equal(cache.graph.known, known)
        np.testing.assert_array_equal(cache.graph.visited, visited)
        np.testing.assert_array_equal(cache.graph.nodes[known], nodes.places[known])
        np.testing.assert_array_equal(cache.graph.neighbours[known], rows.neighbours[known])
        np.testing.assert_array_equal(cache.directions, rows.directions * ~cache.faced)


@pytest.mark.parametrize(
    "env",
    [*ENVS.values(), small_building(field_of_view=90), small_building(num_rovers=2)],
    ids=[*ENVS, "camera", "all round"],
)
@pytest.mark.in_ci("drones", "building")
def test_ground_that_nobody_has_seen_changes_no_observation_and_no_move(env):
    level = jax.device_get(env.sample_level(KEY))
    seen = list(played(env, 6, env.reset_level(level)))
    noise = np.random.default_rng(0).random(level.shape) < 0.3
    other = Level(np.where(seen[-1][1].explored, level.obstacles, noise), seen[0][1].origin)
    assert (other.obstacles != level.obstacles).mean() > 0.1
    again = played(env, 6, env.reset_level(other.with_scale(*level.cell_metres)))
    for (graphs, _), (others, _) in zip(seen, again, strict=True):
        np.testing.assert_equal(*jax.device_get([jax.tree.leaves(x) for x in (graphs, others)]))


def test_a_team_in_a_building_starts_together_and_turns_no_faster_than_it_may():
    env = ENVS["building"]
    states = [state for _, state in jax.device_get(list(played(env, 25)))]
    first = states[0]
    assert first.positions[0].tolist() == first.origin.tolist()
    assert np.hypot(*(first.positions - first.origin).T).max() <= 20
    limited = 0
    for before, after in itertools.pairwise(states):
        metres = 0.1 * np.hypot(*(after.positions - before.positions).T)
        turns = abs((after.headings - before.headings + 180) % 360 - 180)
        assert (turns <= 35 * metres + 0.01).all() and len({*map(tuple, after.positions)}) == 3
        limited += np.isclose(turns, 35 * metres, atol=0.01).sum()
    assert limited


def test_rovers_that_are_given_their_places_in_a_building_look_all_round_there():
    walls = np.pad(np.zeros((94, 130), bool), 1, constant_values=True)
    starts = [(10, 10), (120, 10), (120, 85)]
    _, state = ENVS["building"].reset_level(
        Level(walls, (10, 85)).with_scale(0.1, 0.1), starts=starts
    )
    assert list(map(tuple, state.positions.tolist())) == starts
    assert state.explored[30, 10] and not state.explored[85, 10]


def test_a_camera_is_sent_to_look_at_a_frontier_that_no_node_has_in_sight():
    walls = np.ones((96, 132), bool)
    walls[10:40, 10:40] = walls[10:40, 43:70] = walls[21:23, 40:43] = False
    env = small_building(field_of_view=90)
    graph, state = env.reset_level(Level(walls, (25, 25)).with_scale(0.1, 0.1))
    # The first room, and a glimpse through a slit that is too narrow for sight from block to block.
    y, x = np.indices(walls.shape)
    explored = bitmap.pack((x < 43) | (x < 46) & (y >= 21) & (y < 23))
    state = state.replace(explored_bits=explored)
    made = whole_roadmap(env.game.layout, state, state.origin, by_bearing=True)
    assert not made.rows.utility.any()

    state, _ = state.joined(env.game.layout, made, state.poses, 90)
    graph = env.get_obs(state)
    nodes, sectors = np.nonzero(graph.directions)
    assert (
        len(nodes)
        and (graph.nodes[nodes, 0] > 15).all()
        and (np.cos(sectors * np.pi / 18) > 0).all()
    )


def test_one_rover_that_sees_all_round_is_the_usual_game():
    assert small_building(num_rovers=1, field_of_view=360) == small_building()
    _, state = small_building().reset(KEY)
    assert state.positions.tolist() == [state.position.tolist()]
    assert small_building().move_targets(state).shape == (20, 2)
