"""The game with ARiADNE's rules."""

import chex
import gymnasium
import jax
import numpy as np
import pytest
from helpers import DUNGEON, KEY, cells, read_jsonl, whole_graph
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh, PartitionSpec
from PIL import Image
from waypoint_oracle import Dungeon, line

import mars_jax
from mars_jax import Outcome, agents
from mars_jax.mapping import lines
from mars_jax.mapping.blocks import Block

slow = pytest.mark.slow
env = mars_jax.make(DUNGEON)


def places(seen, nodes):
    return {tuple(seen.nodes[node].tolist()) for node in nodes if node >= 0}


def dungeon_png(path, seed):
    """One of our own dungeons in the colours of a DungeonMap -> the level."""
    level = env.sample_level(jax.random.key(seed))
    pixels = np.where(level.obstacles[..., None], (127, 127, 127), (195, 195, 194))
    left, top = level.start - np.array([15, 7])
    pixels[top : top + 16, left : left + 16] = 255, 216, 0
    Image.fromarray(np.uint8(pixels)).save(path)
    return level


@given(st.integers(-1023, 1023), st.integers(-1023, 1023))
def test_a_lines_cells_are_those_of_the_rule(dx, dy):
    x, y = lines.offsets(np.array(dx), np.array(dy), np.arange(abs(dx) + abs(dy)))
    assert list(zip(x.tolist(), y.tolist(), strict=True)) == list(line((0, 0), (dx, dy)))


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=slow), pytest.param(2, marks=slow)])
def test_every_step_follows_the_plain_rules(seed):
    level = env.sample_level(jax.random.key(seed))
    if seed == 2:  # Thin walls and open edges, which no dungeon has.
        walls = np.random.default_rng(0).random((480, 640)) < 0.002
        walls[:, 100:103] = walls[200] = True
        walls[:30, :30] = False
        level = mars_jax.Level(walls, (22, 17))
    rules = Dungeon(np.asarray(level.obstacles), tuple(level.start.tolist()))
    seen, state = env.reset_level(level)
    for step, key in enumerate(jax.random.split(KEY, 128 if seed == 1 else 12)):
        seen = jax.device_get(seen)
        np.testing.assert_array_equal(env.known_map(state), rules.seen * (1 + rules.walls))
        assert cells(seen.blocks == Block.FRONTIER) == rules.frontiers()
        assert places(seen, np.flatnonzero(seen.known)) == set(rules.nodes())
        for node in np.flatnonzero(seen.known) if step % 10 == 9 else [seen.current]:
            assert places(seen, seen.neighbours[node]) == rules.moves(
                tuple(seen.nodes[node].tolist())
            )

        slot = (agents.random if step % 4 == 3 else agents.utility)(key, seen)
        expected, won = rules.move(tuple(seen.nodes[seen.moves[slot]].tolist()))
        seen, state, reward, done, _ = env.step_env(key, state, slot)
        assert (reward, done) == (pytest.approx(expected, abs=1e-5), won)
        if done:
            break
    assert won == (seed == 1)


def test_an_empty_slot_costs_a_move_and_a_bad_action_nothing():
    seen, first = env.reset_level(env.sample_level(KEY))
    assert seen.moves[0] == -1 and not env.action_mask(first)[0]
    _, state, reward, done, _ = env.step_env(KEY, first, 0)
    assert (reward, done, state.time, state.path) == (-1, False, 1, 0)
    chex.assert_trees_all_equal(state.graph, first.graph)
    _, state, reward, _, info = env.step_env(KEY, first, 20)
    assert reward == 0 and info["invalid_action"]
    chex.assert_trees_all_equal(state, first)
    _, state, *_ = env.step_env(KEY, first.replace(time=np.int32(127)), 0)
    assert state.outcome == Outcome.MAX_STEPS


@slow
def test_a_batch_restarts_and_equals_single_steps_and_a_whole_roadmap():
    short = mars_jax.make(DUNGEON, max_steps=7)

    def advance(state, key):
        seen, state, reward, done, _ = short.step(key, state, short.action_space().sample(key))
        return state, (seen.utility, reward, done)

    def play(key):
        return jax.lax.scan(advance, short.reset(key)[1], jax.random.split(key, 12))

    keys = jax.random.split(KEY, 3)
    last, steps = jax.tree.map(lambda leaf: leaf[1], jax.jit(jax.vmap(play))(keys))
    chex.assert_trees_all_close((last, steps), jax.jit(play)(keys[1]), atol=1e-5)
    assert steps[2].tolist() == [False] * 6 + [True] + [False] * 5
    joined = jax.jit(whole_graph, static_argnums=0)(short.game.layout, last, last.graph.nodes[-1])
    chex.assert_trees_all_equal(joined, last.graph)


