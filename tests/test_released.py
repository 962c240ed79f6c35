"""What was released keeps its dynamics, and what users stored with it still opens."""

import gzip
import json
import pickle
import shutil

import chex
import jax
import numpy as np
import pytest
from flax import serialization
from helpers import (
    BUILDING,
    DATA,
    DUNGEON,
    KEY,
    LARGE,
    SMALL,
    read_jsonl,
    recordings,
    ros_map,
    small_building,
)
from trajectories import fingerprint

import mars_jax
from mars_jax.agents.networks import checkpoints
from mars_jax.agents.waypoints import shipped


@pytest.mark.slow
@pytest.mark.parametrize("then", recordings("trajectories"), ids=lambda then: then["id"])
def test_released_ids_give_the_same_trajectories(then):
    now = fingerprint(then["id"], **then["overrides"])
    assert now["digest"] == then["digest"]
    assert now["sums"] == pytest.approx(then["sums"], rel=1e-5)


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((DATA / "pickles_v1.pkl").read_bytes())


@pytest.mark.parametrize("env_id", [SMALL, "MarsExplorer-Classic-v0", "MarsForager-TwoBiome-v0"])
def test_pickled_envs_params_and_states_go_on(stored, env_id):
    then, key = stored[env_id], jax.random.key(1)
    assert then["env"] == mars_jax.make(env_id, **then["overrides"])
    obs, _, reward, *_ = then["env"].step(key, then["state"], 1, then["params"])
    np.testing.assert_array_equal(obs, then["next_observation"])
    assert reward == then["next_reward"] == then["game"].move(then["state"], 1, then["params"])[1]


def test_other_pickles_open(stored):
    then = stored["others"]
    obs, *_ = then["wrapped"].step(jax.random.key(1), then["wrapped_state"], 3)
    assert obs.shape == (121,) and then["map"].start.tolist() == [1, 0]
    np.testing.assert_array_equal(then["scenario"].obstacles, then["task"].obstacles)
    assert then["results"].summary()["small"]["success"].mean == 1


@pytest.fixture(scope="module")
def stored_v2():
    return pickle.loads((DATA / "pickles_v2.pkl").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["set", "big", "plain", "family", "forager"])
def test_pickled_sets_big_states_and_levels_go_on(stored_v2, name):
    then, key = stored_v2[name], jax.random.key(1)
    env, first = then["env"], then["env"].reset(key)[1]
    for state in then["state"], serialization.from_bytes(first, then["flax"]):
        assert jax.tree.structure(state) == jax.tree.structure(first)
        assert state.coverage == pytest.approx(then["coverage"])
        obs, _, reward, *_ = env.step(key, state, 1, then["params"])
        np.testing.assert_array_equal(obs, then["next_observation"])
        assert reward == then["next_reward"]
    assert then["game"] == env.game
    np.testing.assert_array_equal(env.reset_level(then["level"])[1].position, first.position)


def test_pickled_maps_text_episodes_and_gymnasium_envs_go_on(stored_v2):
    then = stored_v2["others"]
    assert then["map"].start.tolist() == [1, 0] and then["map"].obstacles.sum() == 1
    assert repr(then["stack"][0]) == repr(then["level"])
    assert then["episode"].move("down").text == then["next_text"]
    np.testing.assert_array_equal(then["gym"].step(3)[0], then["gym_next"])
    np.testing.assert_array_equal(then["vector"].step([3, 1])[0], then["vector_next"])


@pytest.fixture(scope="module")
def stored_v3():
    return pickle.loads((DATA / "pickles_v3.pkl").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["team", "heading", "world", "maze"])
def test_pickled_teams_headings_and_worlds_go_on(stored_v3, name):
    then, key = stored_v3[name], jax.random.key(1)
    env = then["env"]
    if name != "world":  # Its kinds have since gained a family.
        assert env == mars_jax.make(then["id"], **then["overrides"])
    assert then["game"] == env.game and pickle.loads(pickle.dumps(env)) == env
    action = np.ones(env.game.action_shape, np.int32)
    for state in then["state"], serialization.from_bytes(env.reset(key)[1], then["flax"]):
        obs, _, reward, *_ = env.step(key, state, action, then["params"])
        np.testing.assert_array_equal(obs, then["next_observation"])
        assert reward == then["next_reward"]


@pytest.mark.slow
def test_pickled_trainers_and_policies_go_on(stored_v3):
    then, key = stored_v3["others"], jax.random.key(1)
    obs, _ = mars_jax.make(SMALL).reset(key)
    assert then["policy"](key, obs) == then["ppo"].policy(then["train_state"])(key, obs)
    assert then["policy"](key, obs) == then["action"]
    assert then["ppo"].run(then["train_state"], 1)[0].update == 2
    results = mars_jax.evaluate(then["recurrent"], tiers="small", num_tasks=2, aperture_size=3)
    assert len(results.rows()) == 2


