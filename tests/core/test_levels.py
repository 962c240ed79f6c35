"""Levels, and sets of them."""

import gc
import pickle
import sys

import chex
import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from flax import serialization
from gymnax.wrappers import LogWrapper
from helpers import DOWN, KEY, LARGE, RIGHT, SMALL, UP, cells, drawn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import mars_jax
from mars_jax import Level, Outcome, agents, stack_levels, tasks, wrappers
from mars_jax.agents.navigation.fitting import bind_map_size
from mars_jax.core.policy import Agent
from mars_jax.evaluation.playing import rollout
from mars_jax.host import mappings

CLASSIC = "MarsExplorer-Classic-v0"
KEYS = jax.random.split(KEY, 2000)
seeds = st.integers(0, 2**32 - 1)


def random_level(seed, shape, density=0.25):
    random = np.random.default_rng(seed)
    obstacles = random.random(shape) < density
    x, y = random.integers(shape[1]), random.integers(shape[0])
    obstacles[y, x] = False
    return Level(obstacles, (x, y))


@jax.jit(static_argnums=0)
def follow(env, level, moves):
    def step(state, action):
        obs, state, reward, _, info = env.step_env(KEY, state, action)
        return state, (obs, reward, info, state.position, state.time)

    return jax.lax.scan(step, env.reset_level(level)[1], moves)


def test_a_level_is_a_pytree_that_stacks_and_indexes():
    a, b = random_level(0, (3, 40)), random_level(1, (5, 4))
    both = stack_levels([a, b])
    assert both.obstacles.shape == (2, 5, 40) and both.start.dtype == np.int32 and len(both) == 2
    np.testing.assert_array_equal(both[1].obstacles[:, :4], b.obstacles)
    assert both[1].obstacles[:, 4:].all() and repr(both[-1]) == repr(b) and "@" in repr(b)
    chex.assert_trees_all_equal(
        jax.jit(stack_levels)([a, b]), both, pickle.loads(pickle.dumps(both))
    )
    chex.assert_trees_all_equal(jax.jit(Level)(a.obstacles, a.start), a)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [SMALL, CLASSIC])
@pytest.mark.parametrize("from_set", [False, True])
def test_reset_starts_on_the_sampled_level(env_id, from_set):
    env = mars_jax.make(env_id, **{"levels": tasks.levels("test", "small")} if from_set else {})
    first = jax.vmap(env.reset)(KEYS[:4])
    chex.assert_trees_all_equal(
        jax.vmap(env.reset_level)(jax.vmap(env.sample_level)(KEYS[:4])), first
    )
    chex.assert_trees_all_equal(jax.vmap(env.step, (0, 0, None))(KEYS[:4], first[1], UP)[:2], first)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keywords",
    [
        {"env_id": SMALL, "aperture_size": 5, "crash": "block"},
        {"env_id": SMALL, "coverage_of": "reachable", "reward": "coverage"},
        {"env_id": CLASSIC, "crash": "block", "observation_type": "grid"},
    ],
    ids=str,
)
@settings(max_examples=25)
@given(seeds)
def test_a_padded_level_plays_as_it_does_alone(keywords, seed):
    level = random_level(seed, (7, 7), 0.15)
    padded = stack_levels([level, Level(np.zeros((34, 34)))])[0]
    moves = np.random.default_rng(seed).integers(4, size=40)
    (_, (obs, *alone)), (_, (padded_obs, *rest)) = (
        follow(mars_jax.make(**keywords, grid_size=side, max_steps=30, lidar_range=3), given, moves)
        for side, given in ((7, level), (34, padded))
    )
    chex.assert_trees_all_close(alone, rest, atol=1e-6)
    np.testing.assert_array_equal(obs, padded_obs[:, : obs.shape[1], : obs.shape[2]])


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["frontier", "utility"])
def test_planners_never_take_padding_for_a_frontier(agent):
    levels = [random_level(seed, (6, 9)) for seed in range(8)]
    alone, padded = (
        mars_jax.evaluate(
            getattr(agents, agent), levels=given, coverage_of="reachable", record_moves=True
        )
        for given in (levels, stack_levels([*levels, Level(np.zeros((12, 12)))]))
    )
    assert alone.rows() == padded.rows()[:8]


