"""Planners, networks and other libraries' interfaces play teams on waypoints."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DRONES, DUNGEON, KEY, import_or_skip, small_building

import mars_jax
from mars_jax import Level, PythonPolicy, agents
from mars_jax.agents.waypoints import fallback
from mars_jax.variants.waypoints import as_graph

pytestmark = pytest.mark.slow


def rows_of(agent, env, **options):
    return mars_jax.evaluate(agent, env=env, **options).to_frame()


def test_coordinated_wins_with_shorter_and_more_equal_paths_than_each_for_itself():
    together, apart = (
        rows_of(agent, mars_jax.make(DRONES), episodes=12)
        for agent in (agents.coordinated, agents.utility)
    )
    assert {*together.termination, *apart.termination} == {"exploration_complete"}
    assert together.longest_path_m.mean() < min(290, 0.93 * apart.longest_path_m.mean())
    assert (together.longest_path_m < 1.05 * together.path_m / 4).all()


@pytest.mark.parametrize(
    ("agent", "rules"),
    [
        (agents.coordinated, {"num_rovers": 3, "field_of_view": 90}),
        (agents.utility, {"field_of_view": 90}),
        (agents.each(agents.frontier), {"num_rovers": 2}),
        (agents.each(agents.scout), {"num_rovers": 2}),
    ],
    ids=["coordinated", "utility", "frontier", "scout"],
)
def test_planners_win_in_buildings(agent, rules):
    rows = rows_of(agent, small_building(max_steps=400, **rules), episodes=4)
    assert {*rows.termination} == {"exploration_complete"}


def test_padding_changes_no_move():
    walls = np.zeros((60, 90), bool)
    walls[10:, 45] = True
    level = Level(walls, (20, 40)).with_scale(0.1, 0.1)
    rules = {"lidar_range_m": 4, "field_of_view": 90}
    options = {"levels": [level], "record_moves": True}
    own = mars_jax.evaluate(agents.utility, env_id="MarsWaypoints-v0", **rules, **options)
    padded = rows_of(agents.utility, small_building(field_of_view=90), **options)
    assert own.rows()[0]["moves"] == padded.moves[0]


def nearest_in_numpy(graph):
    assert isinstance(graph.directions, np.ndarray)
    distances = np.where(graph.utility > 0, graph.distances(), np.inf)
    distances[graph.current] = np.inf
    goal = distances.argmin()
    return graph.action(graph.towards(goal), 10 * graph.directions[goal].argmax())


def test_a_planner_in_numpy_plays_each_rover():
    env = mars_jax.make(DRONES, max_steps=25)
    (row,) = mars_jax.evaluate(
        agents.each(PythonPolicy(nearest_in_numpy)), env=env, episodes=1
    ).rows()
    assert row["steps"] == 25 and row["coverage"] > 0.3 and "fallback_moves" not in row


@pytest.mark.parametrize("idle", [lambda key, graph: 0, PythonPolicy(lambda graph: 0)])
def test_a_fallback_guards_each_rover_and_counts_all_their_moves(idle):
    env = mars_jax.make(DRONES, max_steps=30)
    results = mars_jax.evaluate(agents.each(agents.with_fallback(idle)), env=env, episodes=1)
    (row,) = results.rows()
    assert "of the 120 moves" in repr(results)
    (unaided,) = mars_jax.evaluate(agents.each(idle), env=env, episodes=1).rows()
    assert 30 < row["fallback_moves"] <= 120 and row["coverage"] > unaided["coverage"]
    with pytest.raises(ValueError, match="each"):
        mars_jax.evaluate(agents.with_fallback(idle), env=env, episodes=1)


@pytest.mark.parametrize(
    "idle", [lambda key, graphs: 0 * graphs.current, PythonPolicy(lambda graphs: [0, 0, 0, 0])]
)
def test_a_teams_fallback_takes_over_all_the_rovers_once_all_of_them_circle(idle):
    env = mars_jax.make(DRONES, max_steps=30)
    (row,) = mars_jax.evaluate(agents.with_fallback(idle), env=env, episodes=1).rows()
    (unaided,) = mars_jax.evaluate(idle, env=env, episodes=1).rows()
    assert 0 < row["fallback_moves"] < 120 and row["fallback_moves"] % 4 == 0
    assert row["coverage"] > unaided["coverage"]


def test_a_camera_may_come_back_to_a_node_with_another_heading():
    graph, _ = mars_jax.make(DRONES, num_rovers=1).reset(KEY)
    _, watch = fallback.guarded(graph, graph.action(0, 90), fallback.FIRST_WATCH)
    _, turning = fallback.guarded(graph, graph.action(0, 180), watch)
    _, circling = fallback.guarded(graph, graph.action(0, 90), turning)
    assert not turning.taken_over and circling.taken_over


class Pointer(nn.Module):
    @nn.compact
    def __call__(self, graph):
        ahead = jnp.log1p(jnp.float32(graph.directions[graph.moves]))
        hidden = nn.relu(nn.Conv(8, (9,), padding="CIRCULAR")(ahead[..., None]))
        return nn.Dense(1)(hidden).ravel(), nn.Dense(1)(hidden.mean((0, 1)))[0]


def test_ppo_trains_a_users_network_which_is_saved_and_takes_only_moves_on_offer(tmp_path):
    env = mars_jax.make(DRONES, max_steps=6)
    settings = agents.Settings(total_steps=256, num_envs=2, rollout_steps=8, imitation=1)
    ppo = agents.PPO(env, settings, network=Pointer())
    state, metrics = ppo.train(KEY)
    assert metrics["entropy"][-1] < metrics["entropy"][0]

    agents.save(tmp_path / "team.npz", ppo.policy(state))
    policy = agents.load(tmp_path / "team.npz", network=Pointer())
    graphs, first = env.reset(KEY)
    actions = policy(KEY, graphs)
    assert env.action_mask(first)[np.arange(4), actions].all()
    assert mars_jax.evaluate(policy, env=env, episodes=1).rows()[0]["steps"] == 6
    with pytest.raises(ValueError, match="trained with 864 actions"):
        mars_jax.evaluate(policy, env_id=DUNGEON, episodes=1)


def test_pettingzoo_plays_the_drones():
    import_or_skip("pettingzoo")
    from pettingzoo.test import parallel_api_test

    from mars_jax.adapters import pettingzoo

    env = pettingzoo.parallel_env(DRONES, max_steps=5)
    parallel_api_test(env, num_cycles=10)
    observations, infos = env.reset(seed=0)
    for _ in range(2):
        assert env.state() in env.state_space
        assert all(observations[name] in env.observation_space(name) for name in env.agents)
        actions = {
            name: int(agents.utility(KEY, as_graph(observations[name]))) for name in env.agents
        }
        assert all(infos[name]["action_mask"][actions[name]] for name in env.agents)
        observations, _, _, _, infos = env.step(actions)


@pytest.mark.parametrize("flatten", [True, False])
def test_jaxmarl_plays_the_drones(flatten):
    import_or_skip("jaxmarl")
    from mars_jax.adapters import jaxmarl

    env = jaxmarl.make(DRONES, flatten=flatten)
    _, state = env.reset(KEY)
    actions = jax.tree.map(jnp.argmax, env.get_avail_actions(state))
    observations, state, _, _, info = env.step(KEY, state, actions)
    assert (state.paths >= 10).all() and info["longest_path_cells"].shape == (4,)
    assert all(env.observation_space(name).contains(observations[name]) for name in env.agents)
    assert observations["world_state"].shape == (4, env.world_state_size())