def test_pickled_results_and_episodes_go_on(stored_v3):
    then = stored_v3["others"]
    assert then["results"].summary()["small"]["moves"] == pytest.approx(
        then["summary"]["small"]["moves"]
    )
    assert then["results"].curves["mars_small_0000"][-1] == then["results"].rows()[0]["coverage"]
    assert then["results"].goal == 0.95 and "Means of 2 runs" in repr(then["aggregate"])
    assert then["comparison"].summary()["small"]["success"].mean == -1
    assert then["steps"].next_obs.shape == then["steps"].obs.shape == (3, 2, 11, 11)
    assert repr(then["map"]) == "#@.\n.#.\n..#"
    episode = then["episode"]
    assert [episode.move("down"), episode.move("right"), episode.stop()] == then["next_replies"]
    np.testing.assert_array_equal(then["gym"].step(3)[0], then["gym_next"])
    np.testing.assert_array_equal(then["vector"].step([3, 1])[0], then["vector_next"])


def test_a_new_env_pickles_as_its_id_and_keywords():
    level = mars_jax.Level(np.eye(5, dtype=bool), (1, 0))
    env = mars_jax.make(SMALL, lidar_range=2, levels=[level])
    assert b"Config" not in pickle.dumps(env) and (copy := pickle.loads(pickle.dumps(env))) == env
    assert repr(copy.sample_level(KEY)) == repr(level)


@pytest.fixture(scope="module")
def stored_v4():
    return pickle.loads((DATA / "pickles_v4.pkl").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rover", "team", "forager", "gru"])
def test_pickled_trainers_of_every_kind_go_on(stored_v4, name):
    then = stored_v4["trainers"][name]
    ppo = then["ppo"]
    params = ppo.env.default_params.replace(max_steps_in_episode=12)
    for policy in then["policy"], ppo.policy(then["state"]):
        played = mars_jax.evaluate(
            policy, env=ppo.env, params=params, episodes=2, record_moves=True
        )
        assert [row["moves"] for row in played.rows()] == then["moves"]
    assert ppo.run(then["state"], 1)[1]["reward"][0] == pytest.approx(then["next_reward"])


@pytest.mark.slow
def test_pickled_agents_play_as_they_do_now(stored_v4):
    forager = {"env_id": "MarsForager-TwoBiome-v0", "episodes": 1, "max_steps": 9}
    for name, then in stored_v4["agents"].items():
        options = {"tiers": "small", "num_tasks": 2} if name == "scout" else forager
        now = getattr(mars_jax.agents, name)
        assert mars_jax.evaluate(then, **options) == mars_jax.evaluate(now, **options)


def test_pickled_tables_settings_and_episodes_go_on(stored_v4):
    assert "hall.yaml" in stored_v4["table"].latex() and len(stored_v4["table"].rows()) == 8
    assert "path_m" in repr(stored_v4["comparison"]) and "n=1" in repr(stored_v4["results"])
    assert stored_v4["episode"].row() == stored_v4["row"]
    assert stored_v4["episode"].move("up").metadata["position"] == [2, 0]
    assert stored_v4["steps"].obs.shape == (2, 1, 11, 11)
    large = mars_jax.agents.PPO(mars_jax.make(LARGE), stored_v4["settings"]).settings
    assert (large.num_envs, large.hidden, large.minibatches) == (256, (4,), 32)


STUDY = DATA / "study_v1"


@pytest.mark.parametrize("name", ["maps level", "maps tier", "tasks tier", "fresh tier"])
def test_a_stored_study_gives_the_table_that_it_gave(name):
    file, by = name.split()
    assert mars_jax.Results.load(STUDY / f"{file}.jsonl").rows() == read_jsonl(
        STUDY / f"{file}.jsonl"
    )
    table = mars_jax.table(STUDY / f"{file}.jsonl", by)
    expected = json.loads((STUDY / "tables.json").read_text())[name]
    for row, then in zip(table.rows(), expected, strict=True):
        # A line on which all are equal used to be marked throughout.
        line = [x for x in expected if (x[by], x["measure"]) == (then[by], then["measure"])]
        then = then | {"best": then["best"] and not all(x["best"] for x in line)}
        assert {column: row[column] for column in then} == pytest.approx(then)
    assert "cannot be checked" in repr(table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("maps", ["--map", STUDY, "--set=lidar_range=3"]),
        ("tasks", ["--tier=small", "--per-tier=3", "--set=num_obstacles=7"]),
        ("fresh", ["--env", SMALL, "--episodes=3"]),
    ],
)
def test_a_stored_study_replays_and_pairs_with_new_rows(cli, tmp_path, file, options):
    maps = options[:2] if file == "maps" else []
    status, out, _ = cli("replay", STUDY / f"{file}.jsonl", *maps, "--out", tmp_path / "again.csv")
    assert status == 0 and "\n0 of " in out
    if not maps:  # Random starts on a user's maps are drawn in another way now.
        assert cli("eval", *options, "--out", tmp_path / "again.csv")[0] == 0
    then, now = (
        mars_jax.Results.load(path).by_agent()["frontier"]
        for path in (STUDY / f"{file}.jsonl", tmp_path / "again.csv")
    )
    comparison = mars_jax.compare(then, now)
    ((_, gains),) = comparison.values()
    assert gains["moves"] == (0, 0, 0) and not comparison.left_out
    older, *others = comparison.notes
    assert "cannot be checked" in older
    # Without a seed to draw them from, the starts are replayed as fixed ones.
    assert others == (["The rules differ: start is random in A, off in B."] if maps else [])