@settings(max_examples=30)
@given(seeds)
def test_reachable_coverage_agrees_with_the_oracle(seed):
    level = random_level(seed, (9, 35), 0.35)
    env = mars_jax.make(
        SMALL, grid_size=(9, 35), coverage_of="reachable", crash="block", coverage_goal=1
    )
    moves = np.random.default_rng(seed).integers(4, size=30)
    _, (_, _, info, positions, _) = follow(env, level, moves)
    regions = ndimage.label(~level.obstacles)[0]
    counted = cells(regions == regions[level.start[1], level.start[0]])
    seen, counts = set(), []
    for position in [level.start.tolist(), *positions.tolist()]:
        seen |= oracle.scan(cells(level.obstacles), 9, 35, position, 4, 32)
        counts.append(len(seen & counted))
    assert info["new_cells"].tolist() == np.diff(counts).tolist()
    np.testing.assert_allclose(info["coverage"], np.array(counts[1:]) / len(counted), rtol=1e-6)


@pytest.mark.slow
def test_weights_decide_the_draws_and_nothing_is_traced_again():
    env = mars_jax.make(SMALL, levels=tasks.levels("train", "small"))
    weights = np.zeros(334)
    weights[[3, 40, 333]] = 1, 2, 5

    @jax.jit
    def levels_played(params):
        def play(key):
            state = env.reset(key, params)[1]
            state = env.step(jax.random.fold_in(key, 1), state, UP, params)[1]
            return env.step(key, state, DOWN, params)[-1]["level"], state.obstacles

        return jax.vmap(play)(KEYS)

    params = env.default_params.replace(level_weights=weights)
    played, obstacles = levels_played(params)
    np.testing.assert_allclose(np.bincount(played) / len(KEYS), weights / 8, atol=0.03)
    assert set(played.tolist()) == {3, 40, 333}
    np.testing.assert_array_equal(obstacles, params.levels.obstacles[played])
    padded = stack_levels([Level(np.zeros((4, 4))), *tasks.levels("test", "small")[1:]])
    other = params.replace(levels=padded, level_weights=np.eye(334, dtype=int)[0])
    with jax.no_tracing():
        assert not np.any(np.asarray(levels_played(other)[0]))


@pytest.mark.slow
def test_each_episode_of_a_batch_may_have_its_own_weights():
    env = mars_jax.make(SMALL, levels=tasks.levels("train", "small")[:3])

    def next_level(weights):
        params = env.default_params.replace(level_weights=weights)
        return env.step(KEY, env.reset_task(0, params)[1], UP, params)[1]

    states = jax.vmap(next_level)(jnp.concatenate([jnp.eye(3), jnp.zeros((1, 3))]))
    assert states.level[:3].tolist() == [0, 1, 2] and states.outcome[3] == Outcome.INVALID_RESET


ONE = Level(np.zeros((11, 11)))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda env: stack_levels([]), "is empty"),
        (lambda env: env.default_params.replace(levels=stack_levels([ONE])[:0]), "is empty"),
        (lambda env: mars_jax.evaluate(agents.random, levels={}), "is empty"),
        (lambda env: mars_jax.make(SMALL, levels=[ONE], level_weights=[0]), "all zero"),
        (lambda env: mars_jax.make(SMALL, levels=[ONE], level_weights=[-1]), "negative"),
        (lambda env: mars_jax.make(SMALL, levels=[ONE], level_weights=[np.nan]), "finite"),
        (lambda env: mars_jax.make(SMALL, levels=[ONE], level_weights=[1, 2]), "1 levels, but"),
        (lambda env: env.reset(KEY, env.default_params.replace(level_weights=[1])), "need levels"),
        (lambda env: Level(np.ones((3, 3))), r"start \(0, 0\) is an obstacle"),
        (lambda env: Level(np.eye(3)[:, None].repeat(2, 1), (1, 0)), "of level 1 is an obstacle"),
        (lambda env: mars_jax.make(SMALL, levels=[Level(np.eye(3), (1, 0))], start=1), "obstacle"),
        (lambda env: env.reset_level(Level(np.zeros((12, 3)))), "12×3, larger than"),
        (lambda env: mars_jax.make(SMALL, levels=[ONE], grid_size=5), "larger than"),
        (lambda env: env.reset_level(stack_levels([ONE])), "a set of 1 levels"),
        (lambda env: env.reset_level(np.zeros((11, 11))), "a level is a mars_jax.Level"),
        (
            lambda env: mars_jax.make(SMALL, levels=[ONE], obstacle_share=1).reset(KEY),
            "with levels",
        ),
        (lambda env: env.default_params.replace(slip=2), "slip must be from 0 to 1"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        mistake(mars_jax.make(SMALL))


def test_a_hundred_thousand_large_levels_take_under_100_mb():
    env = mars_jax.make(LARGE)
    levels = jax.eval_shape(jax.vmap(env.sample_level), jax.random.split(KEY, 100_000))
    assert sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(levels)) < 40e6