def test_ariadnes_start_is_read_from_the_yellow_block(tmp_path):
    level = dungeon_png(tmp_path / "a.png", 3)
    assert (mars_jax.load_map(tmp_path / "a.png", start="ariadne").start == level.start).all()
    assert (mars_jax.load_map(tmp_path / "a.png").start != level.start).any()
    (tmp_path / "b.txt").write_text("@.\n..")
    with pytest.raises(ValueError, match="no yellow block"):
        mars_jax.load_map(tmp_path / "b.txt", start="ariadne")


@pytest.mark.parametrize("keyword", ["observation_type=rgb", "slip=0.1", "lidar_range=3"])
def test_a_keyword_of_the_grid_is_refused(mistake, keyword):
    assert keyword.partition("=")[0] in mistake("eval", "--env", DUNGEON, "--set", keyword)


@slow
def test_from_maps_to_a_table_a_replay_and_figures(cli, tmp_path):
    levels = [dungeon_png(tmp_path / f"{seed}.png", seed) for seed in range(3)]
    ground = "--env", DUNGEON, "--map", tmp_path, "--set", "max_steps=400"
    names = "frontier", "utility", "tour", "scout"
    rows = tmp_path / "rows.jsonl"
    status, out, _ = cli(
        "eval", *ground, *(f"--agent={x}" for x in names), "--moves", "--out", rows
    )
    assert status == 0 and "path_cells" in out
    played = read_jsonl(rows)
    assert {row["termination"] for row in played} == {"exploration_complete"}
    assert [row["start"] for row in played[:3]] == ["x{} y{}".format(*x.start) for x in levels]
    paths = np.reshape([row["path_cells"] for row in played], (4, 3)).sum(1)
    assert (paths[1:] < paths[0]).all()

    assert "path_cells" in cli("table", rows)[1]
    assert cli("replay", rows, "--map", tmp_path)[0] == 0
    assert cli("plot", rows, "--out", tmp_path / "curves.svg")[0] == 0
    one = "--env", DUNGEON, "--map", tmp_path / "0.png", "--agent", "utility"
    assert cli("routes", *one, "--out", tmp_path / "routes.svg")[0] == 0
    assert f"{played[3]['path_cells']:,.0f} cells" in (tmp_path / "routes.svg").read_text()
    assert cli("record", *one, "--out", tmp_path / "film.gif")[0] == 0
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == played[3]["steps"] + 1


@slow
def test_a_planner_in_numpy_gymnasium_and_bench(cli):
    def most_utility(seen):
        assert isinstance(seen.utility, np.ndarray)
        return np.where(seen.moves >= 0, seen.utility[seen.moves], -1).argmax()

    policy = mars_jax.PythonPolicy(most_utility)
    (row,) = mars_jax.evaluate(policy, env_id=DUNGEON, episodes=1, max_steps=5).rows()
    assert row["steps"] == 5 and row["path_cells"] > 5 * 16 - 16

    single = gymnasium.make(DUNGEON, render_mode="rgb_array")
    seen, info = single.reset(seed=0)
    after, *_ = single.step(info["action_mask"].argmax())
    assert after in single.observation_space and after["current"] != seen["current"]
    assert single.render().shape == (480, 640, 3)
    words = "--env", DUNGEON, "--batch=2", "--steps=2", "--runs=1", "--actions=safe"
    assert DUNGEON in cli("bench", *words)[1]


@pytest.mark.parametrize(
    "name",
    ["random", "utility", pytest.param("tour", marks=slow), pytest.param("scout", marks=slow)],
)
def test_a_planner_takes_gymnasiums_observation(name):
    agent = getattr(agents, name)
    level = env.sample_level(KEY)
    seen, _ = gymnasium.make(DUNGEON).reset(options={"level": level})
    assert all(np.ndim(value) for value in seen.values())  # stable-baselines3 takes no scalar.
    assert agent(KEY, seen) == agent(KEY, env.reset_level(level)[0])


@slow
def test_a_step_runs_under_a_users_shard_map():
    @jax.vmap
    def first_reward(key):
        seen, state = env.reset(key)
        return env.step(key, state, agents.utility(key, seen))[2]

    keys = jax.random.split(KEY, 2)
    mesh, split = Mesh(jax.devices()[:1], ("i",)), PartitionSpec("i")
    sharded = jax.shard_map(first_reward, mesh=mesh, in_specs=split, out_specs=split)
    np.testing.assert_array_equal(jax.jit(sharded)(keys), jax.jit(first_reward)(keys))


@slow
@pytest.mark.parametrize("name", ["utility", "scout"])
def test_a_planner_is_traced_under_a_users_shard_map(name):
    env = mars_jax.make(DUNGEON)
    keys = jax.random.split(KEY, 2 * jax.device_count())
    graphs, _ = jax.eval_shape(jax.vmap(env.reset), keys)
    mesh, split = Mesh(jax.devices(), ("i",)), PartitionSpec("i")
    decide = jax.vmap(getattr(agents, name))
    sharded = jax.shard_map(decide, mesh=mesh, in_specs=split, out_specs=split)
    assert jax.eval_shape(sharded, keys, graphs).shape == keys.shape