def test_rows_of_format_2_give_their_table():
    rows = mars_jax.table(DATA / "rows_v2.csv", "level", "path_m").rows()
    assert [(row["level"], row["episodes"]) for row in rows] == [("hall.yaml", 2), ("lab.yaml", 2)]


@pytest.mark.slow
@pytest.mark.parametrize("version", [4, 5, 6, 7])
def test_a_stored_run_on_maps_resumes_and_plays_by_the_rules_for_maps(cli, tmp_path, version):
    run = shutil.copytree(DATA / f"run_v{version}", tmp_path / "run")
    assert cli("train", "--resume", "--steps=48", "--out", run)[0] == 0
    large = ros_map(tmp_path / "large.yaml", shape=(38, 38))
    maps = "--map", large, "--map", STUDY / "hall.yaml"
    assert cli("eval", "--agent", run, *maps, "--out", tmp_path / "rows.jsonl")[0] == 0
    rows = read_jsonl(tmp_path / "rows.jsonl")
    assert [row["rules"]["max_steps_in_episode"] for row in rows] == [1600, 1000]
    assert ["trained_on" in row for row in rows] == [False, True]


WAYPOINTS = DATA / "waypoints_v2"


def moves_of(name, agent):
    return [row["moves"] for row in read_jsonl(WAYPOINTS / name) if row["agent"] == agent]


def moves_made(policy, **ground):
    played = mars_jax.evaluate(policy, episodes=3, record_moves=True, **ground)
    return [row["moves"] for row in played.rows()]


@pytest.mark.slow
@pytest.mark.parametrize("file", ["buildings.jsonl", "dungeons.jsonl"])
@pytest.mark.parametrize("name", ["frontier", "utility", "tour", "scout"])
@pytest.mark.in_ci("utility", "tour-b", "scout-d")
def test_the_waypoint_planners_make_the_moves_that_they_made(name, file):
    ground = {"env": small_building()} if file == "buildings.jsonl" else {"env_id": DUNGEON}
    agent = getattr(mars_jax.agents, name)
    if (name, file) == ("scout", "buildings.jsonl"):  # These rows are of its network for dungeons.
        agent = shipped.IN_DUNGEONS
    assert moves_made(agent, **ground) == moves_of(file, name)


@pytest.mark.parametrize("file", ["buildings.jsonl", "dungeons.jsonl"])
def test_stored_rows_of_waypoints_load_whole_and_make_a_table_and_a_plot(file):
    results = mars_jax.Results.load(WAYPOINTS / file)
    assert results.rows() == read_jsonl(WAYPOINTS / file)
    length, label = (
        ("path_m", "distance driven (m)") if "build" in file else ("path_cells", "moves")
    )
    assert length in [line.measure for line in mars_jax.table(results).lines]
    assert mars_jax.plot(results).axes[0].get_xlabel() == label


@pytest.mark.slow
@pytest.mark.parametrize("file", ["buildings.jsonl", "dungeons.jsonl"])
def test_stored_rows_of_waypoints_earn_what_they_claim(cli, file):
    status, out, _ = cli("replay", WAYPOINTS / file)
    assert status == 0 and "\n0 of 1" in out


@pytest.mark.slow
def test_a_stored_run_on_waypoints_plays_alone_and_with_the_fallback_as_it_did():
    policy = mars_jax.agents.load(DATA / "run_v6_waypoints")
    assert policy.memory is None
    helped = mars_jax.agents.with_fallback(policy)
    assert moves_made(helped, env=small_building()) == moves_of("buildings.jsonl", "run")