def test_envs_with_other_levels_differ():
    a, b = (mars_jax.make(LARGE, levels=[random_level(seed, (5, 6))]) for seed in range(2))
    assert a != b and a == pickle.loads(pickle.dumps(a)) and a.game.shape == (5, 6)


@pytest.mark.slow
def test_evaluate_takes_any_env():
    env = mars_jax.make(SMALL, aperture_size=-1, max_steps=12)
    expected = mars_jax.evaluate(agents.random, env_id=SMALL, episodes=40, max_steps=12).rows()
    logged = LogWrapper(gymnax.make(SMALL, max_steps=12)[0])
    assert mars_jax.evaluate(agents.random, env=env, episodes=40).rows() == expected
    for wrapped in wrappers.EpisodeStatistics(env), logged:
        named = {"wrappers": [type(wrapped).__name__]}
        rows = mars_jax.evaluate(agents.random, env=wrapped, episodes=40).rows()
        assert rows == [row | {"rules": row["rules"] | named} for row in expected]


@pytest.mark.slow
def test_evaluate_takes_levels_by_name_and_through_wrappers():
    traces = []

    def flat_frontier(key, obs):
        traces.append(obs.shape)
        return agents.frontier(key, obs.reshape(11, 11))

    levels = {"b": random_level(1, (9, 5), 0.1), "a": tasks.Task("small", 0).level}
    env = wrappers.FlattenObservation(mars_jax.make(SMALL))
    rows = mars_jax.evaluate(flat_frontier, env=env, levels=levels).rows()
    assert [row["task"] for row in rows] == ["b", "a"] and rows[1]["steps"] == 27
    assert traces == [(121,)]


@pytest.mark.slow
@pytest.mark.parametrize(("limits", "padded_sides"), [((), {41}), ((10, 34), {10, 34, 41})])
def test_many_sizes_share_compiled_loops_and_keep_their_order_and_limits(limits, padded_sides):
    traces = set()

    def shuttle(key, obs, size=None):
        traces.add(obs.shape)
        return jnp.where(obs[0, 0] == 3, RIGHT, RIGHT - 1)

    sides = [40, 33, 9, 41, 10, 34, 11, 35]
    levels = [Level(np.zeros((side, side))) for side in sides]
    rows = mars_jax.evaluate(
        Agent(lambda game: bind_map_size(shuttle, game, limits)), levels=levels, lidar_range=1
    ).rows()
    assert [row["steps"] for row in rows] == [max(1000, side**2) for side in sides]
    assert traces == {(side, side) for side in padded_sides}


@pytest.mark.slow
def test_gymnasium_takes_a_level_and_a_set():
    level = random_level(2, (6, 8))
    obs, _ = gymnasium.make(SMALL).reset(options={"level": level})
    assert obs[level.start[1], level.start[0]] == 3
    batch = gymnasium.make_vec(SMALL, 2, levels=[ONE, level], level_weights=[0, 1])
    np.testing.assert_array_equal(batch.reset(seed=0)[0], [obs, obs])
    assert batch.step([UP, UP])[-1]["level"].tolist() == [1, 1]


def test_a_state_prints_as_its_map():
    env, state = drawn("@.#..", "..#..")
    assert repr(state) == "EnvState(step 0, at (0, 0), 60.0% explored, running)\n@.#??\n..#??"
    assert state.coverage == pytest.approx(0.6)
    assert repr(jax.vmap(env.reset)(KEYS[:3])[1]) == "EnvState(3 episodes of 2×5)"
    stored = serialization.to_state_dict(state)
    del stored["size"], stored["level"], stored["counted_bits"]  # As earlier releases wrote it.
    chex.assert_trees_all_equal(serialization.from_state_dict(state, stored), state)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory mappings")
def test_loops_for_many_sizes_are_dropped_before_they_use_up_the_mappings(monkeypatch):
    def mappings_after(sides):
        levels = [Level(np.zeros((side, side))) for side in sides]
        results = mars_jax.evaluate(lambda key, obs: RIGHT, levels=levels, max_steps=3)
        assert [row["steps"] for row in results.rows()] == [3] * len(sides)
        gc.collect()
        return mappings.count()

    monkeypatch.setattr(rollout, "_MOST_MAPPINGS", 0)
    after_one = mappings_after([50])
    assert mappings_after(range(51, 56)) < after_one + 300  # Each loop holds over 100.
