"""The default network of teams and cameras: what it reads, how it trains, and `scout`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DRONES, DUNGEON, KEY, rooms_with_a_tight_passage, small_building

import mars_jax
from mars_jax import Level, agents
from mars_jax.agents.networks import checkpoints
from mars_jax.agents.waypoint_teams.learned import features, sharing
from mars_jax.agents.waypoint_teams.learned.encoder import TeamEncoder
from mars_jax.agents.waypoint_teams.learned.goals import FURTHEST, goals_of
from mars_jax.agents.waypoint_teams.learned.shipped import unaided
from mars_jax.agents.waypoint_teams.learned.sweeps import sweeps_of
from mars_jax.agents.waypoint_teams.looking import can_face
from mars_jax.host import pytree

slow = pytest.mark.slow
BUILDING_TEAM = {"num_rovers": 3, "field_of_view": 90}
TINY = agents.Settings(total_steps=32, num_envs=2, rollout_steps=8, minibatches=2)


def after(env, steps, first=None):
    graphs, state = first or env.reset(KEY)
    for _ in range(steps):
        graphs, state, _, _, _ = env.step_env(KEY, state, unaided(KEY, graphs))
    return graphs, state


def test_the_nearer_rover_gets_a_goal_and_leaves_the_other_a_twentieth_of_it():
    between = np.float32([[0, 9], [9, 0]])
    near, far = np.float32([[4, 1], [2, 1]])
    first = sharing.shared_out(jnp.stack([near, far]), between, apart=2)
    second = sharing.shared_out(jnp.stack([far, near]), between, apart=2)
    np.testing.assert_allclose(first, [[4, 1], [1, 1], [1, 0.05]], rtol=1e-6)
    np.testing.assert_allclose(second, [[0.1, 1], [0.05, 1], [0.05, 1]], rtol=1e-6)


def test_a_short_hop_that_gets_no_nearer_is_a_detour_too():
    lengths = np.float32([1, 1, 1, 12, 12])
    gained = np.float32([1, 0, -1, 12, -12])[:, None]
    detours = features._detours(lengths, gained, stride=12)
    np.testing.assert_allclose(detours[:, 0], [0, 1 / 3, 2 / 3, 0, 2], rtol=1e-6)


@slow
def test_a_rover_has_a_goal_on_a_spare_node_and_before_a_stepping_stone():
    env = small_building(field_of_view=90, max_steps=400)
    find_goals = jax.jit(goals_of)
    graph, state = env.reset_level(rooms_with_a_tight_passage())
    stones = spares = 0
    while not state.done:
        goals = find_goals(graph)
        assert (goals.exists & (goals.distances[graph.current] < FURTHEST)).any()
        stones += graph.known[env.game.layout.stone]
        spares += graph.known[-1]
        graph, state, _, _, _ = env.step_env(KEY, state, agents.utility(KEY, graph))
    assert stones and spares


@slow
def test_a_sweep_counts_the_frontiers_that_the_camera_has_in_view_at_the_end():
    graphs, _ = after(mars_jax.make(DRONES), 3)
    graph = jax.device_get(pytree.take(graphs, 0))
    offsets = (np.arange(36) - np.arange(36)[:, None] + 18) % 36 - 18
    expected = np.int32(graph.directions[graph.moves]) @ (abs(offsets) <= 6)
    *_, at_end, passed = jax.jit(sweeps_of)(graph)
    assert expected.any() and (passed >= at_end).all() and (passed > at_end).any()
    np.testing.assert_array_equal(at_end, expected)


@slow
@pytest.mark.parametrize(
    "env", [mars_jax.make(DRONES), small_building(**BUILDING_TEAM)], ids=["drones", "building"]
)
def test_a_rover_decides_from_its_own_part_of_the_observation(env):
    encode = jax.jit(TeamEncoder("map").__call__)
    graphs, state = env.reset(KEY)
    for _ in range(12):
        alone = [pytree.take(graphs, rover) for rover in range(env.game.num_rovers)]
        for rover, graph in enumerate(alone):
            pairs = map(jax.tree.leaves, (encode(graph), pytree.take(encode(graphs), rover)))
            for own, of_team in zip(*pairs, strict=True):
                np.testing.assert_allclose(own, of_team, atol=1e-4)
        graphs, state = after(env, 1, (graphs, state))


@slow
def test_coordinated_asks_only_for_headings_that_the_network_can_imitate():
    env = small_building(**BUILDING_TEAM)
    graphs, state = env.reset(KEY)
    for _ in range(10):
        actions = agents.coordinated(KEY, graphs)
        allowed = jax.vmap(can_face)(graphs).reshape(3, -1)
        assert allowed[np.arange(3), actions].all() and allowed.mean() < 0.5
        graphs, state, _, _, _ = env.step_env(KEY, state, actions)


@slow
def test_the_path_rewards_of_an_episode_add_up_to_its_longest_path():
    env = mars_jax.make(DRONES, max_steps=9)
    graphs, state = env.reset(KEY)
    total = 0
    for key in jax.random.split(KEY, 11):
        graphs, state, _, _, info = env.step_env(key, state, agents.random(key, graphs))
        total += info["path_reward"]
    assert state.paths.max() > 1.05 * state.paths.mean()
    assert float(total) == pytest.approx(-float(state.paths.max()) / 25 - 9 * 0.02, rel=1e-5)


@slow
def test_an_untrained_network_knows_nothing_unless_it_has_a_residual():
    env = mars_jax.make(DRONES, max_steps=40)

    def coverage(residual):
        ppo = agents.PPO(env, TINY.replace(residual=residual))
        results = mars_jax.evaluate(ppo.policy(ppo.init(KEY)), env=env, episodes=4)
        return results.to_frame().coverage.mean()

    assert coverage(0) < 0.4 and coverage(1) > 0.7


@slow
def test_a_short_run_teaches_a_team_to_win_alone_and_its_weights_play_any_team(cli, tmp_path):
    small = "--ppo=num_envs=8", "--ppo=rollout_steps=16", "--ppo=imitation=1"
    assert cli("train", "--env", DRONES, "--steps=4096", *small, "--out", tmp_path)[0] == 0
    policy = agents.load(tmp_path)
    for rules in {}, {"num_rovers": 7, "field_of_view": 360}:
        rows = mars_jax.evaluate(policy, env_id=DRONES, episodes=4, **rules).to_frame()
        assert rows.coverage.min() > 0.95 and "fallback_moves" not in rows
    with pytest.raises(ValueError, match="trained for a team or a camera"):
        mars_jax.evaluate(policy, env_id=DUNGEON, episodes=1)


@slow
def test_a_team_that_sees_all_round_trains_seeds_with_a_teacher_and_resumes(cli, tmp_path):
    game = "--env=MarsWaypoints-v0", "--set=num_rovers=2", "--set=grid_size=(96,132)"
    tiny = "--ppo=num_envs=2", "--ppo=rollout_steps=8", "--seeds=2", "--teacher=coordinated"
    assert cli("train", *game, *tiny, "--steps=16", "--out", tmp_path)[0] == 0
    assert cli("train", "--resume", "--steps=32", "--out", tmp_path)[0] == 0
    assert checkpoints.read(tmp_path / "checkpoint.npz").arrays["update"].tolist() == [2, 2]
    camera = "--set=field_of_view=90", "--set=max_steps=5", "--episodes=1", "--fallback"
    code, out, _ = cli("eval", "--agent", tmp_path, *camera)
    assert code == 0 and "of the 20 moves" in out


@slow
def test_scout_wins_with_shorter_paths_than_coordinated_and_hardly_any_fallback():
    scout, coordinated = (
        mars_jax.evaluate(agent, env_id=DRONES, episodes=24).to_frame()
        for agent in (agents.scout, agents.coordinated)
    )
    assert {*scout.termination} == {"exploration_complete"}
    assert scout.longest_path_m.mean() < coordinated.longest_path_m.mean()
    assert scout.fallback_moves.sum() < 0.01 * 4 * scout.steps.sum()


@slow
@pytest.mark.parametrize(
    "rules", [BUILDING_TEAM, {"num_rovers": 2}, {"field_of_view": 90}], ids=str
)
def test_scout_wins_in_buildings(rules):
    env = small_building(max_steps=400, **rules)
    rows = mars_jax.evaluate(agents.scout, env=env, episodes=4).to_frame()
    assert {*rows.termination} == {"exploration_complete"}


@slow
def test_padding_changes_no_move_of_scout():
    walls = np.zeros((60, 90), bool)
    walls[10:, 45] = True
    options = {"levels": [Level(walls, (20, 40)).with_scale(0.1, 0.1)], "record_moves": True}
    rules = {"lidar_range_m": 4, **BUILDING_TEAM}
    own = mars_jax.evaluate(agents.scout, env_id="MarsWaypoints-v0", **rules, **options)
    padded = mars_jax.evaluate(agents.scout, env=small_building(**BUILDING_TEAM), **options)
    assert own.rows()[0]["moves"] == padded.rows()[0]["moves"]


@slow
def test_a_batch_of_graphs_is_not_taken_for_a_team():
    graphs, _ = mars_jax.make(DRONES).reset(KEY)
    with pytest.raises(ValueError, match="use vmap"):
        unaided(KEY, pytree.take(graphs, np.s_[:2]))