@pytest.mark.slow
@pytest.mark.sweep
def test_a_stored_run_on_waypoints_resumes_as_it_was_trained(cli, tmp_path):
    run = shutil.copytree(DATA / "run_v6_waypoints", tmp_path / "run")
    assert cli("train", "--resume", "--steps=48", "--out", run)[0] == 0
    resumed = checkpoints.read(run)
    assert (resumed.settings.imitation, resumed.encoder.residual) == (0, 0.8)
    assert resumed.header["env_id"] == BUILDING and len(read_jsonl(run / "metrics.jsonl")) == 3


@pytest.fixture(scope="module")
def stored_v5():
    return pickle.loads((DATA / "pickles_v5.pkl").read_bytes())


def test_pickled_levels_and_results_of_waypoints_open(stored_v5):
    for levels in stored_v5["stack"], stored_v5["params"].levels:
        assert repr(levels[0]) == repr(stored_v5["level"]) and not levels.start_is_default.any()
    assert "path_m" in repr(stored_v5["results"]) and "scout" in stored_v5["table"].latex()
    assert stored_v5["wrapped"].env == stored_v5["env"] == small_building()


@pytest.mark.slow
def test_pickled_waypoint_policies_go_on_alone(stored_v5):
    then, key = stored_v5, jax.random.key(1)
    graph, state = then["env"].reset_level(then["level"])
    chex.assert_trees_all_equal(state, then["state"])
    for policy in then["policy"], then["ppo"].policy(then["train_state"]):
        assert policy(key, graph) == then["action"]
    assert then["env"].step_env(key, state, then["action"])[2] == then["next_reward"]
    for name, agent in then["agents"].items():
        assert agent(key, graph) == getattr(mars_jax.agents, name)(key, graph)


@pytest.mark.slow
@pytest.mark.sweep
def test_a_pickled_waypoint_trainer_goes_on(stored_v5):
    _, metrics = stored_v5["ppo"].run(stored_v5["train_state"], 1)
    assert metrics["reward"][0] == pytest.approx(stored_v5["next_update_reward"])


@pytest.fixture(scope="module")
def parts_v5():
    return pickle.loads(gzip.decompress((DATA / "pickles_v5_parts.pkl.gz").read_bytes()))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["building", "dungeon"])
def test_pickled_waypoint_games_and_states_go_on(parts_v5, name):
    then = parts_v5[name]
    env = then["env"]
    assert then["config"] == env.config and then["game"] == env.game
    _, first = env.reset(KEY)
    for state in then["state"], serialization.from_bytes(first, then["flax"]):
        for same in state, pickle.loads(pickle.dumps(state)):
            graph, _, reward, *_ = env.step_env(KEY, same, then["action"])
            assert reward == then["next_reward"]
            np.testing.assert_array_equal(graph.utility, then["next_utility"])


def test_every_pickled_agent_opens(parts_v5):
    for name, agent in parts_v5["agents"].items():
        assert agent.drives_team == getattr(mars_jax.agents, name).drives_team
    seen, _ = mars_jax.make(SMALL).reset(jax.random.key(1))
    known = mars_jax.agents.planners.read_map(seen)
    chex.assert_trees_all_equal(parts_v5["known"], known)


@pytest.mark.slow
def test_pickled_agents_and_their_policies_play_as_they_do_now(parts_v5):
    def rows(policy, env):
        params = env.default_params.replace(max_steps_in_episode=8)
        played = mars_jax.evaluate(policy, env=env, params=params, episodes=1, record_moves=True)
        return played.rows()

    for (name, _), (env, policy) in parts_v5["built"].items():
        now = rows(getattr(mars_jax.agents, name), env)
        assert rows(policy, env) == rows(parts_v5["agents"][name], env) == now
    team, _ = parts_v5["built"]["minpos", "team"]
    now = mars_jax.agents.each(mars_jax.agents.frontier)
    assert rows(parts_v5["each"], team) == rows(now, team)


@pytest.mark.slow
def test_a_pickled_graph_and_gymnasium_env_go_on(parts_v5):
    then = parts_v5
    assert mars_jax.agents.utility(KEY, then["graph"]) == then["building"]["action"]
    action, reward = then["gym_next"]
    assert then["gym"].step(action)[1] == reward


@pytest.mark.slow
def test_a_pickled_explorer_keeps_its_state_and_goes_on(parts_v5, tmp_path):
    explorer, grid, before = (parts_v5[name] for name in ("explorer", "grid", "plan"))
    assert before.status == "driving" and before.goal == pytest.approx((3.65, 2.85))
    explorer.save(tmp_path / "state.json")
    state = json.loads((tmp_path / "state.json").read_text())
    np.testing.assert_allclose(state["visited"], before.path[:1])
    assert (state["given_up"], state["decisions"]) == ([[0.05, 0.05]], 1)
    after = explorer.plan(grid, before.goal)
    assert after.status == "driving" and after.goal != before.goal
