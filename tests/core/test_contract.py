"""What every game on a grid promises to the code round it."""

import copy
import dataclasses
import pickle

import chex
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, SMALL
from jax.sharding import Mesh, PartitionSpec

import mars_jax
from mars_jax import registry

KEYS = jax.random.split(KEY, 3)
QUICK = SMALL, "MarsExplorer-Classic-v0", "MarsForager-TwoBiomeLarge-v0"
ON_GRIDS = [x for x in registry.ENV_CONFIGS if not x.startswith("MarsWaypoints")]
IDS = [pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in ON_GRIDS]
every_id = pytest.mark.parametrize("env", IDS, indirect=True)


@pytest.fixture
def env(request):
    return mars_jax.make(request.param)


def run(env, key, params=None):
    """A reset and 12 random steps."""

    def step(state, key):
        action = env.action_space(params).sample(key)
        observation, state, *rest = env.step(key, state, action, params)
        return state, (observation, *rest)

    return jax.lax.scan(step, env.reset(key, params)[1], jax.random.split(key, 12))


def types(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype, leaf.weak_type), tree)


def entry(tree, i):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[i], tree)


@pytest.mark.slow
@every_id
@pytest.mark.in_ci("Small", "Classic-v0", "TwoBiomeLarge")
def test_jit_vmap_scan_and_swept_params_agree_with_single_steps(env):
    params = env.default_params
    swept = jax.tree.map(lambda value: jnp.full(3, value), params)
    batch = jax.jit(jax.vmap(lambda key, params: run(env, key, params)))(KEYS, swept)
    last, steps = entry(batch, 1)
    _, state = env.reset(KEYS[1], params)
    for i, key in enumerate(jax.random.split(KEYS[1], 12)):
        observation, state, *rest = env.step(key, state, env.action_space().sample(key), params)
        chex.assert_trees_all_close((observation, *rest), entry(steps, i), atol=1e-6)
        assert env.observation_space().contains(observation)
    chex.assert_trees_all_equal(state, last)
    assert batch[0].obstacles.shape == batch[0].explored.shape == (3, *env.game.shape)
    assert batch[0].position.shape == (3, 2) and batch[0].position.dtype == jnp.int32
    assert env.state_space().contains(state)


@pytest.mark.slow
@every_id
@pytest.mark.in_ci("Small", "Classic-v0", "TwoBiomeLarge")
def test_reset_and_step_give_the_same_types_for_both_kinds_of_key_and_under_x64(env):
    first = env.reset(KEY)
    stepped = env.step(KEY, first[1], 0)
    assert types(stepped[:2]) == types(first)
    vectors = {name: value.shape for name, value in stepped[-1].items() if value.shape}
    assert vectors == ({"hint": (4,)} if "Unending" in env.name else {})
    space = env.observation_space()
    assert (first[0].shape, first[0].dtype) == (space.shape, space.dtype)
    assert jax.eval_shape(env.step_env, KEY, first[1], 0) == jax.eval_shape(
        env.step, KEY, first[1], 0
    )
    with jax.enable_x64():
        raw = jax.random.PRNGKey(0)
        wide = env.reset(raw)
        wide = wide, env.step(raw, wide[1], 0)
    assert types(wide) == types((first, stepped))
    chex.assert_trees_all_equal(wide, (first, stepped))


@every_id
@pytest.mark.in_ci("Maze", "Relearning")
def test_equal_envs_share_one_trace(env):
    twins = [env, mars_jax.make(env.name), copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert len(set(twins)) == 1 and env != mars_jax.make(env.name, reward_delay=1)
    assert isinstance(env, gymnax.environments.environment.Environment)
    _, state = env.reset(KEY)
    env.step(KEY, state, 0)
    with jax.no_tracing():
        for twin in twins:
            twin.step(KEY, twin.reset(KEY)[1], 0)
    chex.assert_trees_all_equal(pickle.loads(pickle.dumps(state)), state)
    with pytest.raises(dataclasses.FrozenInstanceError):
        state.time = 1


def test_swept_params_take_effect_without_recompiling():
    env = mars_jax.make(SMALL)
    _, state = env.reset_task(0)
    env.step(KEY, state, 3)
    with jax.no_tracing():
        stepped = mars_jax.make(SMALL, movement_cost=1, max_steps=1).step(KEY, state, 3)
    assert stepped[2:4] == (4, True)

    def reward(cost, goal):
        params = env.default_params.replace(movement_cost=cost, coverage_goal=goal)
        return env.step(KEY, state, 3, params)[2]

    assert jax.vmap(reward)(jnp.array([0.0, 2, 2]), jnp.array([1, 1, 0.1])).tolist() == [5, 3, 400]
    assert jax.grad(reward)(0.2, 1.0) == -1


@pytest.mark.slow
def test_nested_vmap_and_shard_map_change_no_result():
    env = mars_jax.make(SMALL)
    keys = jax.random.split(KEY, 6)
    batched = jax.vmap(lambda key: run(env, key))
    flat = jax.jit(batched)(keys)
    nested = jax.jit(jax.vmap(batched))(keys.reshape(2, 3))
    chex.assert_trees_all_equal(jax.tree.map(lambda x: x.reshape(6, *x.shape[2:]), nested), flat)
    mesh, split = Mesh(jax.devices()[:1], ("i",)), PartitionSpec("i")
    sharded = jax.shard_map(batched, mesh=mesh, in_specs=split, out_specs=split)
    chex.assert_trees_all_equal(jax.jit(sharded)(keys), flat)
